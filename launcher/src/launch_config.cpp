#include <cstdlib>

#include <strideguard/detail/text.hpp>
#include <strideguard/launch_config.hpp>

namespace strideguard {

Policy default_policy() {
  static const Policy policy = [] {
    const char* name = std::getenv("STRIDEGUARD_POLICY");
    if (name == nullptr || *name == '\0') return Policy::refuse;
    if (const std::optional<Policy> parsed = parse_policy(name)) return *parsed;
    throw InvalidArgument(detail::concat("STRIDEGUARD_POLICY is \"", detail::printable(name),
                                         "\"; it must be refuse, copy, warn or off"));
  }();
  return policy;
}

}  // namespace strideguard
