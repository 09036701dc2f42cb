#include "copy/host/buffered.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "common/host_tuning.hpp"
#include "common/parallel.hpp"
#include "common/portable.hpp"
#include "copy/host/box_copy.hpp"

namespace strideguard::detail {
namespace {

constexpr std::int64_t line_bytes = tuning::cache_line_bytes;

struct TileBuffer {
  std::vector<std::int64_t> strides;
  std::int64_t bytes;
};

TileBuffer lay_out_buffer(const CopyTiling& tiling) {
  // The buffer has the destination's order, so the source's rows are scattered along this axis. A
  // pitch of an odd number of lines spreads them over all of a cache's sets.
  const std::size_t scattered = tiling.source_order()[tiling.common_axes()];
  const CopyPlan largest = tiling.tile(0);
  TileBuffer layout{{}, largest.word_bytes};
  for (std::size_t i = 0; i < largest.axes.size(); ++i) {
    if (i == scattered && layout.bytes >= tuning::host_long_run_bytes) {
      layout.bytes = (ceil_div(layout.bytes, line_bytes) | 1) * line_bytes;
    }
    layout.strides.push_back(layout.bytes);
    layout.bytes *= largest.axes[i].size;
  }
  return layout;
}

}  // namespace

void copy_buffered(const CopyTiling& tiling, const CopyKernels& kernels, int threads,
                   bool streams) {
  const TileBuffer layout = lay_out_buffer(tiling);
  in_parallel(threads, tiling.count(), [&](std::int64_t begin, std::int64_t end) {
    // Aligned by hand: glibc does not reuse an aligned block, so each would fault its pages anew.
    std::size_t space = layout.bytes + line_bytes;
    const auto memory = std::make_unique_for_overwrite<std::byte[]>(space);
    void* start = memory.get();
    auto* const buffer =
        static_cast<std::byte*>(std::align(line_bytes, layout.bytes, start, space));
    for (std::int64_t index = begin; index < end; ++index) {
      CopyPlan tile = tiling.tile(index);
      Axes<2>& axes = tile.axes;
      Axes<2> inward;
      inward.reserve(axes.size());
      for (const std::size_t i : tiling.source_order()) {
        inward.push_back({axes[i].size, {layout.strides[i], axes[i].strides[CopyPlan::from]}});
        axes[i].strides[CopyPlan::from] = layout.strides[i];
      }
      copy_box({{buffer, tile.source, tile.word_bytes}, std::move(inward)}, kernels);
      copy_box({{tile.destination, buffer, tile.word_bytes}, merge_axes(std::move(axes))}, kernels,
               streams);
    }
    if (streams) kernels.finish_streaming();
  });
}

}  // namespace strideguard::detail
