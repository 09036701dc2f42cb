#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <functional>
#include <string>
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

/// What summary.py reads, if one was asked for.
inline std::ofstream record_file;

inline void record(std::string_view table, std::string_view work, std::string_view who,
                   const Timing& time) {
  if (!record_file.is_open()) return;
  record_file << table << '\t' << work << '\t' << who << '\t' << time.low << '\t' << time.median
              << '\t' << time.high << '\n';
}

struct BandwidthRow {
  const char* table;
  std::string work;
  const char* peer;
  std::int64_t bytes;
  int rounds = 31;
};

inline void print_bandwidth_heading(const std::string& heading) {
  std::printf("\n%-62s   GB/s spread  peer     GB/s spread  ratio\n", heading.c_str());
}

inline void print_bandwidth_row(const BandwidthRow& row, const Trial& ours, const Trial& peer) {
  const auto seconds = take_turns(row.rounds, {ours, peer});
  const Timing our_time = summarise(seconds[0]);
  const Timing peer_time = summarise(seconds[1]);
  const double gigabytes = static_cast<double>(row.bytes) / 1e9;
  const double ratio = peer_time.median / our_time.median;
  std::printf("%-62s %6.1f %5.1f%%  %-6s %6.1f %5.1f%%  %5.2f\n", row.work.c_str(),
              gigabytes / our_time.median, our_time.spread_percent(), row.peer,
              gigabytes / peer_time.median, peer_time.spread_percent(), ratio);
  record(row.table, row.work, "ours", our_time);
  record(row.table, row.work, row.peer, peer_time);
}

/// Each prints its tables.
void bench_accuracy();
void bench_copies();
void bench_reductions();
void bench_host_reductions();
void bench_launch();

}  // namespace strideguard::bench
