#include <algorithm>
#include <array>

#include <strideguard/detail/text.hpp>
#include <strideguard/policy.hpp>

namespace strideguard {
namespace {

constexpr std::array<std::string_view, 4> policy_names{"refuse", "copy", "warn", "off"};

}  // namespace

std::string_view to_string(Policy policy) { return policy_names[static_cast<std::size_t>(policy)]; }

std::optional<Policy> parse_policy(std::string_view name) {
  for (std::size_t i = 0; i < policy_names.size(); ++i) {
    if (std::ranges::equal(name, policy_names[i], {}, detail::lower_case))
      return static_cast<Policy>(i);
  }
  return std::nullopt;
}

}  // namespace strideguard
