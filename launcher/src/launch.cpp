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
  if (!is_valid_grid(config) || !is_valid_block(config)) [[unlikely]]
    report_extents(config, findings);
  return findings;
}

/// Whether the launcher has a value for each stride and size that the caller left out.
bool can_fill_in(const Call& call) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (!parameter.is_derived() || call.arguments[position].kind != Argument::Kind::absent) {
      continue;
    }
    const Derived derived = derive(call, position);
    if (!derived.has_value() || !fits(derived.value, parameter)) return false;
  }
  return true;
}

void store_integer(void* destination, std::int64_t value, const Parameter& parameter) {
  static_assert(std::endian::native == std::endian::little, "an integer is cut to its low bytes");
  switch (info(*parameter.integer_type).size) {  // Fixed sizes become single stores.
    case 8:
      std::memcpy(destination, &value, 8);
      break;
    case 4:
      std::memcpy(destination, &value, 4);
      break;
    case 2:
      std::memcpy(destination, &value, 2);
      break;
    default:
      std::memcpy(destination, &value, 1);
  }
}

[[gnu::noinline]] void fill_in(const Call& call, std::size_t position, void* value) {
  const Derived derived = derive(call, position);
  // A wrong value gets this far only under a policy that launches as given.
  if (derived.has_value() && !derived.contradicts(call.arguments[position])) {
    store_integer(value, derived.value, call.parameters[position]);
  }
}

/// Fills in the strides and sizes, and launches.
inline void run(const Function& function, const Call& call, const LaunchConfig& config,
                void** values) {
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (!parameter.is_derived()) continue;
    const std::int64_t* plain = plainly_derived(call, parameter);
    if (plain != nullptr && call.arguments[position].kind == Argument::Kind::absent) {
      store_integer(values[position], *plain, parameter);
    } else {
      fill_in(call, position, values[position]);
    }
  }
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

[[gnu::noinline]] void launch_faulty(const Function& function, const Call& call,
                                     const LaunchConfig& config, void** values,
                                     std::span<const Finding> findings, Device device) {
  const FaultyCall faulty{call, findings, device, config.policy ? *config.policy : default_policy(),
                          config.max_copy_bytes};
  RepairPlan plan = plan_repair(faulty);
  if (must_refuse(faulty, plan)) throw make_refusal(function, config, faulty);
  if (config.grid.empty()) return;
  log_plan(function, config, faulty, plan);
  if (plan.stages.empty()) return run(function, call, config, values);

  const Staging staging(kernel_name(function), call, std::move(plan.stages), device, config.stream);
  for (const Stage& stage : staging.stages()) {
    const void* copy = stage.copy.data();
    for (const std::size_t position : stage.positions) {
      std::memcpy(values[position], static_cast<const void*>(&copy), sizeof(copy));
    }
  }
  const std::vector<Argument> arguments = substitute(call, staging.stages());
  run(function, {call.parameters, arguments}, config, values);
  staging.write_back();
}

}  // namespace

void launch(const Function& function, const Call& call, const LaunchConfig& config, void** values) {
  const Device device = function.backend->device();
  const std::vector<Finding> findings = all_findings(call, config, device);
  if (!findings.empty()) [[unlikely]] {
    launch_faulty(function, call, config, values, findings, device);
  } else if (!config.grid.empty()) {
    run(function, call, config, values);
  }
}

std::vector<Finding> check(const Function& function, const Call& call, const LaunchConfig& config) {
  return all_findings(call, config, function.backend->device());
}

}  // namespace strideguard::detail
