#pragma once

#include "prove/launch_context.hpp"

// What the shape of a kernel's walk says about the layout that it was written for. A repair is
// right only for a kernel that expects a contiguous tensor. One that is written for channels-last,
// or that reaches a neighbouring tensor through this one's pointer, is right as it is, and wrong on
// a copy.
//
// Each function takes the pointer in the launch as it was given, or in the repaired launch, where
// the tensor is contiguous.

namespace strideguard::ir {

/// Whether the repaired launch walks the copy from its first byte to its last, or with loaded
/// indices, in whole rows. No number that it uses can then be a stride of the original.
bool walks_all_of(LaunchContext& repaired, std::size_t pointer);

/// Whether the kernel moves along an axis whose stride it is given, and does so without that
/// stride.
bool bypasses_a_stride(LaunchContext& context, std::size_t pointer);

/// Whether a loaded value is added to the address with no scaling, so that it may be an offset.
bool adds_loaded_value(LaunchContext& repaired, std::size_t pointer);
/// Whether it must be an offset, since the kernel has another index for the last axis or none for
/// the one before.
bool adds_loaded_offset(LaunchContext& repaired, std::size_t pointer);

/// A step of the kernel's, in elements, that is a stride of this tensor and is not
/// passed as one.
std::optional<std::int64_t> built_in_stride(LaunchContext& given, std::size_t pointer);

/// Whether elements of the tensor share memory, as after expand() or unfold(), and the kernel may
/// be written to walk that memory once.
bool may_be_written_for_overlap(LaunchContext& given, LaunchContext& repaired, std::size_t pointer);

/// Whether the tensor's axes lie in memory in another order than their own, and the kernel may be
/// written for that order.
bool may_be_written_for_order(LaunchContext& given, LaunchContext& repaired, std::size_t pointer);

}  // namespace strideguard::ir
