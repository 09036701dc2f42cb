#include <algorithm>
#include <iterator>

#include <strideguard/detail/decide.hpp>
#include <strideguard/overlap.hpp>

#include "decision_cache.hpp"
#include "fast_path.hpp"
#include "harmless.hpp"
#include "lost_writes.hpp"
#include "messages.hpp"
#include "repair.hpp"

// look in the cache -> validate -> judge -> plan the copies -> apply the policy

namespace strideguard::detail {
namespace {

std::vector<Finding> config_errors(const Launch& launch) {
  const LaunchLimits& limits = launch.function.backend->limits(launch.function, launch.device);
  std::vector<Finding> findings;
  if (!is_plainly_valid(launch.config, limits)) check_config(launch.config, limits, findings);
  return findings;
}

Circumstances circumstances_of(Launch& launch) {
  const Backend& backend = *launch.function.backend;
  LaunchConfig& config = launch.config;
  backend.complete(config);
  if (config.allocator == nullptr) config.allocator = &current_allocator();
  return {.policy = config.policy ? *config.policy : default_policy(),
          .max_copy_bytes = config.max_copy_bytes,
          .is_capturing = backend.is_capturing(config.stream),
          .is_capture_safe = config.allocator->is_capture_safe(),
          .may_copy = launch.may_copy};
}

/// Drops the findings that the code shows to be harmless, and adds one for each pointer that is
/// `suspect` or `wrong`. It skips a pointer that is waived, or that already has an error which no
/// copy can repair, or a finding under the same rule.
void add_verdicts(const Code& code, const Launch& launch, Decision& decision) {
  std::vector<Finding>& findings = decision.findings;
  decision.verdicts = code.judge(launch, !findings.empty() || !launch.originals.empty());
  decision.waived = drop_harmless(launch.call, decision.verdicts.uses, findings);
  decision.contract_errors = findings.size();
  for (const PointerVerdict& pointer : decision.verdicts.pointers) {
    const auto says_it = [&](const Finding& other) {
      return other.argument == pointer.finding->argument &&
             (!other.repairable || other.rule == pointer.finding->rule);
    };
    if (pointer.verdict >= Verdict::suspect && !pointer.is_waived &&
        std::ranges::none_of(findings, says_it)) {
      findings.push_back(*pointer.finding);
    }
  }
  const std::vector<Finding> lost = find_lost_writes(launch, decision.verdicts);
  findings.insert(findings.end(), lost.begin(), lost.end());
  decision.lost_writes = lost.size();
}

/// The arguments as the kernel gets them under a plan, with the new strides filled in.
std::vector<Argument> repaired_arguments(const RepairPlan& plan) {
  std::vector<Argument> arguments = plan.arguments;
  for (const Decision::Integer& integer : plan.integers)
    arguments[integer.position] = integer.value;
  return arguments;
}

/// The copies that the policy asks for. The planner knows only contracts, so a launch that has code
/// is planned under the contract that the code yields for it. The code then judges the plan.
RepairPlan plan_copies(Policy policy, const Launch& launch, const Decision& decision) {
  const Backend& backend = *launch.function.backend;
  const auto errors =
      std::span(decision.findings).first(decision.findings.size() - decision.lost_writes);
  FaultyCall faulty{launch.call, errors, launch.device, decision.circumstances, backend.wording()};
  faulty.circumstances.policy = policy;
  faulty.is_whole_call = launch.is_whole_call;
  const auto may_stage = [&](const Finding& finding) {
    return finding.argument && faulty.may_stage(*finding.argument);
  };
  const Code* code = backend.code();
  if (code == nullptr || decision.verdicts.pointers.empty() ||
      std::ranges::none_of(errors, may_stage)) {
    return plan_repair(faulty);
  }
  const Contract contract(kernel_name(launch.function), code->contract_for(launch, errors));
  std::vector<Use> uses = decision.verdicts.uses;
  uses.resize(launch.call.size());
  faulty.call = {contract, launch.call.arguments};
  std::vector<Finding> findings = find_errors(faulty.call, launch.device);
  drop_harmless(faulty.call, uses, findings);
  faulty.findings = findings;
  faulty.uses = uses;
  RepairPlan plan = plan_repair(faulty);
  const std::vector<Decision::Integer> stale = code->stale_strides(launch);
  plan.integers.insert(plan.integers.end(), stale.begin(), stale.end());
  plan.replaces_strides = !stale.empty() && policy == Policy::copy;
  if (!plan.is_repair()) {
    plan.remaining.assign(errors.begin(), errors.end());
    plan.integers = integers_for(launch.call, launch.call.arguments, launch.device);
  } else if (!plan.obstacle && plan.can_fill_in) {
    plan.obstacle = code->obstacle_to(launch, repaired_arguments(plan));
  }
  for (Stage& stage : plan.stages) {
    const View& original = stage.original;
    stage.write_back |= launch.has_hooks && stage.copy_in && !original.is_read_only() &&
                        stage.copy.dtype() == original.dtype() &&
                        self_overlap(original) == Overlap::no;
    stage.only_changes = stage.write_back && stage.copy_in && !original.is_conj() &&
                         !original.is_neg() && stage.copy.dtype() == original.dtype();
  }
  return plan;
}

RepairPlan plan_under(Policy policy, const Launch& launch, const Decision& decision) {
  RepairPlan plan = plan_copies(policy, launch, decision);
  plan_write_backs(launch, decision, policy, plan);
  return plan;
}

bool must_refuse(const Launch& launch, Policy policy, const RepairPlan& plan) {
  const auto stands = [&](const Finding& finding) {
    const Policy nearest = policy_at(launch.call, finding.argument, policy);
    return nearest == Policy::refuse || nearest == Policy::copy;
  };
  // No policy can launch a grid that does not exist, or hand over a stride that it does not have.
  return plan.obstacle || std::ranges::any_of(plan.remaining, stands) ||
         !config_errors(launch).empty() || !plan.can_fill_in;
}

void apply_policy(const Launch& launch, Decision& decision) {
  const Policy policy = decision.circumstances.policy;
  RepairPlan plan = plan_under(policy, launch, decision);
  if (!launch.may_copy && plan.is_repair()) {
    plan.obstacle = {
        launch.call.size(),
        "the code that was about to run needs a copy that was not planned, and it is too "
        "late to change the arguments",
        {}};
  }
  decision.is_refused = must_refuse(launch, policy, plan);
  if (!decision.is_refused) {
    decision.remarks = remarks_on(launch.call, decision, plan);
    decision.is_repaired = plan.is_repair() || !plan.write_backs.empty();
    decision.stages = std::move(plan.stages);
    decision.write_backs = std::move(plan.write_backs);
    decision.integers = std::move(plan.integers);
    return;
  }
  // The advice comes from the very plan that Policy::copy would follow.
  if (policy != Policy::copy) plan = plan_under(Policy::copy, launch, decision);
  const Wording& wording = launch.function.backend->wording();
  if (launch.may_copy && !must_refuse(launch, Policy::copy, plan))
    return offer_copy(plan, wording, decision.findings);
  if (plan.obstacle) explain_obstacle(*plan.obstacle, wording, decision.findings);
  if (!plan.obstacle || !plan.obstacle->stops_any_copy)
    offer_earlier_copy(wording, decision.findings);
}

}  // namespace

std::vector<Finding> launch_errors(const Launch& launch, void* const* values) {
  std::vector<Finding> findings = find_errors(launch.call, launch.device, values);
  if (launch.is_whole_call) adapt_to_whole_call(findings);
  std::ranges::move(config_errors(launch), std::back_inserter(findings));
  return findings;
}

std::vector<Finding> findings_of(const Launch& launch) {
  Decision decision;
  decision.findings = launch_errors(launch, nullptr);
  if (config_errors(launch).empty())
    add_verdicts(*launch.function.backend->code(), launch, decision);
  for (const PointerVerdict& pointer : decision.verdicts.pointers) {
    if (pointer.verdict == Verdict::undecided) decision.findings.push_back(*pointer.finding);
  }
  add_notes(launch.call, decision.findings);
  return std::move(decision.findings);
}

bool takes_fast_path(const Launch& launch, void** values) {
  return takes_fast_path(launch.call, launch.config, {values, values}, launch.device,
                         launch.function.backend->limits(launch.function, launch.device));
}

std::shared_ptr<const Decision> decide(Launch& launch, void* const* values) {
  const Code* code = launch.function.backend->code();
  Key key;
  add_launch(key, launch, code);
  if (!launch.originals.empty()) add_originals(key, launch);
  const bool is_launchable = config_errors(launch).empty();  // The key does not hold the limits.
  auto known = is_launchable ? find_decision(key.bytes()) : nullptr;
  if (known && (known->findings.empty() || known->circumstances == circumstances_of(launch))) {
    return known;
  }

  std::vector<Finding> findings = launch_errors(launch, values);
  if (findings.empty() && code == nullptr) return nullptr;
  const auto decision = std::make_shared<Decision>();
  decision->contract_errors = findings.size();
  decision->findings = std::move(findings);
  if (code != nullptr && is_launchable) add_verdicts(*code, launch, *decision);
  if (decision->findings.empty()) {
    decision->integers = integers_for(launch.call, launch.call.arguments, launch.device);
  } else {
    decision->circumstances = circumstances_of(launch);
    apply_policy(launch, *decision);
  }
  // A refusal's text has addresses in it, and is not worth the room. A write-back has an
  // original's address, which the key does not.
  if (decision->lost_writes == 0 && !decision->is_refused && !decision->verdicts.depends_on_values)
    remember_decision(key.bytes(), decision);
  return decision;
}

}  // namespace strideguard::detail
