#include <cstdlib>

#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/launch_config.hpp>

namespace strideguard {

Policy default_policy() {
  static constinit std::optional<Policy> policy;
  const std::scoped_lock lock(detail::process_mutex());
  if (policy) return *policy;
  const char* name = std::getenv("STRIDEGUARD_POLICY");
  policy = name == nullptr || *name == '\0' ? Policy::refuse : parse_policy(name);
  if (policy) return *policy;
  throw InvalidArgument(detail::concat("STRIDEGUARD_POLICY is \"", detail::printable(name),
                                       "\"; it must be refuse, copy, warn or off"));
}

}  // namespace strideguard
