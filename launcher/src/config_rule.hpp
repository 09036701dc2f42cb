#pragma once

#include <vector>

#include <strideguard/finding.hpp>
#include <strideguard/launch_config.hpp>

namespace strideguard::detail {

/// Adds a `launch_config` finding for a grid or block that no GPU takes. The host backend is held
/// to the same limits, so that a launch tested there is one that CUDA accepts.
void check_extents(const LaunchConfig& config, std::vector<Finding>& findings);

}  // namespace strideguard::detail
