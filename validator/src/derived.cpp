#include <algorithm>

#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/text.hpp>

#include "checked.hpp"
#include "rules.hpp"

namespace strideguard::detail {

namespace {

/// A stride for tensors none of which depends on it: one that fits the contract of each, or 0 if
/// the parameter cannot hold that.
std::int64_t free_stride(const Call& call, const Parameter& parameter) {
  std::int64_t multiple = 1;
  for (const std::size_t source : parameter.sources) {
    if (const View* view = call.tensor(source)) {
      multiple =
          std::max(multiple, call.parameters[source].layout.pitch_align / view->element_size());
    }
  }
  Checked largest;
  for (const std::size_t source : parameter.sources) {
    const View* view = call.tensor(source);
    if (view == nullptr) continue;
    Layout layout = call.parameters[source].layout;
    layout.pitch_align = multiple * view->element_size();
    largest =
        std::max(largest, stride_for_kernel(*view, layout, require_axis(parameter.axis, *view)));
  }
  const Checked scaled = checked_multiply(largest, parameter.scale);
  return scaled && fits(*scaled, parameter) ? *scaled : 0;
}

}  // namespace

Derived derive(const Call& call, std::size_t position) {
  using Status = Derived::Status;
  const Parameter& parameter = call.parameters[position];
  const bool is_size = parameter.role == Role::size;
  Derived derived;
  for (const std::size_t source : parameter.sources) {
    const View* view = call.tensor(source);
    if (view == nullptr) continue;
    const std::optional<int> axis = find_axis(parameter.axis, view->rank());
    if (!axis) return {Status::no_such_axis, 0, source, {}};
    if (!is_size && !stride_matters(*view, *axis)) continue;

    std::int64_t value = (is_size ? view->shape() : view->strides())[*axis];
    if (__builtin_mul_overflow(value, parameter.scale, &value)) {
      return {Status::overflow, 0, source, {}};
    }
    if (derived.status == Status::free) {
      derived.status = Status::binding;
      derived.value = value;
      derived.source = source;
    } else if (value != derived.value && !derived.dissent) {
      derived.dissent = source;
    }
  }
  if (derived.status == Status::free) derived.value = free_stride(call, parameter);
  return derived;
}

void check_derived(const Call& call, std::size_t position, Findings& findings) {
  const Parameter& parameter = call.parameters[position];
  const Derived derived = derive(call, position);
  const bool is_size = parameter.role == Role::size;
  const std::string_view noun = is_size ? "size" : "stride";
  const Rule rule = is_size ? Rule::shape : Rule::layout;

  if (derived.status == Derived::Status::no_such_axis) {
    findings.push_back(call.about(
        derived.source, {.rule = Rule::shape,
                         .message = concat("the kernel takes the ", noun, " of axis ",
                                           parameter.axis, ", and there is no such axis."),
                         .fix = "pass a tensor of higher rank"}));
    return;
  }
  if (derived.status == Derived::Status::overflow) {
    findings.push_back(call.about(position, {.rule = Rule::scalar_range,
                                             .message = "its value does not fit 64 bits.",
                                             .fix = "pass a smaller tensor"}));
    return;
  }
  if (derived.dissent) {
    findings.push_back(call.about(
        *derived.dissent,
        {.rule = rule,
         .message = concat("the kernel takes one ", noun, " for axis ", parameter.axis,
                           " of this and of ", call.name(derived.source), ", and theirs differ."),
         .fix = concat("pass tensors that agree on that ", noun),
         .repairable = !is_size}));
  }
  if (derived.contradicts(call.arguments[position])) {
    findings.push_back(call.about(
        position, {.rule = rule,
                   .message = concat("the ", noun, " of axis ", parameter.axis, " of ",
                                     call.name(derived.source), " makes it ", derived.value, "."),
                   .fix = "leave strides and sizes out of the call, and they are filled in"}));
  } else if (!fits(derived.value, parameter)) {
    findings.push_back(call.about(position, range_finding(derived.value, parameter)));
  }
}

}  // namespace strideguard::detail
