#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <utility>

#include "copy/word_plan.hpp"

namespace strideguard::detail {

/// Memory is fastest when the blocks that run together touch long stretches of it. In the order of
/// one side alone, the other's stretches are short, so axes go by the smaller of their strides.
template <std::size_t Operands>
void order_for_both_sides(Axes<Operands>& axes) {
  const auto rank = [&](const Axis<Operands>& axis) {
    const std::int64_t to = std::abs(axis.strides[CopyPlan::to]);
    const std::int64_t from = std::abs(axis.strides[CopyPlan::from]);
    const std::int64_t closer = to == 0 || from == 0 ? to + from : std::min(to, from);
    return std::pair(closer, closer != to);  // The destination wins a tie.
  };
  std::ranges::stable_sort(axes, {}, rank);
}

}  // namespace strideguard::detail
