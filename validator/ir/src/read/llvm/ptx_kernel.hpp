#pragma once

#include <llvm/IR/Module.h>

#include "read/ptx/module.hpp"

// Lifts a kernel of PTX to LLVM IR, so that one reader serves both. The result is no program to
// run. It keeps the integer arithmetic, the accesses and the control flow, and nothing else.
//
// Labels become blocks, and a predicate becomes a branch around its instruction. Registers are then
// promoted to values. Nothing is optimised, since that would hide more from the proof than it
// shows. For example,
//   setp.ge.s32 %p1, %r1, %r2;  @%p1 bra DONE;  st.global.f32 [%rd1], %f1;  DONE: ret;
// has its store in a block that is entered if %r1 < %r2.

namespace strideguard::ir {

/// Adds the kernel to the module. Its addresses are still integers: see pointers.hpp. Throws
/// UnreadableIr.
llvm::Function& lift_kernel(const PtxModule& source, const PtxKernel& kernel, llvm::Module& module);

}  // namespace strideguard::ir
