#pragma once

#include <llvm/IR/Function.h>

// Turns what a compiler has made of a division back into one. The proof knows the range of a
// quotient and of its remainder, and not that of the arithmetic which stands for them in PTX.
//
// A division by a constant arrives as a multiplication by its reciprocal (Granlund and Montgomery).
// For example, x / 3 is `(x * 0xAAAAAAAB) >> 33`. Each such rewrite is checked to be exact for
// every x. A 64-bit division arrives with a branch to a 32-bit one for small operands, which is
// removed.

namespace strideguard::ir {

void restore_divisions(llvm::Function& kernel);

}  // namespace strideguard::ir
