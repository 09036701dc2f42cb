#pragma once

#include <strideguard/detail/backend.hpp>

#include "config_rule.hpp"

namespace strideguard::detail {

/// Whether the function need only be run, with the strides and sizes that this has then stored.
inline bool takes_fast_path(const Call& call, const LaunchConfig& config, Values values,
                            Device device, const LaunchLimits& limits) {
  return is_plainly_valid(config, limits) && passes_fast_check(call, device, values.by_argument);
}

/// Any other launch, which may yet be valid.
void launch_slow_path(const Function& function, const Call& call, const LaunchConfig& config,
                      Values values, Device device);

}  // namespace strideguard::detail
