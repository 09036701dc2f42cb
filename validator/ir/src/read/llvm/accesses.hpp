#pragma once

#include <llvm/IR/Function.h>

#include <strideguard/ir/summary.hpp>

// Lists a kernel's accesses for its summary. An instruction has only an address, but the judge
// needs to know which tensor that is in, how far into it, and which threads get there.
//
// The method is base-and-offset decomposition of the address's symbolic expression. An address that
// chooses between parameters becomes one access for each.
//
// For example, a load of the float `(c ? x : y)[i + 2]` becomes two accesses at the offset
// `4 * (i + 2)`: one to x with the path condition c, and one to y with its negation.

namespace strideguard::ir {

/// Adds the accesses, loops and dependences to a summary that already has its parameters.
void read_accesses(llvm::Function& kernel, Summary& summary);

}  // namespace strideguard::ir
