#include "repair.hpp"

#include <algorithm>

#include <strideguard/detail/derived.hpp>
#include <strideguard/overlap.hpp>

namespace strideguard::detail {
namespace {

class Planner {
 public:
  explicit Planner(const FaultyCall& faulty) : faulty_(faulty), call_(faulty.call) {}

  std::vector<Stage> choose_stages() && {
    for (const Finding& finding : faulty_.findings) {
      // The other repairable finding, a disputed stride, need not be this tensor's fault.
      const bool own_fault = finding.cause || finding.rule == Rule::alignment;
      if (finding.repairable && own_fault) stage(*finding.argument);
    }
    while (settle_shared_strides()) {
    }
    return std::move(stages_);
  }

 private:
  /// Returns whether this added a tensor to the plan.
  bool stage(std::size_t position) {
    const bool staged = std::ranges::any_of(stages_, [&](const Stage& stage) {
      return std::ranges::count(stage.positions, position) > 0;
    });
    if (staged || faulty_.policy_at(position) != Policy::copy) return false;

    join(stage_for(position), position);
    for (std::size_t other = 0; other < call_.size(); ++other) {
      if (call_.in_place(position, other)) stage(other);
    }
    return true;
  }

  void join(Stage& stage, std::size_t position) const {
    const Parameter& parameter = call_.parameters[position];
    stage.positions.push_back(position);
    stage.align = std::max({stage.align, parameter.align, parameter.layout.pitch_align});
    stage.bytes = (stage.copy.byte_range().size() + stage.align - 1) / stage.align * stage.align;
    stage.copy_in = stage.copy_in || !parameter.overwrites;
    stage.write_back = stage.write_back || parameter.is_written();
  }

  /// A view that is passed twice gets one buffer, so that in-place work stays in place.
  Stage& stage_for(std::size_t position) {
    const View& view = *call_.tensor(position);
    void* const aligned_to_anything = reinterpret_cast<void*>(std::uintptr_t{1} << 62);
    const View copy(aligned_to_anything, view.dtype(), view.shape(),
                    staging_strides(view, call_.parameters[position].layout), faulty_.device);
    for (Stage& stage : stages_) {
      if (same_elements(view, *call_.tensor(stage.positions.front())) &&
          same_elements(copy, stage.copy)) {
        return stage;
      }
    }
    return stages_.emplace_back(Stage{{}, copy.named(view.name())});
  }

  /// Where tensors disagree on a stride that they share, stages one whose stride a copy changes.
  bool settle_shared_strides() {
    const std::vector<Argument> arguments = substitute(call_, stages_);
    for (std::size_t position = 0; position < call_.size(); ++position) {
      const Parameter& parameter = call_.parameters[position];
      if (parameter.role != Role::stride) continue;
      if (!derive({call_.parameters, arguments}, position).dissent) continue;
      for (const std::size_t source : parameter.sources) {
        const View* view = call_.tensor(source);
        if (view == nullptr) continue;
        const int axis = require_axis(parameter.axis, *view);
        const Dims copied = staging_strides(*view, call_.parameters[source].layout);
        if (stride_matters(*view, axis) && view->strides()[axis] != copied[axis] && stage(source)) {
          return true;
        }
      }
    }
    return false;
  }

  const FaultyCall& faulty_;
  const Call& call_;
  std::vector<Stage> stages_;
};

}  // namespace

std::vector<Argument> substitute(const Call& call, std::span<const Stage> stages) {
  std::vector<Argument> arguments(call.arguments.begin(), call.arguments.end());
  for (const Stage& stage : stages) {
    for (const std::size_t position : stage.positions) arguments[position] = stage.copy;
  }
  // A stride that was right for the original is replaced. A wrong one stays, to be reported.
  for (std::size_t position = 0; position < call.size(); ++position) {
    if (call.parameters[position].role != Role::stride) continue;
    const Derived before = derive(call, position);
    if (before.has_value() && !before.contradicts(arguments[position])) arguments[position] = {};
  }
  return arguments;
}

RepairPlan plan_repair(const FaultyCall& faulty) {
  RepairPlan plan;
  plan.stages = Planner(faulty).choose_stages();
  if (plan.stages.empty()) {
    plan.remaining.assign(faulty.findings.begin(), faulty.findings.end());
    return plan;
  }
  const std::vector<Argument> arguments = substitute(faulty.call, plan.stages);
  plan.remaining = validate({faulty.call.parameters, arguments}, faulty.device);
  plan.obstacle = find_obstacle(faulty, plan);
  return plan;
}

}  // namespace strideguard::detail
