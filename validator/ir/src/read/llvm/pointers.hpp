#pragma once

#include <llvm/IR/Function.h>

// Finds the pointers among the integers of a kernel that was lifted from PTX, where an address is
// just a 64-bit register. The reader can follow a tensor only as a pointer with an offset.
//
// The method is type recovery. A parameter is a pointer if that is known, or if an address is that
// parameter plus something. Each sum, choice and recurrence of a pointer is then one too. For
// example, `inttoptr(p + 4 * i)` becomes `getelementptr p, 4 * i`. What else is done with a pointer
// is left as a `ptrtoint`, which is an escape.

namespace strideguard::ir {

/// The kernel with pointers for parameters. `is_pointer` marks those that are known to be ones.
llvm::Function& recover_pointers(llvm::Function& kernel, std::vector<bool> is_pointer);

}  // namespace strideguard::ir
