#pragma once

#include <llvm/IR/Function.h>

// Brings a kernel that was lifted from PTX into the form that LLVM's optimiser would leave, as far
// as the reader relies on that. Nothing is left unused, each loop has one way in and one way round,
// and an `or` that adds is marked as such. For example, `(i << 2) | 3` becomes `or disjoint`.

namespace strideguard::ir {

void canonicalize(llvm::Function& kernel);

}  // namespace strideguard::ir
