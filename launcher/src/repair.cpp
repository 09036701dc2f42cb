#include "repair.hpp"

#include <algorithm>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

#include "harmless.hpp"

namespace strideguard::detail {
namespace {

/// The arguments as the kernel gets them. They refer to `stages`.
std::vector<Argument> substitute(const Call& call, std::span<const Stage> stages) {
  std::vector<Argument> arguments(call.arguments.begin(), call.arguments.end());
  for (const Stage& stage : stages) {
    for (const std::size_t position : stage.positions) arguments[position] = stage.copy;
  }
  // A stride that was right for the original is replaced. A wrong one stays, to be reported.
  for (std::size_t position = 0; position < call.size(); ++position) {
    if (call.parameters[position].role != Role::stride) continue;
    if (arguments[position].kind == Argument::Kind::absent) continue;
    const Derived before = derive(call, position);
    if (before.has_value() && !before.contradicts(arguments[position])) arguments[position] = {};
  }
  return arguments;
}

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

class Planner {
 public:
  explicit Planner(const FaultyCall& faulty)
      : faulty_(faulty), call_(faulty.call), staged_(call_.size()) {}

  std::vector<Stage> choose_stages() && {
    for (const Finding& finding : faulty_.findings) {
      // A disputed stride, the one layout finding without a cause, need not be this tensor's fault.
      if (finding.repairable && (finding.cause || finding.rule != Rule::layout)) {
        stage(*finding.argument);
      }
    }
    while (settle_shared_strides()) {
    }
    // Where no program has memory, and apart from each other.
    std::uintptr_t address = std::uintptr_t{1} << 63;
    for (Stage& stage : stages_) {
      const auto mask = static_cast<std::uintptr_t>(stage.align - 1);
      stage.bytes = (stage.copy.byte_range().size() + stage.align - 1) / stage.align * stage.align;
      address = (address + mask) & ~mask;
      stage.move_to(address);
      address += static_cast<std::uintptr_t>(stage.bytes);
    }
    return std::move(stages_);
  }

 private:
  /// Stages a tensor and all that work in place with it. Returns whether this added to the plan.
  bool stage(std::size_t position) {
    if (staged_[position] || !faulty_.may_stage(position)) return false;
    std::vector<std::size_t> group{position};
    staged_[position] = true;
    for (std::size_t i = 0; i < group.size(); ++i) {
      for (std::size_t other = 0; other < call_.size(); ++other) {
        if (staged_[other] || !faulty_.may_stage(other)) continue;
        if (!call_.in_place(group[i], other)) continue;
        group.push_back(other);
        staged_[other] = true;
      }
    }
    if (group.size() > 1) {
      stage_together(group);
    } else if (Stage own = draft(position); !share_an_inputs_copy(own)) {
      stages_.push_back(std::move(own));
    }
    return true;
  }

  /// One buffer keeps in-place work in place, if some member's layout suits them all.
  void stage_together(const std::vector<std::size_t>& group) {
    const auto suits_all = [&](const Stage& stage) {
      return std::ranges::all_of(group, [&](std::size_t member) {
        const Arrangement layout = call_.layout(member);
        return !find_layout_fault(stage.copy, layout) && !find_misaligned_pitch(stage.copy, layout);
      });
    };
    Stage chosen = draft(group.front());
    for (std::size_t i = 1; i < group.size() && !suits_all(chosen); ++i) chosen = draft(group[i]);
    for (const std::size_t member : group) {
      if (member != chosen.positions.front()) join(chosen, member);
    }
    stages_.push_back(std::move(chosen));
  }

  /// An input that is passed twice is copied once.
  bool share_an_inputs_copy(const Stage& own) {
    const auto twin = std::ranges::find_if(stages_, [&](const Stage& stage) {
      return !stage.write_back && !own.write_back && same_elements(stage.original, own.original) &&
             same_elements(stage.copy, own.copy);
    });
    if (twin != stages_.end()) join(*twin, own.positions.front());
    return twin != stages_.end();
  }

  /// A stage for this tensor alone.
  Stage draft(std::size_t position) const {
    const View original = expanded(position);
    const DtypeSet accepted = accepted_dtypes(call_, position);
    const bool converts =
        call_.parameters[position].convert && !accepted.contains(original.dtype());
    const Dtype dtype = converts
                            ? best_conversion(original.dtype(), accepted).value_or(original.dtype())
                            : original.dtype();
    void* const nowhere = nullptr;
    const View shaped(nowhere, dtype, original.shape(), original.strides(), faulty_.device);
    Stage stage{
        .original = original,
        .copy = shaped.as_strided(shaped.shape(), staging_strides(shaped, call_.layout(position)))};
    join(stage, position);
    return stage;
  }

  /// The tensor with its broadcast axes at full size, but for those that have a stride to
  /// themselves.
  View expanded(std::size_t position) const {
    const View& view = *call_.tensor(position);
    if (!call_.parameters[position].broadcast) return view;
    Dims shape = broadcast_shape(call_, position);
    for (int axis = 0; axis < view.rank(); ++axis) {
      bool keeps = takes_zero_stride(call_, position, axis);
      for (std::size_t stride = 0; stride < call_.size() && keeps; ++stride) {
        keeps = call_.parameters[stride].sources.size() < 2 ||
                !tells_stride(call_, stride, position, axis);
      }
      if (keeps) shape[axis] = view.shape()[axis];
    }
    return view.expanded(shape);
  }

  void join(Stage& stage, std::size_t position) const {
    const Parameter& parameter = call_.parameters[position];
    stage.positions.push_back(position);
    stage.align = std::max(
        {stage.align, stage.copy.element_size(), parameter.align, parameter.layout.pitch_align});
    stage.copy_in = stage.copy_in || !parameter.overwrites;
    stage.write_back = stage.write_back || parameter.is_written();
  }

  /// Where tensors disagree on a stride that they share, stages those whose stride a copy changes;
  /// failing that, pads the copies to the widest. Returns whether this changed the plan.
  bool settle_shared_strides() {
    const auto is_shared_stride = [](const Parameter& parameter) {
      return parameter.role == Role::stride && parameter.sources.size() > 1;
    };
    if (std::ranges::none_of(call_.parameters, is_shared_stride)) return false;
    for (Stage& stage : stages_) stage.move_to(Allocator::alignment);  // Null would mean absent.
    const std::vector<Argument> arguments = substitute(call_, stages_);
    const Call repaired = call_.with(arguments);
    for (std::size_t position = 0; position < call_.size(); ++position) {
      const Parameter& parameter = call_.parameters[position];
      if (!is_shared_stride(parameter) || !derive(repaired, position).dissent) continue;
      if (stage_dissenters(parameter) || pad_to_widest(repaired, parameter)) return true;
    }
    return false;
  }

  bool stage_dissenters(const Parameter& stride) {
    bool any = false;
    for (const std::size_t source : stride.sources) {
      if (call_.tensor(source) == nullptr || staged_[source]) continue;
      const Stage own = draft(source);
      const std::optional<std::int64_t> before = needed_stride(own.original, source, stride);
      any = (before && before != needed_stride(own.copy, source, stride) && stage(source)) || any;
    }
    return any;
  }

  bool pad_to_widest(const Call& repaired, const Parameter& stride) {
    std::int64_t widest = 0;
    for (const std::size_t source : stride.sources) {
      const View* view = repaired.tensor(source);
      if (view == nullptr) continue;
      widest = std::max(widest, needed_stride(*view, source, stride).value_or(0));
    }
    const std::int64_t multiple = pitch_multiple(repaired, stride);
    widest = (widest + multiple - 1) / multiple * multiple;
    // Padding for one stride can upset another, so a plan that will not settle is cut short.
    if (++paddings_ > call_.size()) return false;
    bool any = false;
    for (const std::size_t source : stride.sources) {
      if (!staged_[source]) continue;
      Stage& stage = *std::ranges::find(stages_, repaired.arguments[source].view,
                                        [](const Stage& each) { return &each.copy; });
      Dims strides = stage.copy.strides();
      strides[require_axis(stride.axis, stage.copy)] = widest;
      strides = staging_strides(stage.copy, call_.layout(source), strides);
      any = any || strides != stage.copy.strides();
      stage.copy = stage.copy.as_strided(stage.copy.shape(), strides);
    }
    return any;
  }

  /// Nothing if no address of this view depends on it.
  std::optional<std::int64_t> needed_stride(const View& view, std::size_t position,
                                            const Parameter& stride) const {
    const int axis = require_axis(stride.axis, view);
    const Arrangement layout = call_.layout(position);
    if (!stride_matters(view, axis) && !stands_for_outer_rows(view, layout, axis))
      return std::nullopt;
    return stride_for_kernel(view, layout, axis);
  }

  const FaultyCall& faulty_;
  const Call& call_;
  std::vector<bool> staged_;
  std::vector<Stage> stages_;
  std::size_t paddings_ = 0;
};

}  // namespace

void Stage::move_to(std::uintptr_t address) {
  copy = View(reinterpret_cast<void*>(address), copy.dtype(), copy.shape(), copy.strides(),
              copy.device())
             .named(original.name());
}

std::vector<Decision::Integer> integers_for(const Call& call, std::span<const Argument> arguments,
                                            Device device) {
  std::vector<Decision::Integer> integers;
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    if (!parameter.is_derived()) continue;
    integers.push_back(
        {position, call.arguments[position].integer, info(*parameter.value_type).size});
  }
  std::vector<void*> values(call.size());
  for (Decision::Integer& integer : integers) values[integer.position] = &integer.value;
  if (!integers.empty()) find_errors(call.with(arguments), device, values.data());
  return integers;
}

RepairPlan plan_repair(const FaultyCall& faulty) {
  RepairPlan plan;
  try {
    plan.stages = Planner(faulty).choose_stages();
  } catch (const InvalidArgument& too_large) {
    plan.obstacle = {faulty.call.size(), concat("a copy would be ", too_large.what()), {}};
  }
  plan.arguments = substitute(faulty.call, plan.stages);
  plan.can_fill_in = can_fill_in(faulty.call.with(plan.arguments));
  plan.integers = integers_for(
      faulty.call, plan.stages.empty() ? faulty.call.arguments : plan.arguments, faulty.device);
  if (plan.stages.empty()) {
    plan.remaining.assign(faulty.findings.begin(), faulty.findings.end());
    return plan;
  }
  plan.remaining = find_errors(faulty.call.with(plan.arguments), faulty.device);
  drop_harmless(faulty.call, faulty.uses, plan.remaining);
  if (faulty.is_whole_call) adapt_to_whole_call(plan.remaining);
  plan.obstacle = find_obstacle(faulty, plan);
  return plan;
}

}  // namespace strideguard::detail
