#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/portable.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {

/// The greatest power of two that divides each address that one side's strides reach from `first`.
inline std::int64_t common_alignment(const std::byte* first, std::span<const Axis<2>> axes,
                                     CopyPlan::Operand side, std::int64_t at_most) {
  std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(first) | at_most;
  for (const Axis<2>& axis : axes) bits |= axis.strides[side];
  return lowest_bit(bits);
}

}  // namespace strideguard::detail
