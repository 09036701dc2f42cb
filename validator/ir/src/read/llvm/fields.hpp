#pragma once

#include <llvm/IR/Function.h>

#include <strideguard/ir/summary.hpp>

// Makes a parameter of each field that a kernel reads from a struct, so that pointers, sizes and
// strides in a struct are judged like any others. This is scalar replacement of aggregates.
//
// For example, if the kernel `f(Params p)` loads a pointer from byte 8 of p, it becomes
// `f(Params p, ptr field)`. A load whose place is not a constant stays a load of an unknown value.

namespace strideguard::ir {

/// Moves the kernel's body to a new function, whose parameters have these types. The kernel's own
/// come first, and may turn from integers into pointers. The old function is erased.
llvm::Function& with_parameters(llvm::Function& kernel, llvm::ArrayRef<llvm::Type*> types);

/// The kernel with the new parameters after its own. Their places are appended to `fields`.
llvm::Function& split_structs(llvm::Function& kernel, std::vector<Field>& fields);

}  // namespace strideguard::ir
