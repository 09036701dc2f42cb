#include <cstring>
#include <utility>

#include <strideguard/detail/copy_changes.hpp>

#include "changes/plan.hpp"
#include "common/executors.hpp"
#include "common/host_tuning.hpp"
#include "common/operands.hpp"
#include "common/tuning.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {
namespace {

/// The elements of a piece. Neighbouring positions lie along the destination's fastest axis. Where
/// the source's is another, a piece uses all that its first load fetches. Where it is the same, the
/// host takes long pieces to save divisions, and a GPU's threads load side by side.
std::int64_t piece_elements(Device device, bool is_transposed, std::int64_t element_bytes) {
  const bool is_host = device == Device::host();
  if (!is_transposed) return is_host ? tuning::host_tile : 1;
  return ceil_div(Changes::compared_bytes, element_bytes);
}

}  // namespace

ChangesPlan plan_changes(Device device, const View& destination, const View& source,
                         const View& baseline) {
  Axes<2> axes;
  for (int axis = 0; axis < source.rank(); ++axis) {
    axes.push_back(
        {source.shape()[axis], {byte_stride(&destination, axis), byte_stride(&source, axis)}});
  }
  axes = merge_axes(std::move(axes));
  const std::size_t run = fastest_source_axis(axes);
  const std::int64_t element_bytes = source.element_size();
  const std::int64_t piece = piece_elements(device, run != 0, element_bytes);
  // Strides are whole elements, so only the addresses can make a word narrower than one.
  const std::int64_t word_bytes =
      lowest_bit(destination.address() | source.address() | baseline.address() | element_bytes |
                 tuning::vector_bytes);
  return {.changes = {.destination = static_cast<std::byte*>(destination.data()),
                      .source = static_cast<const std::byte*>(source.data()),
                      .baseline = static_cast<const std::byte*>(baseline.data()),
                      .element_bytes = static_cast<int>(element_bytes),
                      .run = axes[run],
                      .piece = piece},
          .word_bytes = static_cast<int>(word_bytes),
          .axes = cut_into_tiles(axes, &axes[run], piece)};
}

void copy_changes_on(Device device, const View& destination, const View& source,
                     const View& baseline, Stream stream) {
  if (source.empty()) return;
  // Most copies are only read, and on the host one pass over their bytes shows that.
  if (device == Device::host() && source.is_contiguous() &&
      std::memcmp(source.data(), baseline.data(), source.bytes()) == 0)
    return;
  const ChangesPlan plan = plan_changes(device, destination, source, baseline);
  if (device == Device::host()) {
    copy_changes_on_host(plan);
  } else {
    copy_changes_on_gpu(plan, stream);
  }
}

}  // namespace strideguard::detail
