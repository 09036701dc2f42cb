#pragma once

#include "read/llvm/ptx_registers.hpp"

// Connects the operands of a call to inline PTX with the registers of its text. LLVM numbers the
// outputs first and then the inputs, and writes an immediate operand into the text itself.
//
// For example, with the constraints "=r,l,n" and the arguments (%p, 8), the text
// `ld.b32 $0, [$1+$2]` is read as `ld.b32 $0, [$1+8]`. The register $1 starts as %p, and what $0
// holds at the end is the call's result.

namespace strideguard::ir {

/// Gives the registers their inputs, and returns the text as ptxas will see it, but with names such
/// as $1 for the registers. Nothing if an operand is in memory or is spelt in an unknown way.
std::optional<std::string> bind_inputs(llvm::CallBase& call, PtxRegisters& registers);

/// Replaces each result of the call whose value the registers know.
void bind_outputs(llvm::CallBase& call, PtxRegisters& registers);

unsigned output_count(const llvm::CallBase& call);

/// The name of an operand's register, such as "$2".
std::string operand_name(unsigned number);

}  // namespace strideguard::ir
