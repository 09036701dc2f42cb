#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>

#include "common/axes.hpp"
#include "common/portable.hpp"

// Turns a linear index into each operand's byte offset. It comes in two widths: 32-bit indices and
// a few axes, which is cheap to pass and to divide by, and 64-bit indices with any number of axes.

namespace strideguard::detail {

using NarrowIndex = std::uint32_t;
using WideIndex = std::uint64_t;

template <class Index>
struct Divisor {
  Divisor() = default;
  explicit Divisor(Index value) : divisor(value) {}
  STRIDEGUARD_HOST_DEVICE Index divide(Index dividend) const { return dividend / divisor; }

  Index divisor = 1;
};

/// Division by multiplication (Granlund and Montgomery, 1994), for operands below 2^31.
template <>
struct Divisor<NarrowIndex> {
  Divisor() = default;
  explicit Divisor(NarrowIndex value)
      : divisor(value),
        shift(ceil_log2(value)),
        multiplier(
            static_cast<NarrowIndex>((((WideIndex{1} << shift) - value) << 32) / value + 1)) {}

  STRIDEGUARD_HOST_DEVICE NarrowIndex divide(NarrowIndex dividend) const {
    return (static_cast<NarrowIndex>(WideIndex{dividend} * multiplier >> 32) + dividend) >> shift;
  }

  NarrowIndex divisor = 1;
  int shift = 0;
  NarrowIndex multiplier = 1;
};

/// A view has less than 2^61 bytes, so at most 61 axes are left once those of size 1 are gone.
template <class Index>
inline constexpr std::size_t max_axes = sizeof(Index) == 4 ? 6 : 61;

template <std::size_t Operands>
bool fits_narrow_index(const Axes<Operands>& axes, std::size_t limit = max_axes<NarrowIndex>) {
  return axes.size() <= limit && count_positions(axes) < (std::int64_t{1} << 31);
}

template <std::size_t Operands, class Index, std::size_t MaxAxes = max_axes<Index>>
class Indexer {
 public:
  using Offsets = std::array<std::int64_t, Operands>;

  explicit Indexer(const Axes<Operands>& axes) : last_(static_cast<int>(axes.size()) - 1) {
    if (sizeof(Index) == 4 && !fits_narrow_index(axes, MaxAxes)) {
      throw std::logic_error("strideguard: a walk is too long for its index");
    }
    for (std::size_t i = 0; i < axes.size(); ++i) {
      levels_.at(i) = {Divisor<Index>(static_cast<Index>(std::max<std::int64_t>(axes[i].size, 1))),
                       axes[i].strides};
    }
  }

  STRIDEGUARD_HOST_DEVICE Offsets operator()(Index index) const {
    Offsets offsets{};
    STRIDEGUARD_NO_UNROLL
    for (int i = 0; i < last_; ++i) {
      const Index outer = levels_[i].size.divide(index);
      advance(offsets, levels_[i], index - outer * levels_[i].size.divisor);
      index = outer;
    }
    advance(offsets, levels_[last_], index);
    return offsets;
  }

 private:
  struct Level {
    Divisor<Index> size;
    Offsets strides{};
  };

  STRIDEGUARD_HOST_DEVICE static void advance(Offsets& offsets, const Level& level, Index steps) {
    STRIDEGUARD_UNROLL
    for (std::size_t operand = 0; operand < Operands; ++operand) {
      offsets[operand] += static_cast<std::int64_t>(steps) * level.strides[operand];
    }
  }

  int last_;
  std::array<Level, MaxAxes> levels_{};
};

/// Calls function(Index{}) with the narrowest index type that all these walks fit.
template <class Function, class... Walks>
void with_index_type(const Function& function, const Walks&... walks) {
  if ((fits_narrow_index(walks) && ...)) {
    function(NarrowIndex{});
  } else {
    function(WideIndex{});
  }
}

}  // namespace strideguard::detail
