#pragma once

#include <strideguard/detail/text.hpp>

#include "launches.hpp"

// Kernels that are written as IR, and the bytes that their summaries say a thread touches.

namespace strideguard::ir {

/// A kernel of a pointer `%p` and an integer `%n`, as Triton would begin it for 128 threads. `%t`
/// is the thread's id.
inline std::string triton_ir(std::string_view body, std::string_view attributes = "") {
  return detail::concat(R"(source_filename = "LLVMDialectModule"
@global_smem = external addrspace(3) global [0 x i8]
declare void @llvm.nvvm.barrier.cta.sync.aligned.all(i32) ; LLVM 20 does not know it.
define ptx_kernel void @k(ptr addrspace(1) %p, i32 %n, ptr addrspace(1) %scratch, ptr addrspace(1) %profile) "nvvm.reqntid"="128" )",
                        attributes, R"( {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  )",
                        body, "\n  ret void\n}");
}

/// The value of an expression in which these leaves are fixed. Nothing if it has any others.
inline std::optional<std::int64_t> value_at(Expressions& expressions, Id id,
                                            std::initializer_list<std::pair<Node, int>> leaves) {
  for (const auto& [leaf, value] : leaves) {
    const Id old_leaf = expressions.leaf(leaf.op, leaf.bits, leaf.value);
    id = expressions.substituted(id, old_leaf, expressions.constant(leaf.bits, value));
  }
  return expressions.constant_in(id);
}

inline constexpr Node thread_x{.op = Op::thread, .bits = 32};
inline constexpr Node block_x{.op = Op::block, .bits = 32};

}  // namespace strideguard::ir
