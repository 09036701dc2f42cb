#include <algorithm>
#include <bit>
#include <cstring>

#include <strideguard/detail/backend.hpp>
#include <strideguard/detail/derived.hpp>

#include "config_rule.hpp"
#include "messages.hpp"
#include "repair.hpp"
#include "staging.hpp"

// views -> validate -> plan repairs -> stage -> launch -> write back

namespace strideguard::detail {
namespace {

std::vector<Finding> all_findings(const Call& call, const LaunchConfig& config, Device device) {
  std::vector<Finding> findings = validate(call, device);
  check_extents(config, findings);
  return findings;
}

/// Whether the launcher has a value for each stride and size that the caller left out.
bool can_fill_in(const Call& call) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (!parameter.is_derived() || call.arguments[position].kind != Argument::Kind::absent)
      continue;
    const Derived derived = derive(call, position);
    if (!derived.has_value() || !fits(derived.value, parameter)) return false;
  }
  return true;
}

/// Stores each tensor's pointer, and each stride and size, where the kernel reads it.
void fill_in(const Call call, void** values) {
  static_assert(std::endian::native == std::endian::little, "an integer is cut to its low bytes");
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (const View* view = call.tensor(position)) {
      const void* data = view->data();
      std::memcpy(values[position], static_cast<const void*>(&data), sizeof(data));
    } else if (parameter.is_derived()) {
      const Derived derived = derive(call, position);
      // A wrong value gets this far only under a policy that launches as given.
      if (!derived.has_value() || derived.contradicts(call.arguments[position])) continue;
      std::memcpy(values[position], &derived.value, info(*parameter.integer_type).size);
    }
  }
}

void run(const Function& function, const Call& call, const LaunchConfig& config, void** values) {
  fill_in(call, values);
  function.backend->run(function, config, values);
}

bool must_refuse(const FaultyCall& faulty, const RepairPlan& plan) {
  const auto stands = [&](const Finding& finding) {
    const Policy policy = faulty.policy_at(finding.argument);
    return policy == Policy::refuse || policy == Policy::copy;
  };
  // No policy can launch a grid that does not exist, or hand over a stride that it does not have.
  const std::vector<Argument> arguments = substitute(faulty.call, plan.stages);
  return plan.obstacle || std::ranges::any_of(plan.remaining, stands) ||
         std::ranges::count(faulty.findings, Rule::launch_config, &Finding::rule) > 0 ||
         !can_fill_in({faulty.call.parameters, arguments});
}

[[gnu::noinline]] void launch_faulty(const Function& function, const FaultyCall& faulty,
                                     const LaunchConfig& config, void** values) {
  RepairPlan plan = plan_repair(faulty);
  if (must_refuse(faulty, plan)) throw make_refusal(function, config, faulty);
  if (config.grid.empty()) return;
  log_plan(function, config, faulty, plan);
  if (plan.stages.empty()) return run(function, faulty.call, config, values);

  const Staging staging(kernel_name(function), faulty.call, std::move(plan.stages), faulty.device,
                        config.stream);
  const std::vector<Argument> arguments = substitute(faulty.call, staging.stages());
  run(function, {faulty.call.parameters, arguments}, config, values);
  staging.write_back();
}

}  // namespace

void launch(const Function& function, const Call& call, const LaunchConfig& config, void** values) {
  const Policy policy = config.policy ? *config.policy : default_policy();
  const Device device = function.backend->device();
  const std::vector<Finding> findings = all_findings(call, config, device);
  if (!findings.empty()) [[unlikely]] {
    launch_faulty(function, {call, findings, device, policy, config.max_copy_bytes}, config,
                  values);
  } else if (!config.grid.empty()) {
    run(function, call, config, values);
  }
}

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config) {
  return all_findings(call, config, function.backend->device());
}

}  // namespace strideguard::detail
