#pragma once

#include <span>
#include <vector>

#include <strideguard/detail/decide.hpp>

// A contract knows only which tensors a kernel may write, so it objects to any overlap with one.
// The kernel's code can show that an overlap is harmless in this launch. For example, `ws` and
// `ws[8:]` overlap, but not in a kernel that stores 8 elements of each.

namespace strideguard::detail {

/// Removes the findings on waived arguments, and those on overlap that no access can bring about.
/// `uses` is empty, or has an entry for each argument. It returns those that only a waiver has
/// removed, each under the name of the tensor that is waived.
std::vector<Finding> drop_harmless(const Call& call, std::span<const Use> uses,
                                   std::vector<Finding>& findings);

/// A whole call may have tensors that alias, and its copies resolve lazy bits.
void adapt_to_whole_call(std::vector<Finding>& findings);

}  // namespace strideguard::detail
