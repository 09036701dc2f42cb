#pragma once

#include "prove/follow.hpp"

// The words of a ruling on a layout. `origins` has one for each argument, guesses included.

namespace strideguard::ir {

/// What to do about a layout that is right, and that cannot be proved.
std::string advice_to_vouch(const LaunchContext& context);

std::string reason_for(const LaunchContext& context, std::span<const Origin> origins,
                       const Access& access, const Mismatch& mismatch);

/// If numbers that are not known to be strides equal the tensor's, declaring them may be all that
/// is needed.
std::string advice_for(const LaunchContext& context, std::span<const Origin> origins,
                       std::size_t pointer);

}  // namespace strideguard::ir
