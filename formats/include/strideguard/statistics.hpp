#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include <strideguard/dump.hpp>

namespace strideguard {

/// Integers stay exact.
using Number = std::variant<std::int64_t, std::uint64_t, double>;

/// Over a tensor's indices, so a broadcast NaN counts each time that it is seen.
struct Statistics {
  std::int64_t nan = 0;
  std::int64_t inf = 0;
  /// Of the finite values; nothing if there are none, or they are complex.
  std::optional<Number> min{};
  std::optional<Number> max{};
};

/// For each tensor of a dump, reading each storage once. There are none for a tensor without data
/// or out of bounds, one whose elements are not plain numbers, and windows that overlap so much
/// that a scan would take far longer than reading the file.
std::vector<std::optional<Statistics>> scan_values(const Dump& dump);

}  // namespace strideguard
