#pragma once

#include <vector>

#include <strideguard/detail/backend.hpp>
#include <strideguard/finding.hpp>

// The host backend is held to the limits that every GPU has, so that a grid and block tested there
// are ones that CUDA accepts.

namespace strideguard::detail {

inline constexpr Extents largest_grid{INT32_MAX, 65535, 65535};
inline constexpr Extents largest_block{1024, 1024, 64};

inline bool within(const Extents& extents, const Extents& most) {
  const auto fits = [](std::uint64_t size, std::uint64_t limit) { return size <= limit; };
  return fits(extents.x, most.x) && fits(extents.y, most.y) && fits(extents.z, most.z);
}

/// For extents that are within() some limit.
inline std::int64_t volume(const Extents& extents) { return extents.x * extents.y * extents.z; }

/// Spares the usual launch check_config(), and proves its grid not empty. False only means
/// that check_config() must run.
inline bool is_plainly_valid(const LaunchConfig& config, const LaunchLimits& limits) {
  const auto from_one_to = [](const Extents& extents, const Extents& most) {
    const auto fits = [](std::uint64_t size, std::uint64_t limit) { return size - 1 < limit; };
    return fits(extents.x, most.x) && fits(extents.y, most.y) && fits(extents.z, most.z);
  };
  return from_one_to(config.grid, largest_grid) && from_one_to(config.block, largest_block) &&
         volume(config.block) <= limits.threads && config.shared_bytes.value >= 0 &&
         config.shared_bytes.value <= limits.shared_bytes && !config.cluster &&
         !limits.needs_cluster && limits.fixed_threads == 0;
}

/// Adds a `launch_config` finding for each limit that is broken.
[[gnu::cold]] void check_config(const LaunchConfig& config, const LaunchLimits& limits,
                                std::vector<Finding>& findings);

}  // namespace strideguard::detail
