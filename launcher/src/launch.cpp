#include <algorithm>
#include <cstring>

#include <strideguard/detail/backend.hpp>
#include <strideguard/detail/derived.hpp>

#include "config_rule.hpp"
#include "fast_path.hpp"
#include "messages.hpp"
#include "repair.hpp"
#include "staging.hpp"

// views -> validate -> plan repairs -> stage -> launch -> write back

namespace strideguard::detail {
namespace {

std::vector<Finding> all_errors(const Function& function, const Call& call,
                                const LaunchConfig& config, Device device, void* const* values) {
  std::vector<Finding> findings = find_errors(call, device, values);
  const LaunchLimits& limits = function.backend->limits(function, device);
  if (!is_plainly_valid(config, limits)) check_config(config, limits, findings);
  return findings;
}

/// Whether the launcher has a value for each stride and size that the caller left out.
bool can_fill_in(const Call& call) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (parameter.is_derived() && call.arguments[position].kind == Argument::Kind::absent &&
        !derive(call, position).fits(parameter)) {
      return false;
    }
  }
  return true;
}

bool must_refuse(const FaultyCall& faulty, const RepairPlan& plan) {
  const auto stands = [&](const Finding& finding) {
    const Policy policy = faulty.policy_at(finding.argument);
    return policy == Policy::refuse || policy == Policy::copy;
  };
  // No policy can launch a grid that does not exist, or hand over a stride that it does not have.
  return plan.obstacle || std::ranges::any_of(plan.remaining, stands) ||
         std::ranges::count(faulty.findings, Rule::launch_config, &Finding::rule) > 0 ||
         !can_fill_in(faulty.call.with(plan.arguments));
}

void launch_repaired(const Function& function, LaunchConfig config, Values values,
                     const FaultyCall& faulty, RepairPlan& plan) {
  const Staging staging(function, config, faulty, plan.stages);
  for (const Stage& stage : plan.stages) {
    const void* copy = stage.copy.data();
    for (const std::size_t position : stage.positions) {
      std::memcpy(values.by_argument[position], static_cast<const void*>(&copy), sizeof(copy));
      function.backend->replace(position, stage.copy);
    }
  }
  config.programmatic = false;  // It would let the kernel start before its copies are done.
  function.backend->run(function, faulty.device, config, values.by_parameter);
  staging.write_back();
}

[[gnu::cold, gnu::noinline]] void launch_faulty(const Function& function, const Call& call,
                                                const LaunchConfig& config, Values values,
                                                std::span<const Finding> findings, Device device) {
  const FaultyCall faulty{
      .call = call,
      .findings = findings,
      .device = device,
      .launch_policy = config.policy ? *config.policy : default_policy(),
      .max_copy_bytes = config.max_copy_bytes,
      .allocator = config.allocator != nullptr ? *config.allocator : current_allocator(),
      .capturing = function.backend->is_capturing(config.stream),
      .wording = function.backend->wording()};
  RepairPlan plan = plan_repair(faulty, values.by_argument);
  if (must_refuse(faulty, plan)) throw make_refusal(function, config, faulty);
  if (config.grid.empty()) return;
  log_plan(function, config, faulty, plan);
  if (plan.stages.empty())
    return function.backend->run(function, device, config, values.by_parameter);
  launch_repaired(function, config, values, faulty, plan);
}

}  // namespace

[[gnu::noinline]] void launch_slow_path(const Function& function, const Call& call,
                                        const LaunchConfig& config, Values values, Device device) {
  const std::vector<Finding> findings =
      all_errors(function, call, config, device, values.by_argument);
  if (!findings.empty()) {
    launch_faulty(function, call, config, values, findings, device);
  } else if (!config.grid.empty()) {
    function.backend->run(function, device, config, values.by_parameter);
  }
}

void Backend::launch(const Function& function, const Call& call, const LaunchConfig& config,
                     Values values) const {
  const Device where = device();
  if (takes_fast_path(call, config, values, where, limits(function, where))) [[likely]] {
    return run(function, where, config, values.by_parameter);
  }
  launch_slow_path(function, call, config, values, where);
}

bool is_valid(const Function& function, const Call& call, const LaunchConfig& config,
              void* const* values) {
  return all_errors(function, call, config, function.backend->device(), values).empty();
}

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config) {
  std::vector<Finding> findings =
      all_errors(function, call, config, function.backend->device(), nullptr);
  add_notes(call, findings);
  return findings;
}

}  // namespace strideguard::detail
