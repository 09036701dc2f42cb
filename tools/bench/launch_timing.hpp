#pragma once

#include <alloca.h>

#include <random>

#include <strideguard/strideguard.hpp>

#include "timing.hpp"

// Times launches on a GPU by what they cost the host.

namespace strideguard::bench {

/// A short burst of launches, so that the queue never fills and the host never waits for the GPU.
template <class Work>
Trial burst(Work work) {
  return [work, random = std::minstd_rand()]() mutable {
    // The driver's speed depends on where in a page its stack lies, by as much as we add. So each
    // burst runs at another depth.
    static_cast<volatile char*>(alloca(1 + random() % 4096))[0] = 0;
    synchronize();
    return seconds_per_call(100, work);
  };
}

/// How much longer a trial takes than the raw one before it.
inline Timing time_over(const Trial& raw, const Trial& trial, int rounds) {
  std::vector<std::vector<double>> seconds = take_turns(rounds, {raw, trial});
  for (std::size_t i = 0; i < seconds[0].size(); ++i) seconds[1][i] -= seconds[0][i];
  return summarise(seconds[1]);
}

}  // namespace strideguard::bench
