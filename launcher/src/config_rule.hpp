#pragma once

#include <vector>

#include <strideguard/finding.hpp>
#include <strideguard/launch_config.hpp>

// The limits that every GPU has. The host backend is held to them too, so that a launch tested
// there is one that CUDA accepts.

namespace strideguard::detail {

inline constexpr Extents largest_grid{INT32_MAX, 65535, 65535};
inline constexpr Extents largest_block{1024, 1024, 64};
inline constexpr std::int64_t most_threads = 1024;

inline bool within(const Extents& extents, const Extents& most) {
  return (extents.x | extents.y | extents.z) >= 0 && extents.x <= most.x && extents.y <= most.y &&
         extents.z <= most.z;
}

inline bool is_valid_grid(const LaunchConfig& config) { return within(config.grid, largest_grid); }

/// A block sized from an empty tensor is as harmless as its empty grid.
inline bool is_valid_block(const LaunchConfig& config) {
  if (!within(config.block, largest_block)) return false;
  const std::int64_t threads = config.block.x * config.block.y * config.block.z;
  return threads <= most_threads && (threads > 0 || config.grid.empty());
}

/// Adds a `launch_config` finding for each of the two that is not valid.
void report_extents(const LaunchConfig& config, std::vector<Finding>& findings);

}  // namespace strideguard::detail
