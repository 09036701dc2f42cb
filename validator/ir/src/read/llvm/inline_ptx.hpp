#pragma once

#include "read/llvm/touches.hpp"

// Finds what inline PTX does. Triton writes most loads and stores as inline assembly, which to LLVM
// is only a string, and CUDA code may also compute, branch and exit there.
//
// The method is lifting with if-conversion. The statements are run once, in order, on values of
// LLVM's, and a forward branch becomes a predicate on the statements that it skips. An instruction
// that is not understood makes its results unknown, its operands sinks and its addresses strays.
//
// For example, in
//   setp.ge.u32 p, $1, 16;  @p bra done;  st.global.f32 [$0+8], $2;  done:
// the store is a Touch of 4 bytes, 8 bytes past operand 0, if operand 1 is below 16.

namespace strideguard::ir {

/// Adds the touches of these calls. It also replaces each result that it can work out, and adds a
/// branch after a call in which a thread may exit.
void lift_inline_ptx(std::span<llvm::CallBase* const> calls, Touches& touches);

}  // namespace strideguard::ir
