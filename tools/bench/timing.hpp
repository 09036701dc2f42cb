#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string_view>
#include <vector>

namespace strideguard::bench {

/// Seconds: the median of the rounds, and the quartiles on either side of it.
struct Timing {
  double median;
  double low;
  double high;

  double spread_percent() const { return 100 * (high - low) / median; }
};

inline Timing summarise(std::vector<double> seconds) {
  std::sort(seconds.begin(), seconds.end());
  const std::size_t count = seconds.size();
  return {seconds[count / 2], seconds[count / 4], seconds[3 * count / 4]};
}

/// Does some work once, and returns the seconds that it took.
using Trial = std::function<double()>;

/// The seconds of each round of each trial. Trials take turns, so that drifting clocks and
/// temperatures fall on all alike.
inline std::vector<std::vector<double>> take_turns(int rounds, const std::vector<Trial>& trials) {
  constexpr int warm_up_rounds = 3;
  std::vector<std::vector<double>> seconds(trials.size());
  for (int round = -warm_up_rounds; round < rounds; ++round) {
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const double taken = trials[i]();
      if (round >= 0) seconds[i].push_back(taken);
    }
  }
  return seconds;
}

/// The host's seconds for one call, over many.
template <class Work>
double seconds_per_call(int calls, const Work& work) {
  const auto begin = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i) work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - begin).count() / calls;
}

inline const char* verdict(bool met) { return met ? "met" : "MISSED"; }

/// Each prints one table.
void bench_bandwidth();
void bench_launch();

}  // namespace strideguard::bench
