#include "copy/host/buffered.hpp"

#include <memory>
#include <utility>

#include "common/host_tuning.hpp"
#include "common/portable.hpp"
#include "copy/host/box_copy.hpp"

namespace strideguard::detail {
namespace {

constexpr std::int64_t line_bytes = tuning::cache_line_bytes;

}  // namespace

StagedCopy::StagedCopy(const CopyPlan& plan, const CopyTiling& tiling, const CopyKernels& kernels,
                       bool streams)
    : tiling_(tiling),
      kernels_(kernels),
      word_bytes_(plan.word_bytes),
      streams_(streams),
      buffer_bytes_(plan.word_bytes) {
  // The buffer has the destination's order, so the source's rows are scattered along this axis. A
  // pitch of an odd number of lines spreads them over all of a cache's sets.
  const std::size_t scattered = tiling.source_order()[tiling.common_axes()];
  const Axes<2> largest = tiling.tile(0).axes;
  for (std::size_t i = 0; i < largest.size(); ++i) {
    if (i == scattered && buffer_bytes_ >= tuning::host_long_run_bytes) {
      buffer_bytes_ = (ceil_div(buffer_bytes_, line_bytes) | 1) * line_bytes;
    }
    buffer_strides_.push_back(buffer_bytes_);
    buffer_bytes_ *= largest[i].size;
  }
}

void StagedCopy::copy_tiles(std::int64_t begin, std::int64_t end) const {
  // Aligned by hand: glibc does not reuse an aligned block, so each would fault its pages in anew.
  std::size_t space = buffer_bytes_ + line_bytes;
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(space);
  void* start = memory.get();
  auto* const buffer = static_cast<std::byte*>(std::align(line_bytes, buffer_bytes_, start, space));
  for (std::int64_t index = begin; index < end; ++index) {
    auto [destination, source, axes] = tiling_.tile(index);
    Axes<2> inward;
    inward.reserve(axes.size());
    for (const std::size_t i : tiling_.source_order()) {
      inward.push_back({axes[i].size, {buffer_strides_[i], axes[i].strides[CopyPlan::from]}});
      axes[i].strides[CopyPlan::from] = buffer_strides_[i];
    }
    BoxCopy(std::move(inward), word_bytes_, kernels_)(buffer, source);
    BoxCopy(merge_axes(std::move(axes)), word_bytes_, kernels_, streams_)(destination, buffer);
  }
  if (streams_) kernels_.finish_streaming();
}

}  // namespace strideguard::detail
