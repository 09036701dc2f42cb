#include "copy/host/box_copy.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "common/host_tuning.hpp"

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

/// A vector transpose, whose two axes it moves to the front. Null if none suits the box.
CopyMatrix choose_transpose(CopyPlan& box, const CopyKernels& kernels) {
  Axes<2>& axes = box.axes;
  const auto dense_in = [&](std::size_t operand) {
    return std::ranges::find_if(
        axes, [&](const Axis<2>& axis) { return axis.strides[operand] == box.word_bytes; });
  };
  const auto along = dense_in(to);
  const auto down = dense_in(from);
  if (along == axes.end() || down == axes.end() || along == down) return nullptr;
  const CopyMatrix transpose = kernels.choose_transpose(box.word_bytes, *along, *down);
  if (transpose == nullptr) return nullptr;
  move_to(axes.begin(), down);
  move_to(axes.begin(), dense_in(to));
  return transpose;
}

/// A copy row by row, whose two axes it moves to the front.
CopyMatrix choose_rows(CopyPlan& box) {
  Axes<2>& axes = box.axes;
  CopyMatrix rows = nullptr;
  if (axes[0].strides[to] == box.word_bytes && axes[0].strides[from] == box.word_bytes) {
    rows = choose_dense_rows(axes[0].size * box.word_bytes);
    if (rows != copy_dense_rows) move_a_long_axis_to(axes.begin() + 1, axes.end());
  } else {
    move_a_long_axis_to(axes.begin(), axes.end());
    with_word_type(box.word_bytes, [&](auto word) { rows = copy_words<sizeof(word)>; });
  }
  return rows;
}

/// Calls inner(destination, source) at each position of the `outer` axes.
template <class Inner>
void walk_box(std::span<const Axis<2>> outer, std::byte* destination, const std::byte* source,
              const Inner& inner) {
  if (outer.empty()) return inner(destination, source);
  const auto [size, strides] = outer.back();
  for (std::int64_t i = 0; i < size; ++i) {
    walk_box(outer.first(outer.size() - 1), destination + i * strides[to],
             source + i * strides[from], inner);
  }
}

}  // namespace

void copy_box(CopyPlan box, const CopyKernels& kernels, bool streams) {
  std::erase_if(box.axes, [](const Axis<2>& axis) { return axis.size == 1; });
  if (box.axes.size() < 2) box.axes.resize(2);
  CopyMatrix copy_matrix = choose_transpose(box, kernels);
  if (copy_matrix == nullptr) copy_matrix = choose_rows(box);

  const std::span axes(box.axes);
  if (streams && copy_matrix == copy_dense_rows) {
    walk_box(axes.subspan(1), box.destination, box.source, [&](auto* target, auto* origin) {
      kernels.stream(target, origin, axes[0].size * box.word_bytes);
    });
  } else {
    walk_box(axes.subspan(2), box.destination, box.source,
             [&](auto* target, auto* origin) { copy_matrix(target, origin, axes[0], axes[1]); });
  }
}

}  // namespace strideguard::detail
