#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/detail/backend.hpp>
#include <strideguard/launch_config.hpp>
#include <strideguard/validate.hpp>

// Deciding what to copy, or why not to. It reads metadata only.

namespace strideguard::detail {

/// A call that has findings, with all that decides what becomes of it.
struct FaultyCall {
  Call call;
  std::span<const Finding> findings;
  Device device;
  Policy launch_policy;
  std::optional<std::int64_t> max_copy_bytes;
  Allocator& allocator;
  bool capturing;
  Wording wording;

  Policy policy_at(std::optional<std::size_t> position) const {
    return position ? call.parameters[*position].policy.value_or(launch_policy) : launch_policy;
  }
};

/// One staging buffer.
struct Stage {
  void move_to(std::uintptr_t address);

  std::vector<std::size_t> positions{};  ///< Several if the same view was passed more than once.
  View original;                         ///< Expanded, where the copy is.
  View copy;  ///< Until it is allocated, at an address that stands in for the real one.
  std::int64_t align = 1;
  std::int64_t bytes = 0;  ///< To allocate, with the padding of the last row.
  bool copy_in = false;
  bool write_back = false;
};

/// Why the copies that a call needs must not be made.
struct Obstacle {
  std::size_t position;
  std::string reason;  ///< Empty if the call's other findings say it.
  std::string advice;  ///< What to declare instead, if anything would help.
};

struct RepairPlan {
  std::vector<Stage> stages;
  /// As the kernel gets them: copies in place of staged tensors, and stale strides left to be
  /// filled in. They refer to `stages`.
  std::vector<Argument> arguments;
  std::optional<Obstacle> obstacle;
  /// What is still wrong once the copies are made.
  std::vector<Finding> remaining;
};

/// Given `values`, it stores there the strides and sizes that go with the copies.
RepairPlan plan_repair(const FaultyCall& faulty, void* const* values = nullptr);

/// The first reason, if any, why these copies could turn a right launch into a wrong one.
std::optional<Obstacle> find_obstacle(const FaultyCall& faulty, const RepairPlan& plan);

}  // namespace strideguard::detail
