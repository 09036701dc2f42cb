#pragma once

#include "read/llvm/memory.hpp"

// Decides whether an integer parameter does nothing but scale or shift addresses. Only such a
// parameter can be a stride, which a repair may replace without changing anything else.
//
// The method is a forward slice, in which each step must be linear in the parameter. For example,
// `x[i * p + 2 * p]` is linear in p. `x[i / p]`, `x[i << p]`, `x[p & 7]` and `x[p * p]` are not,
// and nor is a kernel that also compares or stores p.

namespace strideguard::ir {

/// Whether an integer does nothing but take part in addresses, which are linear in it.
bool reaches_only_addresses(const llvm::Argument& parameter, const Memory& memory);

}  // namespace strideguard::ir
