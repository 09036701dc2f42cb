#pragma once

#include <array>
#include <cstdint>

#include "common/parallel.hpp"
#include "common/tuning.hpp"

namespace strideguard::detail {

/// Runs a Pass, merging its lanes in the order that a GPU's block does.
template <class Pass>
void run_pass_on_host(const Pass& pass, int threads = 1) {
  using Index = typename Pass::Index;
  // Whichever lie side by side in memory are taken in a row.
  const std::int64_t inner_count = pass.across_outputs ? pass.outputs : pass.chunks;
  const auto reduce_chunks = [&](std::int64_t begin, std::int64_t end) {
    std::array<typename Pass::Accumulator, tuning::block_threads> totals;
    for (std::int64_t i = begin; i < end; ++i) {
      const auto outer = static_cast<Index>(i / inner_count);
      const auto inner = static_cast<Index>(i % inner_count);
      const Index output = pass.across_outputs ? inner : outer;
      const Index chunk = pass.across_outputs ? outer : inner;
      for (int lane = 0; lane < pass.lanes; ++lane) {
        totals[lane] = pass.reduce_lane(output, chunk, lane);
      }
      for (int half = pass.lanes / 2; half > 0; half /= 2) {
        for (int lane = 0; lane < half; ++lane) {
          totals[lane] = totals[lane].merge(totals[lane + half]);
        }
      }
      pass.finish_chunk(output, chunk, totals.front());
    }
  };
  in_parallel(threads, static_cast<std::int64_t>(pass.outputs) * pass.chunks, reduce_chunks);
}

}  // namespace strideguard::detail
