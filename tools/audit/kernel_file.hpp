#pragma once

#include <strideguard/ir/summary.hpp>

// Reading what --kernel names: LLVM IR, PTX, or a binary that holds PTX.

namespace strideguard::audit {

/// The path in PATH[:NAME].
std::string kernel_path(const std::string& given);

/// `pointers` are the places that are known to hold one. Throws FormatError.
ir::Summary read_kernel(const std::string& given, std::span<const ir::Field> pointers);

}  // namespace strideguard::audit
