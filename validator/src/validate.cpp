#include <algorithm>

#include <strideguard/detail/derived.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/validate.hpp>

#include "rules.hpp"

namespace strideguard {
namespace detail {
namespace {

std::string integer_text(const Argument& argument) {
  return argument.beyond_int64 ? concat(static_cast<std::uint64_t>(argument.integer))
                               : concat(argument.integer);
}

/// The rules for one tensor. Each is a cheap test, and builds its words only when that fails.
class TensorRules {
 public:
  TensorRules(const Call& call, std::size_t position, const View& view, Findings& findings)
      : call_(call),
        position_(position),
        parameter_(call.parameters[position]),
        view_(view),
        findings_(findings) {}

  void check(ShapeRule& shapes, Device device) {
    check_dtype();
    if (parameter_.shape) shapes.check_tensor(position_, view_, findings_);
    if (view_.empty()) return;  // Nothing is accessed, so neither address nor strides matter.
    check_layout();
    check_pitch();
    if (view_.data() == nullptr) {
      report(Rule::null, "pass an allocated tensor",
             "the pointer is null, and the view is not empty.");
      return;
    }
    check_alignment();
    check_bounds();
    check_access(device);
  }

 private:
  template <class... Words>
  [[gnu::cold, gnu::noinline]] Finding& report(Rule rule, std::string_view fix,
                                               const Words&... words) {
    return findings_.emplace_back(call_.about(
        position_, {.rule = rule, .message = concat(words...), .fix = std::string(fix)}));
  }

  void check_dtype() {
    const DtypeSet allowed = parameter_.dtypes;
    if (!allowed.empty() && !allowed.contains(view_.dtype())) [[unlikely]] {
      report(Rule::dtype, concat("convert it to ", allowed), "the kernel needs ", allowed,
             ", and would misread the bits of ", view_.dtype(), ".");
      return;
    }
    if (parameter_.dtype_variable.empty()) return;
    for (std::size_t earlier = 0; earlier < position_; ++earlier) {
      const View* other = call_.tensor(earlier);
      if (other == nullptr) continue;
      if (call_.parameters[earlier].dtype_variable != parameter_.dtype_variable) continue;
      if (other->dtype() != view_.dtype()) {
        report(Rule::dtype, "convert one of the two", "the kernel needs the dtype of ",
               call_.name(earlier), ", which is ", other->dtype(), ".");
      }
      return;
    }
  }

  void check_layout() {
    const Layout& layout = parameter_.layout;
    if (layout.kind == Layout::Kind::contiguous && view_.is_contiguous()) return;
    if (layout.kind == Layout::Kind::unit_stride && view_.rank() > 0 &&
        !find_axis(layout.axis, view_.rank())) {
      report(Rule::shape, "pass a tensor of higher rank", "the kernel needs stride 1 on axis ",
             layout.axis, ", and there is no such axis.");
    } else if (const auto fault = find_layout_fault(view_, layout)) {
      findings_.push_back(call_.about(position_, layout_finding(view_, parameter_, *fault)));
    }
  }

  void check_pitch() {
    const std::int64_t needed = parameter_.layout.pitch_align;
    if (needed == 1) return;
    if (const auto axis = find_misaligned_pitch(view_, parameter_.layout)) {
      report(Rule::alignment, concat("pad the rows to a multiple of ", needed, " bytes"),
             "the kernel needs strides that are multiples of ", needed, " bytes, and that of axis ",
             *axis, " is ", view_.strides()[*axis] * view_.element_size(), " bytes.")
          .repairable = true;
    }
  }

  void check_alignment() {
    const std::int64_t needed = std::max(parameter_.align, view_.element_size());
    const std::uintptr_t excess = view_.address() & static_cast<std::uintptr_t>(needed - 1);
    if (excess == 0) [[likely]]
      return;
    report(Rule::alignment,
           parameter_.is_written() ? "pass an aligned tensor" : "pass an aligned copy",
           "the kernel needs an address that is a multiple of ", needed, " bytes, and this is ",
           excess, " past one, as a slice that starts inside a buffer can be.")
        .repairable = true;
  }

  void check_bounds() {
    const std::optional<Storage>& storage = view_.storage();
    if (!storage) return;
    // Unsigned, so that a start before the storage wraps round to a huge offset.
    const std::uintptr_t start = view_.address() + view_.byte_range().begin -
                                 reinterpret_cast<std::uintptr_t>(storage->begin);
    const std::int64_t span = view_.byte_range().size();
    if (span <= storage->bytes && start <= static_cast<std::uintptr_t>(storage->bytes - span)) {
      return;
    }
    report(Rule::out_of_bounds, "correct the view's shape, strides or offset",
           "the view reaches bytes ", static_cast<std::int64_t>(start), " to ",
           static_cast<std::int64_t>(start + span - 1), " of a storage of ", storage->bytes,
           " bytes.");
  }

  void check_access(Device device) {
    if (view_.device() != device && view_.device() != Device::managed()) [[unlikely]] {
      report(Rule::device, concat("move it to ", device), "the kernel runs on ", device,
             ", and the tensor is on ", view_.device(), ".");
    }
    if (parameter_.is_written() && view_.is_read_only()) [[unlikely]] {
      report(Rule::read_only, "pass a writable view, or declare the parameter as an input",
             "the kernel may write it, and the view was made from a pointer to const.");
    }
  }

  const Call& call_;
  std::size_t position_;
  const Parameter& parameter_;
  const View& view_;
  Findings& findings_;
};

}  // namespace

Finding range_finding(const Argument& argument, const Parameter& parameter) {
  return {.rule = Rule::scalar_range,
          .message = concat(integer_text(argument), " does not fit the parameter's type, ",
                            *parameter.integer_type, "."),
          .fix = "give the parameter a type that holds it"};
}

std::string Call::name(std::size_t position) const {
  const std::string& declared = parameters[position].name;
  const View* view = arguments[position].view;
  if (view == nullptr || view->name().empty() || view->name() == declared) {
    return declared.empty() ? concat("argument ", position) : declared;
  }
  return declared.empty() ? view->name() : concat(declared, " (", view->name(), ")");
}

Finding Call::about(std::size_t position, Finding finding) const {
  const Argument& argument = arguments[position];
  finding.argument = position;
  finding.name = name(position);
  if (argument.kind == Argument::Kind::tensor) finding.subject = to_string(*argument.view);
  if (argument.kind == Argument::Kind::integer) finding.subject = integer_text(argument);
  return finding;
}

std::vector<Finding> validate(const Call& call, Device device) {
  Findings findings;
  ShapeRule shapes(call);
  for (std::size_t position = 0; position < call.size(); ++position) {
    const Parameter& parameter = call.parameters[position];
    const Argument& argument = call.arguments[position];
    if (const View* view = call.tensor(position)) {
      TensorRules(call, position, *view, findings).check(shapes, device);
    } else if (parameter.is_tensor()) {
      if (parameter.optional) continue;
      findings.push_back(call.about(position, {.rule = Rule::null,
                                               .message = "the kernel needs a tensor here.",
                                               .fix = "pass one, or declare it optional()"}));
    } else if (parameter.is_derived()) {
      check_derived(call, position, findings);
    } else if (argument.kind == Argument::Kind::integer) {
      if (!fits(argument, parameter)) {
        findings.push_back(call.about(position, range_finding(argument, parameter)));
      }
      if (parameter.slot >= 0) shapes.check_scalar(position, findings);
    }
  }
  // A stride parameter reports on its tensors, which may come before it.
  if (findings.size() > 1) std::ranges::stable_sort(findings, {}, &Finding::argument);
  return findings;
}

}  // namespace detail

std::vector<Finding> validate(const Contract& contract, std::span<const Argument> arguments,
                              Device device) {
  if (arguments.size() != contract.parameters().size()) {
    throw InvalidArgument(detail::concat(detail::printable(contract.kernel()), " takes ",
                                         contract.parameters().size(), " arguments, not ",
                                         arguments.size()));
  }
  return detail::validate({contract.parameters(), arguments}, device);
}

}  // namespace strideguard
