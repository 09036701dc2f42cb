#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "config_rule.hpp"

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

void detail::report_extents(const LaunchConfig& config, std::vector<Finding>& findings) {
  const auto text = [](const Extents& extents) {
    return strides_text({extents.x, extents.y, extents.z});
  };
  if (!is_valid_grid(config)) {
    findings.push_back({.rule = Rule::launch_config,
                        .message = concat("the grid is ", text(config.grid),
                                          ", and must be from 0 to ", text(largest_grid), "."),
                        .fix = "launch fewer blocks, and let each loop over its share"});
  }
  if (!is_valid_block(config)) {
    findings.push_back(
        {.rule = Rule::launch_config,
         .message = concat("the block is ", text(config.block), ", and must have 1 to ",
                           most_threads, " threads, at most ", largest_block.z, " along z."),
         .fix = "choose a block within those limits"});
  }
}

}  // namespace strideguard
