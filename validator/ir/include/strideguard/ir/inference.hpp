#pragma once

#include <span>
#include <string>

#include <strideguard/contract.hpp>
#include <strideguard/ir/judge.hpp>

// Contracts from summaries, for a kernel that is launched without the judge. For a kernel that
// reads `x[row * pitch + col]`, the contract is "x has a last stride of 1". `names` has one name
// for each parameter.

namespace strideguard::ir {

/// A draft that refuses no launch which the judge calls safe, if that walks its tensors whole. A
/// scalar gets the role of a stride only if `origins`, which has one for each parameter, says so.
Contract infer_contract(const Summary& summary, std::span<const std::string> names,
                        std::span<const Origin> origins);

/// What needs no look at offsets: which tensors are written. Any layout and device passes.
Contract infer_roles(const Summary& summary, std::span<const std::string> names);

}  // namespace strideguard::ir
