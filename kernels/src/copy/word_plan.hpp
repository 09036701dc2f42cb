#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <strideguard/view.hpp>

#include "common/axes.hpp"

namespace strideguard::detail {

/// Where a copy starts on each side, and the size of its words. Every plan of a copy has these.
struct CopyEnds {
  std::byte* destination = nullptr;
  const std::byte* source = nullptr;
  int word_bytes = 1;
};

/// A copy as a walk over words: the widest loads that every address and stride allows. Elements
/// play no further part, so any element size and any misalignment take the same path.
struct CopyPlan : CopyEnds {
  /// The operands of `axes`.
  enum Operand : std::uint8_t { to, from };

  Axes<2> axes;                  ///< The destination's fastest first, and its strides all positive.
  bool crosses_devices = false;  ///< Only a memcpy can make such a copy.

  std::int64_t bytes() const { return count_positions(axes) * word_bytes; }
  bool is_one_block() const {
    return axes.size() == 1 &&
           axes[0].strides == std::array<std::int64_t, 2>{word_bytes, word_bytes};
  }
};

/// For views of one shape and element size that are not empty.
CopyPlan plan_copy(const View& destination, const View& source);

/// Makes the destination's strides positive. The order of a copy is free, so an axis can be walked
/// from its far end.
void walk_forwards(CopyPlan& plan);

/// The axis along which the source's words lie closest, leaving broadcast axes aside.
std::size_t fastest_source_axis(const Axes<2>& axes);

/// The source's first byte and the one after its last, if its words have this size.
std::array<const std::byte*, 2> source_span(const CopyPlan& copy, int word_bytes);

/// Adds axes of a copy to a walk with further operands, which stand still along them.
template <std::size_t Operands>
void append_axes(Axes<Operands>& walk, std::span<const Axis<2>> axes) {
  for (const Axis<2>& axis : axes) {
    walk.push_back({axis.size, {axis.strides[CopyPlan::to], axis.strides[CopyPlan::from]}});
  }
}

template <std::size_t Bytes>
struct alignas(Bytes) Word {
  using Lane = std::conditional_t<Bytes == 1, std::uint8_t,
                                  std::conditional_t<Bytes == 2, std::uint16_t, std::uint32_t>>;
  std::array<Lane, Bytes / sizeof(Lane)> lanes;
};

/// Calls function(Word<bytes>{}).
template <class Function>
void with_word_type(std::int64_t bytes, const Function& function) {
  switch (bytes) {
    case 16:
      return function(Word<16>{});
    case 8:
      return function(Word<8>{});
    case 4:
      return function(Word<4>{});
    case 2:
      return function(Word<2>{});
    default:
      return function(Word<1>{});
  }
}

}  // namespace strideguard::detail
