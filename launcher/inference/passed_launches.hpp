#pragma once

#include "raw_call.hpp"

// The launches that were found to have no error, so that one like them runs with a single look-up.
//
// The cache of decisions would give the same answer, but only once the call's form is looked up and
// its raw arguments are described. The key here is taken straight from the values. It holds all
// that the key of a decision does, and sometimes more.

namespace strideguard::detail {

/// Whether a launch like this one has passed. Its strides and sizes are then stored in `values`.
bool has_passed(const Function& function, const Call& call, const LaunchConfig& config,
                Values values, Device device);

/// Remembers a launch whose decision has no findings. `raw` is as raw_formals() gives it.
void remember_passed(const Function& function, const Call& call, const LaunchConfig& config,
                     Values values, Device device, const ir::Summary& summary,
                     std::span<const std::size_t> raw, const Decision& decision);

}  // namespace strideguard::detail
