#pragma once

#include <strideguard/detail/key.hpp>

#include "repair.hpp"

// A *lost write* is a store to a copy that the launching function has made of its caller's tensor:
//   def scale_(x):
//       x = x.contiguous()
//       kernel[grid](x)
// A contiguous x is scaled, and any other is left as it was. The launch's source finds such copies,
// and names the caller's tensors in Launch::originals.

namespace strideguard::detail {

/// Adds to a launch's key what its originals change in its verdicts.
void add_originals(Key& key, const Launch& launch);

/// Makes each pointer `suspect` through which the launch has a lost write, or `undecided` if that
/// may not be wanted. The verdicts must have their uses. Returns the errors that are not waived.
std::vector<Finding> find_lost_writes(const Launch& launch, Verdicts& verdicts);

/// Adds to a plan what the policy makes of those findings: a write-back, an obstacle or neither.
void plan_write_backs(const Launch& launch, const Decision& decision, Policy policy,
                      RepairPlan& plan);

}  // namespace strideguard::detail
