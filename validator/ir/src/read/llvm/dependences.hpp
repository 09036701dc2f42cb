#pragma once

#include "read/llvm/translator.hpp"

namespace strideguard::ir {

/// The summary's accesses that each Touch has become.
using AccessesOf = llvm::DenseMap<const Touch*, llvm::SmallVector<std::size_t, 1>>;

/// For Summary::dependences.
std::optional<std::vector<Dependence>> find_dependences(const llvm::Function& kernel,
                                                        const Memory& memory,
                                                        const Translator& translator,
                                                        const AccessesOf& accesses);

}  // namespace strideguard::ir
