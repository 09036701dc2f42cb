#include "call_plan.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "../backend.hpp"
#include "fresh.hpp"

namespace strideguard::python {
namespace {

constexpr detail::Wording function_wording(bool is_refused_by_guard) {
  detail::Wording wording = python_wording(is_refused_by_guard);
  wording.instead_of_repairing = {};
  wording.launch = "call";
  return wording;
}

}  // namespace

Writes writes_of(const Parameter& parameter) {
  if (parameter.overwrites) return Writes::all;
  return parameter.is_written() || parameter.inferred ? Writes::changes : Writes::none;
}

CallPlan::CallPlan(Signature& signature, nb::handle source, const nb::tuple& args,
                   const nb::dict& kwargs, std::optional<Policy> own_policy,
                   std::optional<Policy> assumed)
    : signature_(signature),
      source_(source),
      args_(args),
      kwargs_(kwargs),
      own_policy_(own_policy),
      assumed_(assumed),
      arguments_(signature.describe),
      form_(signature.bind(source, args, kwargs, arguments_)),
      function_{.backend = this,
                .address = reinterpret_cast<const void*>(signature.identity),
                .name = signature.kernel},
      launch_{.function = function_,
              .call = arguments_.call(*form_->contract),
              .config = {},
              .device = arguments_.likely_device(),
              .is_whole_call = true} {
  void** const slots = arguments_.slots();
  if (!detail::takes_fast_path(launch_, slots)) decision_ = detail::decide(launch_, slots);
  if (decision_) {
    if (!assumed_) detail::announce(launch_, *decision_);
    if (decision_->is_refused) return;
    detail::store_integers(decision_->integers, {slots, slots});
  }
  for (const auto& each : form_->contract->fast_check().derived) {
    if (const auto value = arguments_.replaced(*form_->contract, each.position))
      integers_.emplace_back(each.position, *value);
  }
  find_odd_unit_strides();
}

/// Such a stride breaks no contract, but a function may take it for the length of a row.
void CallPlan::find_odd_unit_strides() {
  for (std::size_t position = 0; position < call().size(); ++position) {
    const View* view = call().tensor(position);
    const Parameter& parameter = call().parameters[position];
    if (view == nullptr || !has_odd_unit_stride(*view) || stage_of(position) != nullptr ||
        parameter.layout.kind != Layout::Kind::contiguous)
      continue;
    if (!launch_.config.policy) complete(launch_.config);
    const Policy of_call = launch_.config.policy ? *launch_.config.policy : default_policy();
    if (parameter.policy.value_or(of_call) == Policy::copy) odd_.push_back(position);
  }
}

bool CallPlan::is_open(std::size_t position) const {
  const Argument::Kind kind = call().arguments[position].kind;
  return call().parameters[position].role == Role::undeclared &&
         (kind == Argument::Kind::integer || kind == Argument::Kind::boolean);
}

bool CallPlan::has_open_arguments() const {
  for (std::size_t position = 0; position < call().size(); ++position) {
    if (is_open(position)) return true;
  }
  return false;
}

bool CallPlan::mend_stale_strides(const Caller& caller) {
  if (stages().empty()) return true;
  const std::shared_ptr<const KnownOrigins> known =
      signature_.origins(source_, *form_, caller, args_, kwargs_, arguments_);
  for (std::size_t position = 0; position < call().size(); ++position) {
    if (!is_open(position)) continue;
    const detail::Origin origin =
        confirmed(known->origins->by_position.at(position), call().arguments, position);
    if (origin.kind == detail::Origin::Kind::stride) {
      const detail::Stage* stage = stage_of(origin.tensors[0]);
      if (stage == nullptr) continue;
      const int axis = detail::require_axis(origin.axis, stage->copy);
      integers_.emplace_back(position, stage->copy.strides()[axis] * origin.scale);
    }
    for (const std::size_t tensor : origin.tensors) {
      if (!origin.is_derived() || stage_of(tensor) == nullptr) continue;
      const Finding stale{
          .rule = Rule::layout,
          .message = detail::concat("the caller works out ", call().name(position),
                                    " from its layout, so a copy would make that stale."),
          .fix = detail::concat("work out ", call().name(position),
                                " inside the function, or declare it with sg.scalar()")};
      detail::Decision refused;
      refused.is_refused = true;
      refused.findings = {call().about(tensor, stale)};
      detail::announce(launch_, refused);
    }
  }
  return known->lasts == KnownOrigins::Lasts::always && !known->callers.is_valid() &&
         caller.is_direct;
}

bool CallPlan::is_simple() const {
  const auto is_whole = [&](std::size_t position) { return form_->leaves[position].is_whole; };
  const auto has_whole_arguments = [&](const detail::Stage& stage) {
    return std::ranges::all_of(stage.positions, is_whole);
  };
  return odd_.empty() && std::ranges::all_of(stages(), has_whole_arguments) &&
         std::ranges::all_of(integers_, [&](const auto& each) { return is_whole(each.first); });
}

std::span<const detail::Stage> CallPlan::stages() const {
  return decision_ && !decision_->is_refused ? decision_->stages : std::span<const detail::Stage>();
}

const detail::Stage* CallPlan::stage_of(std::size_t position) const {
  const auto found = std::ranges::find_if(stages(), [&](const detail::Stage& stage) {
    return std::ranges::count(stage.positions, position) > 0;
  });
  return found != stages().end() ? &*found : nullptr;
}

nb::tuple CallPlan::to_python() const {
  nb::list tensors;
  for (std::size_t position = 0; position < call().size(); ++position) {
    const View* view = call().tensor(position);
    if (view == nullptr) continue;
    const detail::Stage* stage = stage_of(position);
    const View dense = view->as_strided(view->shape(), contiguous_strides(view->shape()));
    const bool takes_contiguous = detail::has_axes_for(dense, call().layout(position)) &&
                                  !detail::find_layout_fault(dense, call().layout(position)) &&
                                  !detail::find_misaligned_pitch(dense, call().layout(position));
    tensors.append(nb::make_tuple(position, form_->names[position], HeldView{*view},
                                  stage != nullptr ? nb::cast(HeldView{stage->copy}) : nb::none(),
                                  stage != nullptr ? stage->align : 1,
                                  static_cast<int>(writes_of(call().parameters[position])),
                                  takes_contiguous, std::ranges::count(odd_, position) > 0));
  }
  return nb::make_tuple(tensors, integers_, has_findings());
}

const detail::Wording& CallPlan::wording() const {
  static constexpr std::array both{function_wording(false), function_wording(true)};
  return both[refuses_by_itself(source_) ? 1 : 0];
}

void CallPlan::complete(LaunchConfig& config) const {
  // Asking Python would cost a quarter of a small repair.
  if (own_policy_ && !has_copy_limit) {
    config.policy = own_policy_;
  } else {
    take_settings(source_, config);
  }
  if (assumed_) config.policy = assumed_;
}

SourceLine CallPlan::caller(const LaunchConfig&) const { return callers_line(source_, file_); }

}  // namespace strideguard::python
