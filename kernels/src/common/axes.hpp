#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <utility>
#include <vector>

#include "common/portable.hpp"

namespace strideguard::detail {

/// One axis of a walk over several operands at once. Strides are in bytes.
template <std::size_t Operands>
struct Axis {
  std::int64_t size = 1;
  std::array<std::int64_t, Operands> strides{};

  bool operator==(const Axis&) const = default;
};

/// Fastest axis first.
template <std::size_t Operands>
using Axes = std::vector<Axis<Operands>>;

/// The largest int64 if there are more, as there may be along the other axes of an empty view.
template <std::size_t Operands>
std::int64_t count_positions(const Axes<Operands>& axes) {
  std::int64_t count = 1;
  for (const auto& axis : axes) {
    if (__builtin_mul_overflow(count, axis.size, &count)) count = INT64_MAX;
  }
  return count;
}

/// How far apart an axis's neighbours are: the stride of the first operand that moves along it.
template <std::size_t Operands>
std::int64_t spacing(const Axis<Operands>& axis) {
  for (const std::int64_t stride : axis.strides) {
    if (stride != 0) return std::abs(stride);
  }
  return 0;
}

/// The greatest power of two, up to `at_most`, that divides each address that one side's strides
/// reach from `first`.
inline std::int64_t common_alignment(const std::byte* first, std::span<const Axis<2>> axes,
                                     std::size_t side, std::int64_t at_most) {
  std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(first) | at_most;
  for (const Axis<2>& axis : axes) bits |= axis.strides[side];
  return lowest_bit(bits);
}

/// The same positions in as few axes as possible, but at least one, ordered by their spacing.
template <std::size_t Operands>
Axes<Operands> merge_axes(Axes<Operands> axes) {
  if (const std::int64_t count = count_positions(axes); count == 0 || count == INT64_MAX) {
    return {{count, {}}};
  }
  std::erase_if(axes, [](const auto& axis) { return axis.size == 1; });
  // An insertion sort, since std::stable_sort allocates. Fewer than 64 axes are left.
  const auto is_closer = [](const auto& a, const auto& b) { return spacing(a) < spacing(b); };
  for (std::size_t sorted = 1; sorted < axes.size(); ++sorted) {
    for (std::size_t i = sorted; i > 0 && is_closer(axes[i], axes[i - 1]); --i) {
      std::swap(axes[i], axes[i - 1]);
    }
  }
  const auto continues = [](const auto& inner, const auto& outer) {
    for (std::size_t operand = 0; operand < Operands; ++operand) {
      if (outer.strides[operand] != inner.strides[operand] * inner.size) return false;
    }
    return true;
  };
  std::size_t merged = 0;
  for (const auto& axis : axes) {
    if (merged > 0 && continues(axes[merged - 1], axis)) {
      axes[merged - 1].size *= axis.size;
    } else {
      axes[merged++] = axis;
    }
  }
  axes.resize(std::max<std::size_t>(merged, 1));
  return axes;
}

/// The axes with one more operand, and with `run`, if it is among them, cut into tiles. That
/// operand is the index along the run.
template <std::size_t Operands>
Axes<Operands + 1> cut_into_tiles(const Axes<Operands>& axes, const void* run, std::int64_t width) {
  Axes<Operands + 1> tiled;
  for (const Axis<Operands>& axis : axes) {
    const std::int64_t step =
        &axis == run ? lesser(width, std::max<std::int64_t>(axis.size, 1)) : 1;
    Axis<Operands + 1>& cut = tiled.emplace_back(Axis<Operands + 1>{ceil_div(axis.size, step)});
    for (std::size_t i = 0; i < Operands; ++i) cut.strides[i] = axis.strides[i] * step;
    cut.strides[Operands] = &axis == run ? step : 0;
  }
  return tiled;
}

}  // namespace strideguard::detail
