#include <mutex>

#include <strideguard/stats.hpp>

#include "staging.hpp"

namespace strideguard {
namespace {

struct Counters {
  std::mutex mutex;
  std::map<std::string, CopyStats> by_kernel;
};

Counters& counters() {
  static Counters& counters =
      *new Counters;  // Never destroyed: static destructors may still launch.
  return counters;
}

}  // namespace

std::map<std::string, CopyStats> copy_stats() {
  const std::scoped_lock lock(counters().mutex);
  return counters().by_kernel;
}

void reset_copy_stats() {
  const std::scoped_lock lock(counters().mutex);
  counters().by_kernel.clear();
}

void detail::count_copies(const std::string& kernel, bool captured, const CopyCounts& counts) {
  const std::scoped_lock lock(counters().mutex);
  CopyStats& stats = counters().by_kernel[kernel];
  CopyCounts& total = captured ? stats.captured : stats.direct;
  total.launches += counts.launches;
  total.copies += counts.copies;
  total.bytes += counts.bytes;
}

}  // namespace strideguard
