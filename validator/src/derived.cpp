#include <algorithm>

#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>

#include "checked.hpp"
#include "fast_tests.hpp"
#include "rules.hpp"

namespace strideguard::detail {

namespace {

/// A stride for tensors none of which depends on it: one that fits the contract of each, or 0 if
/// the parameter cannot hold that.
std::int64_t free_stride(const Call& call, const Parameter& parameter) {
  const std::int64_t multiple = pitch_multiple(call, parameter);
  Checked largest;
  for (const std::size_t source : parameter.sources) {
    const View* view = call.tensor(source);
    if (view == nullptr) continue;
    Arrangement layout = call.layout(source);
    layout.pitch_align = multiple * view->element_size();
    largest =
        std::max(largest, stride_for_kernel(*view, layout, require_axis(parameter.axis, *view)));
  }
  const Checked scaled = checked_multiply(largest, parameter.scale);
  return scaled && fits(*scaled, parameter.value_type.value_or(Dtype::int64)) ? *scaled : 0;
}

/// What one tensor needs of a stride or size, before it is scaled.
Derived need_of(const Call& call, const Parameter& parameter, std::size_t source) {
  using Status = Derived::Status;
  const View& view = *call.tensor(source);
  if (parameter.is_count) {
    const std::optional<std::int64_t> count =
        count_before(broadcast_shape(call, source), parameter.axis);
    const bool has_axis =
        parameter.axis == Parameter::every_axis || std::abs(parameter.axis) <= view.rank();
    return {count      ? Status::binding
            : has_axis ? Status::overflow
                       : Status::no_such_axis,
            count.value_or(0),
            source,
            {}};
  }
  const std::optional<int> axis = find_axis(parameter.axis, view.rank());
  if (!axis) return {Status::no_such_axis, 0, source, {}};

  const Parameter& tensor = call.parameters[source];
  if (parameter.role == Role::stride && stride_matters(view, *axis)) {
    return {Status::binding, view.strides()[*axis], source, {}};
  }
  std::int64_t size = view.shape()[*axis];
  if (tensor.broadcast && size == 1) {
    const Dims full = broadcast_shape(call, source);
    size = full[*axis];
    const bool rows_repeat = is_leading_axis_of_rows(view, tensor.layout, *axis) &&
                             !std::equal(full.begin(), full.end() - 1, view.shape().begin());
    if (parameter.role == Role::stride && !view.empty() && (size > 1 || rows_repeat)) {
      return {Status::implied, 0, source, {}};
    }
  }
  if (parameter.role == Role::size) return {Status::binding, size, source, {}};
  if (!stands_for_outer_rows(view, tensor.layout, *axis)) return {};
  return {Status::implied, *stride_for_kernel(view, tensor.layout, *axis), source, {}};
}

}  // namespace

std::int64_t pitch_multiple(const Call& call, const Parameter& stride) {
  std::int64_t multiple = 1;
  for (const std::size_t source : stride.sources) {
    if (const View* view = call.tensor(source)) {
      multiple =
          std::max(multiple, call.parameters[source].layout.pitch_align / view->element_size());
    }
  }
  return multiple;
}

Derived derive(const Call& call, std::size_t position) {
  using Status = Derived::Status;
  const Parameter& parameter = call.parameters[position];
  Derived derived;
  for (const std::size_t source : parameter.sources) {
    if (call.tensor(source) == nullptr) continue;
    Derived need = need_of(call, parameter, source);
    if (need.status == Status::no_such_axis || need.status == Status::overflow) return need;
    if (need.status == Status::free) continue;
    if (__builtin_mul_overflow(need.value, parameter.scale, &need.value)) {
      return {Status::overflow, 0, source, {}};
    }
    if (derived.status == Status::free) {
      derived = need;
    } else if (need.value == derived.value) {
      derived.status = std::min(derived.status, need.status);
    } else if (!derived.dissent) {
      derived.dissent = source;
    }
  }
  if (derived.status == Status::free) derived.value = free_stride(call, parameter);
  return derived;
}

void check_derived(const Call& call, std::size_t position, Findings& findings, void* value) {
  const Parameter& parameter = call.parameters[position];
  const Derived derived = derive(call, position);
  // A wrong one that the caller supplied stays, for the policies that launch as given.
  const Argument& given = call.arguments[position];
  const bool stays =
      derived.contradicts(given) || (derived.dissent && given.kind != Argument::Kind::absent);
  if (value != nullptr && derived.has_value() && !stays) {
    store_integer(value, derived.value, info(*parameter.value_type).size);
  }
  const bool is_size = parameter.role == Role::size;
  const std::string_view noun = is_size ? "size" : "stride";
  const std::string of_axis =
      parameter.axis == Parameter::every_axis
          ? "all axes"
          : concat(parameter.is_count ? "the axes before axis " : "axis ", parameter.axis);
  const Rule rule = is_size ? Rule::shape : Rule::layout;

  if (derived.status == Derived::Status::no_such_axis) {
    findings.push_back(
        call.about(derived.source, make_error(Rule::shape,
                                              concat("the kernel takes the ", noun, " of ", of_axis,
                                                     ", and there is no such axis."),
                                              "pass a tensor of higher rank")));
    return;
  }
  if (derived.status == Derived::Status::overflow) {
    findings.push_back(
        call.about(position, make_error(Rule::scalar_range, "its value does not fit 64 bits.",
                                        "pass a smaller tensor")));
    return;
  }
  for (const std::size_t source : parameter.sources) {
    if (!derived.dissent) break;
    if (call.tensor(source) == nullptr) continue;
    const Derived need = need_of(call, parameter, source);
    if (need.status == Derived::Status::free || need.value * parameter.scale == derived.value)
      continue;
    Finding finding =
        make_error(rule,
                   concat("the kernel takes one ", noun, " for ", of_axis, " of this and of ",
                          call.name(derived.source), ", and theirs differ."),
                   concat("pass tensors that agree on that ", noun));
    finding.repairable = !is_size;
    findings.push_back(call.about(source, std::move(finding)));
  }
  if (derived.contradicts(given)) {
    findings.push_back(call.about(
        position, make_error(rule,
                             concat("the ", noun, " of ", of_axis, " of ",
                                    call.name(derived.source), " makes it ", derived.value, "."),
                             "leave strides and sizes out of the call, and they are filled in")));
  } else if (!derived.fits(parameter)) {
    findings.push_back(call.about(position, range_finding(derived.value, *parameter.value_type)));
  }
}

}  // namespace strideguard::detail
