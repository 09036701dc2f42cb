#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/detail/decide.hpp>

// The planner: what to copy so that a call meets its contract, or why not to. It reads metadata
// only.

namespace strideguard::detail {

/// The policy of the argument at a position, or else that of the launch.
inline Policy policy_at(const Call& call, std::optional<std::size_t> position, Policy of_launch) {
  return position ? call.parameters[*position].policy.value_or(of_launch) : of_launch;
}

/// A call that has findings, with all that decides what becomes of it.
struct FaultyCall {
  Call call;
  std::span<const Finding> findings;
  Device device;
  Circumstances circumstances;
  Wording wording;
  /// Empty unless the launch has code, which then has the last word on the plan.
  std::span<const Use> uses{};
  bool is_whole_call = false;

  bool may_stage(std::size_t position) const {
    return policy_at(call, position, circumstances.policy) == Policy::copy;
  }
};

struct RepairPlan {
  std::vector<Stage> stages{};
  std::vector<Stage> write_backs{};  ///< As in Decision. They change no argument.
  /// As the kernel gets them: copies in place of staged tensors, and stale strides left to be
  /// filled in. They refer to `stages`.
  std::vector<Argument> arguments{};
  std::vector<Decision::Integer> integers{};
  bool replaces_strides = false;  ///< Some of those were stale before any copy was made.
  bool can_fill_in = true;        ///< There is a value for each stride and size that is left out.
  std::optional<Obstacle> obstacle{};
  /// What is still wrong once the copies are made.
  std::vector<Finding> remaining{};

  bool is_repair() const { return !stages.empty() || replaces_strides; }
};

RepairPlan plan_repair(const FaultyCall& faulty);

/// The strides and sizes that the kernel gets with `arguments` in place of those of the call.
std::vector<Decision::Integer> integers_for(const Call& call, std::span<const Argument> arguments,
                                            Device device);

/// The first reason, if any, why these copies could turn a right launch into a wrong one.
std::optional<Obstacle> find_obstacle(const FaultyCall& faulty, const RepairPlan& plan);

}  // namespace strideguard::detail
