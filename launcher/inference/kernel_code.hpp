#pragma once

#include <strideguard/detail/backend.hpp>
#include <strideguard/ir/summary.hpp>

// The summary of a GPU function, from the PTX that lies beside its machine code. It is read once,
// at the function's first launch.

namespace strideguard::detail {

/// Null if there is no PTX of the very code that runs, or if it cannot be read, which is logged
/// once. The call tells which parameters are pointers. It has none if they are packed.
std::shared_ptr<const ir::Summary> summary_of(const Function& function, const Call& call,
                                              const LaunchConfig& config, Device device);

}  // namespace strideguard::detail
