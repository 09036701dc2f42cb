#pragma once

#include <string>

#include <strideguard/detail/backend.hpp>

#include "repair.hpp"

// What the launcher tells its user.

namespace strideguard::detail {

std::string kernel_name(const Function& function);

/// "add: launch refused (train.cu:88)"
std::string headline(const Function& function, const LaunchConfig& config, std::string_view event);

/// The call's findings, each saying whether Policy::copy would repair it, or why it would not.
Refusal make_refusal(const Function& function, const LaunchConfig& config,
                     const FaultyCall& faulty);

/// What the application's handler, if there is one, has to add to a refusal.
std::string tell_refusal_handler(const Function& function, Stream stream, const FaultyCall& faulty,
                                 std::span<const Finding> findings);

/// Logs the plan's copies, and the findings that it leaves under Policy::warn.
void log_plan(const Function& function, const LaunchConfig& config, const FaultyCall& faulty,
              const RepairPlan& plan);

}  // namespace strideguard::detail
