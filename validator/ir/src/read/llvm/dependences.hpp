#pragma once

#include "read/llvm/translator.hpp"

// Finds the loaded bytes on which each stored byte depends, so that checks/elementwise.cpp can tell
// whether a kernel is elementwise.
//
// The method is backward slicing from each stored value, a byte at a time. The lanes of a vector
// are kept apart, since a kernel that swaps neighbours within a vector is not elementwise.
//
// For example, a thread loads two floats as one vector and stores them swapped. Stored bytes 0..3
// then depend on loaded bytes 4..7, and stored bytes 4..7 on loaded bytes 0..3.

namespace strideguard::ir {

/// The summary's accesses that each Touch has become.
using AccessesOf = llvm::DenseMap<const Touch*, llvm::SmallVector<std::size_t, 1>>;

/// The value of Summary::dependences: nothing if some stored value cannot be traced back to loads,
/// parameters and constants alone.
std::optional<std::vector<Dependence>> find_dependences(const llvm::Function& kernel,
                                                        const Memory& memory,
                                                        const Translator& translator,
                                                        const AccessesOf& accesses);

}  // namespace strideguard::ir
