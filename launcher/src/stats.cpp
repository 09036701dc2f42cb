#include <strideguard/detail/interpreter.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/stats.hpp>

namespace strideguard {
namespace {

constinit detail::ProcessState<std::map<std::string, CopyStats>> counters;

}  // namespace

std::map<std::string, CopyStats> copy_stats() { return *counters.locked().value; }

void reset_copy_stats() { counters->clear(); }

void detail::count_copies(const std::string& kernel, bool captured, const CopyCounts& counts) {
  if (const Interpreter* python = interpreter())
    python->count_copies(kernel.c_str(), captured, counts.launches, counts.copies, counts.bytes);
  const auto by_kernel = counters.locked();
  CopyStats& stats = (*by_kernel.value)[kernel];
  CopyCounts& total = captured ? stats.captured : stats.direct;
  total.launches += counts.launches;
  total.copies += counts.copies;
  total.bytes += counts.bytes;
}

}  // namespace strideguard
