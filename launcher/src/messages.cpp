#include "messages.hpp"

#include <algorithm>

#include <strideguard/detail/interpreter.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard::detail {

void explain_obstacle(const Obstacle& obstacle, const Wording& wording,
                      std::vector<Finding>& findings) {
  auto blocked = std::ranges::find_if(findings, [&](const Finding& finding) {
    return finding.repairable && finding.argument == obstacle.position;
  });
  // A tensor that is staged only for another's sake has no finding of its own.
  if (blocked == findings.end()) blocked = std::ranges::find_if(findings, &Finding::repairable);
  if (blocked == findings.end()) blocked = findings.begin();
  if (obstacle.reason.empty()) return;
  blocked->message += concat(" ", wording.copy_policy, " cannot repair it: ", obstacle.reason, ".");
  // The finding may already advise declaring the same argument.
  const std::string_view subject =
      std::string_view(obstacle.advice).substr(0, obstacle.advice.find(" with "));
  const auto has = [&](std::string_view text) {
    return blocked->fix.find(text) != std::string::npos;
  };
  if (!has(obstacle.advice) && !has(concat(subject, " with ")))
    blocked->fix += concat(", or ", obstacle.advice);
}

void offer_copy(const RepairPlan& plan, const Wording& wording, std::vector<Finding>& findings) {
  std::int64_t total = 0;
  for (const Stage& stage : plan.stages) total += stage.bytes_moved();
  for (const Stage& stage : plan.write_backs) total += stage.bytes_moved();
  const std::string offer = concat(", or ", wording.launch, " with ", wording.copy_policy,
                                   plan.stages.empty() && plan.write_backs.empty()
                                       ? " (replaces the strides)"
                                       : concat(" (copies ", bytes_text(total), ")"));
  const auto is_repaired = [&](const Finding& finding) {
    return finding.repairable && std::ranges::none_of(plan.remaining, [&](const Finding& left) {
             return left.argument == finding.argument && left.rule == finding.rule;
           });
  };
  // The tensor to copy may have no finding itself, if another is walked with its stride.
  if (std::ranges::none_of(findings, is_repaired)) findings.front().fix += offer;
  for (Finding& finding : findings) {
    if (is_repaired(finding)) finding.fix += offer;
  }
}

void offer_earlier_copy(const Wording& wording, std::vector<Finding>& findings) {
  const auto of_layout = std::ranges::find_if(findings, [](const Finding& each) {
    return each.rule == Rule::layout || each.rule == Rule::alignment ||
           each.rule == Rule::lazy_flag;
  });
  if (of_layout != findings.end() && !wording.instead_of_repairing.empty())
    of_layout->fix += concat(", or ", wording.instead_of_repairing);
}

std::string kernel_name(const Function& function) {
  return function.name.empty() ? function.backend->name_of(function) : std::string(function.name);
}

std::string headline(const Function& function, const LaunchConfig& config, std::string_view event) {
  const SourceLine where = function.backend->caller(config);
  constexpr std::string_view launch = cpp_wording.launch;
  const std::string said = event.starts_with(launch) ? concat(function.backend->wording().launch,
                                                              event.substr(launch.size()))
                                                     : std::string(event);
  return concat(kernel_name(function), ": ", said, " (", line_text(where.file, where.line), ")");
}

Refusal make_refusal(const Launch& launch, const Decision& decision) {
  const std::string remark = tell_refusal_handler(launch, decision);
  Refusal refusal(concat(headline(launch.function, launch.config, "launch refused"),
                         remark.empty() ? "" : "; ", remark),
                  decision.findings);
  note_in_python(refusal);
  return refusal;
}

std::vector<Decision::Remark> remarks_on(const Call& call, const Decision& decision,
                                         const RepairPlan& plan) {
  std::vector<Decision::Remark> remarks;
  // The copies are made as arguments, for the reason in make_finding.hpp.
  const auto remark = [&](std::string_view event, std::string detail, Finding finding) {
    remarks.push_back({event, std::move(detail), std::move(finding)});
  };
  for (const Stage& stage : plan.stages) {
    const std::string detail = concat(" by copying ", bytes_text(stage.bytes_moved()));
    for (const std::size_t position : stage.positions) {
      const std::size_t before = remarks.size();
      for (const Finding& finding : decision.findings) {
        if (finding.argument == position) remark("launch repaired", detail, finding);
      }
      if (remarks.size() > before) continue;
      const Finding tie{.rule = Rule::layout,
                        .message = "it shares a stride, or its memory, with another tensor."};
      remark("launch repaired", detail, call.about(position, tie));
    }
  }
  for (const Finding& finding : std::span(decision.findings).last(decision.lost_writes)) {
    if (policy_at(call, finding.argument, decision.circumstances.policy) == Policy::copy)
      remark("launch repaired", " by a write-back", finding);
  }
  if (plan.stages.empty() && plan.replaces_strides)
    remark("launch repaired", " by replacing strides", decision.findings.front());
  for (const Finding& finding : plan.remaining) {
    if (policy_at(call, finding.argument, decision.circumstances.policy) == Policy::warn) {
      remark("launched against its contract", "", finding);
    }
  }
  return remarks;
}

void log_remarks(const Launch& launch, const Decision& decision) {
  if (decision.is_logged) return;
  const Function& function = launch.function;
  for (const auto& [event, detail, finding] : decision.remarks) {
    const LogKey key{
        function.address, std::string(function.name), event, finding.argument, finding.rule,
        finding.cause};
    log_once(key, [&] {
      return concat(printable(headline(function, launch.config, concat(event, detail))), "\n",
                    render({&finding, 1}));
    });
  }
  decision.is_logged = true;
}

}  // namespace strideguard::detail
