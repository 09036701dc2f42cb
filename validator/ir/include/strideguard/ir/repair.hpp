#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/ir/judge.hpp>

// What a kernel's code says about a repair. The launcher plans the copies. The judge tells it which
// tensors have to be copied together, and whether the plan is proved to give what contiguous
// tensors would have given.
//
// For example, a kernel reads `x[row * pitch + col]`, x is transposed, and pitch is x.stride(0). A
// contiguous copy with its own pitch repairs that. If the launch also passes `x.stride(0) + 1`,
// that would go stale, and there is no repair.

namespace strideguard::ir {

/// The tensors to copy for the sake of the `faulty` ones, which has an entry for each argument.
/// Tensors that are walked by one stride are copied together.
std::vector<bool> tensors_to_copy(const Summary& summary, const Launch& launch,
                                  std::vector<bool> faulty);

/// Why a repair could give another result than contiguous tensors would.
struct RepairObstacle {
  std::size_t argument = 0;  ///< The tensor that cannot be copied.
  std::string reason;
  std::string advice{};  ///< What to declare, if anything would help.
};

/// The first obstacle to making a launch with the `repaired` arguments in place of its own. A
/// tensor is a copy if its view is another object than that of the launch.
std::optional<RepairObstacle> find_repair_obstacle(const Summary& summary, const Launch& launch,
                                                   std::span<const Argument> repaired);

}  // namespace strideguard::ir
