#pragma once

#include <span>
#include <string>
#include <vector>

#include <strideguard/contract.hpp>
#include <strideguard/ir/judge.hpp>

// Contracts from summaries. The launcher and the validator know only contracts, so these functions
// say in those terms what a kernel's code needs. For a kernel that reads `x[row * pitch + col]`
// with a transposed x, that is "x is contiguous, and pitch is the stride of its axis 0".
// `names` has one name for each parameter.

namespace strideguard::ir {

/// A draft for a person to check: without a launch, which axis a stride is for is a guess.
Contract infer_contract(const Summary& summary, std::span<const std::string> names);

/// What needs no look at offsets: which tensors are written. Any layout and device passes.
Contract infer_roles(const Summary& summary, std::span<const std::string> names);

/// What the kernel needs of the arguments of one launch.
struct LaunchContract {
  std::vector<Parameter> parameters;
  /// The kernel would walk those contiguous tensors from end to end, so no integer that was
  /// compiled in can be one of their strides.
  bool clears_constants = false;
  /// Why no contract can mend this launch, if none can.
  std::string obstacle;
};

/// A contract that asks for the tensors that are `wrong` or `suspect`, and not waived, to be
/// contiguous, and that declares their strides. The launcher plans the copies that meet it.
LaunchContract launch_contract(const Summary& summary, const Launch& launch,
                               std::span<const std::string> names,
                               std::span<const std::string> waived = {});

}  // namespace strideguard::ir
