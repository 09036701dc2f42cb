#include "copy/host/box_copy.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/host_tuning.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

void copy_dense_rows(std::byte* destination, const std::byte* source, Axis<2> along, Axis<2> down) {
  for (std::int64_t row = 0; row < down.size; ++row) {
    std::memcpy(destination + row * down.strides[to], source + row * down.strides[from],
                along.size * along.strides[to]);
  }
}

/// For dense rows of `Half` to twice as many bytes: a first half and a last, which may overlap.
template <std::int64_t Half>
void copy_short_rows(std::byte* destination, const std::byte* source, Axis<2> along, Axis<2> down) {
  const std::int64_t last = along.size * along.strides[to] - Half;
  for (std::int64_t row = 0; row < down.size; ++row) {
    std::byte* const target = destination + row * down.strides[to];
    const std::byte* const origin = source + row * down.strides[from];
    std::memcpy(target, origin, Half);
    std::memcpy(target + last, origin + last, Half);
  }
}

/// For rows of two bytes or more.
template <std::int64_t Half = 2>
CopyMatrix choose_dense_rows(std::int64_t bytes) {
  if (bytes <= 2 * Half) return copy_short_rows<Half>;
  if constexpr (2 * Half < tuning::cache_line_bytes) return choose_dense_rows<2 * Half>(bytes);
  return copy_dense_rows;
}

template <std::size_t WordBytes>
void copy_words(std::byte* destination, const std::byte* source, Axis<2> along, Axis<2> down) {
  for (std::int64_t row = 0; row < down.size; ++row) {
    std::byte* const target = destination + row * down.strides[to];
    const std::byte* const origin = source + row * down.strides[from];
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < along.size; ++i) {
      std::memcpy(target + i * along.strides[to], origin + i * along.strides[from], WordBytes);
    }
  }
}

/// Leaves the others in their order.
void move_to(Axes<2>::iterator place, Axes<2>::iterator axis) {
  std::rotate(place, axis, axis + 1);
}

/// From `place` on, the first axis that is long enough for an inner loop, or else the longest.
void move_a_long_axis_to(Axes<2>::iterator place, Axes<2>::iterator end) {
  move_to(place, std::ranges::max_element(place, end, {}, [](const Axis<2>& axis) {
            return std::min(axis.size, tuning::host_least_row);
          }));
}

}  // namespace

BoxCopy::BoxCopy(Axes<2> axes, std::int64_t word_bytes, const CopyKernels& kernels, bool streams)
    : axes_(std::move(axes)) {
  std::erase_if(axes_, [](const Axis<2>& axis) { return axis.size == 1; });
  if (axes_.size() < 2) axes_.resize(2);
  if (!choose_transpose(word_bytes, kernels)) choose_rows(word_bytes);
  if (streams && copy_matrix_ == copy_dense_rows) stream_ = kernels.stream;
}

bool BoxCopy::choose_transpose(std::int64_t word_bytes, const CopyKernels& kernels) {
  const auto dense_in = [&](std::size_t operand) {
    return std::ranges::find_if(
        axes_, [&](const Axis<2>& axis) { return axis.strides[operand] == word_bytes; });
  };
  const auto along = dense_in(to);
  const auto down = dense_in(from);
  if (along == axes_.end() || down == axes_.end() || along == down) return false;
  copy_matrix_ = kernels.choose_transpose(word_bytes, *along, *down);
  if (copy_matrix_ == nullptr) return false;
  move_to(axes_.begin(), down);
  move_to(axes_.begin(), dense_in(to));
  return true;
}

void BoxCopy::choose_rows(std::int64_t word_bytes) {
  const Axis<2>& first = axes_.front();
  if (first.strides[to] == word_bytes && first.strides[from] == word_bytes) {
    copy_matrix_ = choose_dense_rows(first.size * word_bytes);
    if (copy_matrix_ != copy_dense_rows) move_a_long_axis_to(axes_.begin() + 1, axes_.end());
    return;
  }
  move_a_long_axis_to(axes_.begin(), axes_.end());
  with_word_type(word_bytes, [&](auto word) { copy_matrix_ = copy_words<sizeof(word)>; });
}

void BoxCopy::walk(std::size_t axis, std::byte* destination, const std::byte* source) const {
  if (stream_ == nullptr) {
    if (axis == 1) return copy_matrix_(destination, source, axes_[0], axes_[1]);
  } else if (axis == 0) {
    return stream_(destination, source, axes_[0].size * axes_[0].strides[to]);
  }
  const auto [size, strides] = axes_[axis];
  for (std::int64_t i = 0; i < size; ++i) {
    walk(axis - 1, destination + i * strides[to], source + i * strides[from]);
  }
}

}  // namespace strideguard::detail
