#pragma once

#include "read/llvm/ptx_frame.hpp"

// Lifts the instructions of a PTX kernel that do not branch. Integer arithmetic and plain accesses
// become LLVM's own. Any other instruction becomes a call that takes all its operands, so its
// results are unknown and no pointer goes into it unnoticed.
//
// For example, `ld.global.v2.f32 {a, b}, [p + 8]` becomes a load of two 32-bit lanes from
// `inttoptr(p + 8)`, and `fma.rn.f32 d, a, b, c` becomes a call of a, b and c.

namespace strideguard::ir {

/// Adds the instruction where the frame's builder stands, whatever its predicate. `line` is its
/// source line, or null.
void lift_instruction(const PtxStatement& instruction, llvm::MDNode* line, PtxFrame& frame);

}  // namespace strideguard::ir
