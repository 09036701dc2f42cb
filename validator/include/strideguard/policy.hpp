#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace strideguard {

/// What a launch does about a finding.
enum class Policy : std::uint8_t {
  refuse,  ///< Throw a Refusal.
  copy,    ///< Repair it with a copy where that is safe, and refuse otherwise.
  warn,    ///< Log it, and launch as given.
  off,     ///< Launch as given.
};

std::string_view to_string(Policy policy);

/// The policy with this name, in any letter case.
std::optional<Policy> parse_policy(std::string_view name);

}  // namespace strideguard
