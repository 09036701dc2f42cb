#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <strideguard/contract.hpp>
#include <strideguard/ir/judge.hpp>

// Contracts from summaries. `names` has one for each parameter.

namespace strideguard::ir {

/// A draft for a person to check: without a launch, which axis a stride is for is a guess.
Contract infer_contract(const Summary& summary, std::span<const std::string> names);

/// What needs no look at offsets: which tensors are written. Any layout and device passes.
Contract infer_roles(const Summary& summary, std::span<const std::string> names);

struct Repair {
  /// Under these the launcher makes the copies, and replaces their strides.
  std::vector<Parameter> parameters;
  /// The copies are walked from end to end, so that no other integer can be a stale stride.
  bool clears_constants = false;
  /// Why no copy may be made, if none may.
  std::string obstacle;
};

/// Plans copies of the tensors that are `wrong` or `suspect` and not waived, and judges the launch
/// again as it would then be.
Repair plan_repair(const Summary& summary, const Launch& launch, std::span<const std::string> names,
                   std::span<const std::string> waived = {});

}  // namespace strideguard::ir
