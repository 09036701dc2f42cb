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

namespace detail {
namespace {

constexpr Extents largest_grid{INT32_MAX, 65535, 65535};
constexpr Extents largest_block{1024, 1024, 64};
constexpr std::int64_t most_threads = 1024;

bool within(const Extents& extents, std::int64_t least, const Extents& most) {
  return extents.x >= least && extents.y >= least && extents.z >= least && extents.x <= most.x &&
         extents.y <= most.y && extents.z <= most.z;
}

std::string extents_text(const Extents& extents) {
  return strides_text({extents.x, extents.y, extents.z});
}

[[gnu::cold, gnu::noinline]] void report_grid(const Extents& grid, std::vector<Finding>& findings) {
  findings.push_back(
      {.rule = Rule::launch_config,
       .message = concat("the grid is ", extents_text(grid), ", and must be from 0 to ",
                         extents_text(largest_grid), "."),
       .fix = "launch fewer blocks, and let each loop over its share"});
}

[[gnu::cold, gnu::noinline]] void report_block(const Extents& block,
                                               std::vector<Finding>& findings) {
  findings.push_back(
      {.rule = Rule::launch_config,
       .message = concat("the block is ", extents_text(block), ", and must have 1 to ",
                         most_threads, " threads, at most ", largest_block.z, " along z."),
       .fix = "choose a block within those limits"});
}

}  // namespace

void check_extents(const LaunchConfig& config, std::vector<Finding>& findings) {
  if (!within(config.grid, 0, largest_grid)) report_grid(config.grid, findings);
  // A block sized from an empty tensor is as harmless as its empty grid.
  const Extents& block = config.block;
  if (!within(block, config.grid.empty() ? 0 : 1, largest_block) ||
      block.x * block.y * block.z > most_threads) {
    report_block(block, findings);
  }
}

}  // namespace detail
}  // namespace strideguard
