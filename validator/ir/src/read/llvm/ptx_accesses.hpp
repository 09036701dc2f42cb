#pragma once

#include "read/llvm/ptx_registers.hpp"

// Turns one instruction of PTX that reaches memory into an entry of Touches. For example,
//   @$5 ld.global.v4.b32 { $0, $1, $2, $3 }, [ $4 + 0 ];
// is a Touch that loads 16 bytes from the value of $4, with the value of $5 for its predicate.

namespace strideguard::ir {

/// Records an access, or a step in the life of a TMA descriptor, that happens if `guard` holds or
/// is null. Returns false, and records nothing, if the instruction is not understood.
bool add_ptx_access(const PtxStatement& instruction, llvm::Value* guard, llvm::CallBase& call,
                    PtxRegisters& registers, Touches& touches);

}  // namespace strideguard::ir
