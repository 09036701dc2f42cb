#pragma once

#include <llvm/IR/Function.h>

#include <strideguard/ir/summary.hpp>

namespace strideguard::ir {

/// Fills in a summary that has its parameters.
void read_accesses(llvm::Function& kernel, Summary& summary);

}  // namespace strideguard::ir
