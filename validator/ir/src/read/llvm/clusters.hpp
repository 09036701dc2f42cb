#pragma once

#include <llvm/IR/Function.h>

#include <strideguard/ir/judge.hpp>

// Finds the shape of a kernel's clusters, which are the groups of blocks that run together. For
// example, Triton's `num_ctas=2` gives a kernel the attribute "nvvm.cluster_dim"="2", and its
// clusters are then 2 by 1 by 1 blocks.

namespace strideguard::ir {

/// The blocks of a cluster along each axis: what the IR says, or else `blocks_per_program` along x.
/// Nothing if each launch may choose, as it may in CUDA. Throws UnreadableIr for an invalid shape.
std::optional<Triple> cluster_shape(const llvm::Function& kernel, std::int64_t blocks_per_program);

}  // namespace strideguard::ir
