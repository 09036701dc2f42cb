#pragma once

#include <cstdint>
#include <optional>

namespace strideguard::detail {

/// An integer, or nothing once any step that led to it has overflowed.
using Checked = std::optional<std::int64_t>;

inline Checked checked_multiply(Checked a, Checked b) {
  std::int64_t product = 0;
  if (!a || !b || __builtin_mul_overflow(*a, *b, &product)) return std::nullopt;
  return product;
}

inline Checked checked_add(Checked a, Checked b) {
  std::int64_t sum = 0;
  if (!a || !b || __builtin_add_overflow(*a, *b, &sum)) return std::nullopt;
  return sum;
}

}  // namespace strideguard::detail
