#pragma once

#include <strideguard/detail/backend.hpp>

// What strideguard::inference gives the launcher. The symbol is weak, so a program that does not
// link that library finds it null, and has neither the judge nor LLVM in it.

namespace strideguard::detail {

/// Decides on a launch by its kernel's code, and executes that. Given `findings`, it only stores
/// the launch's findings there. False if there is no code to go by, and then nothing has been done.
extern "C" [[gnu::weak]] bool strideguard_judge_launch(const Function& function, const Call& call,
                                                       const LaunchConfig& config, Values values,
                                                       Device device,
                                                       std::vector<Finding>* findings);

inline bool has_inference() { return &strideguard_judge_launch != nullptr; }

}  // namespace strideguard::detail
