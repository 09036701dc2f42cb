#include "messages.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "log_once.hpp"

namespace strideguard::detail {
namespace {

std::int64_t bytes_moved(const Stage& stage) {
  return (stage.copy_in ? stage.copy.bytes() : 0) + (stage.write_back ? stage.original.bytes() : 0);
}

void explain_obstacle(const Obstacle& obstacle, const Wording& wording,
                      std::vector<Finding>& findings) {
  auto blocked = std::ranges::find_if(findings, [&](const Finding& finding) {
    return finding.repairable && finding.argument == obstacle.position;
  });
  // A tensor that is staged only for another's sake has no finding of its own.
  if (blocked == findings.end()) blocked = std::ranges::find_if(findings, &Finding::repairable);
  if (blocked == findings.end() || obstacle.reason.empty()) return;
  blocked->message += concat(" ", wording.copy_policy, " cannot repair it: ", obstacle.reason, ".");
  if (!obstacle.advice.empty()) blocked->fix += concat(", or ", obstacle.advice);
}

void offer_copy(const RepairPlan& plan, const Wording& wording, std::vector<Finding>& findings) {
  std::int64_t total = 0;
  for (const Stage& stage : plan.stages) total += bytes_moved(stage);
  for (Finding& finding : findings) {
    const bool stays = std::ranges::any_of(plan.remaining, [&](const Finding& remaining) {
      return remaining.argument == finding.argument && remaining.rule == finding.rule;
    });
    if (!finding.repairable || stays) continue;
    finding.fix +=
        concat(", or launch with ", wording.copy_policy, " (copies ", bytes_text(total), ")");
  }
}

void log_finding(const Function& function, const LaunchConfig& config, std::string_view event,
                 std::string_view detail, const Finding& finding) {
  const LogKey key{
      function.address, std::string(function.name), event, finding.argument, finding.rule,
      finding.cause};
  log_once(key, [&] {
    return concat(printable(headline(function, config, concat(event, detail))), "\n",
                  render({&finding, 1}));
  });
}

void log_stage(const Function& function, const LaunchConfig& config, const FaultyCall& faulty,
               const Stage& stage) {
  const std::string detail = concat(" by copying ", bytes_text(bytes_moved(stage)));
  for (const std::size_t position : stage.positions) {
    bool explained = false;
    for (const Finding& finding : faulty.findings) {
      if (finding.argument != position) continue;
      log_finding(function, config, "launch repaired", detail, finding);
      explained = true;
    }
    if (explained) continue;
    log_finding(
        function, config, "launch repaired", detail,
        faulty.call.about(position,
                          {.rule = Rule::layout,
                           .message = "it shares a stride, or its memory, with another tensor."}));
  }
}

}  // namespace

std::string kernel_name(const Function& function) {
  return function.name.empty() ? function.backend->name_of(function) : std::string(function.name);
}

std::string headline(const Function& function, const LaunchConfig& config, std::string_view event) {
  return concat(kernel_name(function), ": ", event, " (",
                line_text(config.where.file, config.where.line), ")");
}

Refusal make_refusal(const Function& function, const LaunchConfig& config,
                     const FaultyCall& faulty) {
  FaultyCall copying = faulty;
  copying.launch_policy = Policy::copy;
  const RepairPlan plan = plan_repair(copying);

  std::vector<Finding> findings(faulty.findings.begin(), faulty.findings.end());
  if (plan.obstacle) {
    explain_obstacle(*plan.obstacle, faulty.wording, findings);
  } else if (faulty.launch_policy != Policy::copy) {
    offer_copy(plan, faulty.wording, findings);
  }
  const std::string remark = tell_refusal_handler(function, config.stream, faulty, findings);
  return {concat(headline(function, config, "launch refused"), remark.empty() ? "" : "; ", remark),
          std::move(findings)};
}

void log_plan(const Function& function, const LaunchConfig& config, const FaultyCall& faulty,
              const RepairPlan& plan) {
  for (const Stage& stage : plan.stages) log_stage(function, config, faulty, stage);
  for (const Finding& finding : plan.remaining) {
    if (faulty.policy_at(finding.argument) != Policy::warn) continue;
    log_finding(function, config, "launched against its contract", "", finding);
  }
}

}  // namespace strideguard::detail
