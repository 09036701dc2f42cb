#include "copy/host/copy.hpp"

#include <cstring>

#include "common/parallel.hpp"
#include "common/portable.hpp"
#include "copy/host/box_copy.hpp"
#include "copy/host/buffered.hpp"
#include "copy/host/tiling.hpp"

namespace strideguard::detail {
namespace {

/// Not if both sides have long runs in common. Nor if two neighbouring axes change places, and make
/// small matrices or only a few rows.
bool is_worth_buffering(const CopyPlan& plan, const CopyTiling& tiling) {
  const std::size_t first = tiling.common_axes();
  std::int64_t common_bytes = plan.word_bytes;
  for (std::size_t i = 0; i < first; ++i) common_bytes *= plan.axes[i].size;
  if (first == plan.axes.size() || common_bytes >= tuning::host_long_run_bytes) return false;

  const auto& order = tiling.source_order();
  if (order[first] != first + 1 || order[first + 1] != first) return true;
  const std::int64_t columns = plan.axes[first].size;
  const std::int64_t rows = plan.axes[first + 1].size;
  return lesser(columns, rows) > tuning::host_most_streams &&
         columns * rows * common_bytes > tuning::host_small_box_bytes;
}

}  // namespace

void copy_on_host(const CopyPlan& plan, const HostCopyOptions& options) {
  const CopyKernels& kernels = *options.kernels;
  const std::int64_t bytes = plan.bytes();
  const int threads = count_threads(options.threads, bytes, options.bytes_per_thread);
  if (plan.is_one_block()) {
    return in_parallel(threads, bytes, [&](std::int64_t begin, std::int64_t end) {
      std::memcpy(plan.destination + begin, plan.source + begin, end - begin);
    });
  }
  if (bytes <= lesser(tuning::host_small_box_bytes, options.tile_bytes)) {
    return copy_box(plan, kernels);
  }

  const CopyTiling tiling(plan, options.tile_bytes);
  if (is_worth_buffering(plan, tiling)) {
    return copy_buffered(tiling, kernels, threads, bytes >= options.min_streamed_bytes);
  }
  in_parallel(threads, tiling.count(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) copy_box(tiling.tile(index), kernels);
  });
}

}  // namespace strideguard::detail
