#pragma once

#include <functional>
#include <string>
#include <tuple>

#include "repair.hpp"

// What the launcher tells its user.

namespace strideguard::detail {

std::string kernel_name(const Function& function);

/// "add: launch refused (train.cu:88)"
std::string headline(const Function& function, const LaunchConfig& config, std::string_view event);

/// Adds to the findings why Policy::copy cannot repair them.
void explain_obstacle(const Obstacle& obstacle, const Wording& wording,
                      std::vector<Finding>& findings);
/// Adds to the findings that Policy::copy would repair them, and what that would copy.
void offer_copy(const RepairPlan& plan, const Wording& wording, std::vector<Finding>& findings);
/// Adds how to have copies made before the launch, if some finding is about a layout.
void offer_earlier_copy(const Wording& wording, std::vector<Finding>& findings);

Refusal make_refusal(const Launch& launch, const Decision& decision);

/// What the application's handler, if there is one, has to add to a refusal.
std::string tell_refusal_handler(const Launch& launch, const Decision& decision);

/// What is to be logged: the plan's copies, and the findings that it leaves under Policy::warn.
std::vector<Decision::Remark> remarks_on(const Call& call, const Decision& decision,
                                         const RepairPlan& plan);
/// Logs each remark once for its kernel, argument and cause.
void log_remarks(const Launch& launch, const Decision& decision);

/// Kernel address and name, event (a literal), argument, rule and cause. Shapes are left out, so
/// that there is a bounded number of keys.
using LogKey = std::tuple<const void*, std::string, std::string_view, std::optional<std::size_t>,
                          Rule, std::optional<LayoutCause>>;

/// Logs message() the first time that it is given this key.
void log_once(const LogKey& key, const std::function<std::string()>& message);

}  // namespace strideguard::detail
