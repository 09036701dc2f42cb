#pragma once

#include <span>
#include <string>

#include <strideguard/contract.hpp>
#include <strideguard/ir/judge.hpp>

// Contracts from summaries, for a kernel that is launched without the judge. For a kernel that
// reads `x[row * pitch + col]`, the contract is "x has dense rows, and pitch is the distance
// between them". `names` has one name for each parameter.

namespace strideguard::ir {

/// A draft for a person to check: without a launch, which axis a stride is for is a guess.
Contract infer_contract(const Summary& summary, std::span<const std::string> names);

/// What needs no look at offsets: which tensors are written. Any layout and device passes.
Contract infer_roles(const Summary& summary, std::span<const std::string> names);

}  // namespace strideguard::ir
