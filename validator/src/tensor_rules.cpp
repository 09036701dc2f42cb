#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

/// Each rule builds its words only when its test fails, so a valid tensor costs no allocation.
class TensorRules {
 public:
  TensorRules(const Call& call, std::size_t position, Findings& findings)
      : call_(call),
        position_(position),
        parameter_(call.parameters[position]),
        view_(*call.tensor(position)),
        findings_(findings) {}

  void check(Device device) {
    check_dtype();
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
    if (!allowed.empty() && !allowed.contains(view_.dtype())) {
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
    if (excess == 0) return;
    report(Rule::alignment,
           parameter_.is_written() ? "pass an aligned tensor" : "pass an aligned copy",
           "the kernel needs an address that is a multiple of ", needed, " bytes, and this is ",
           excess, " past one, as a slice that starts inside a buffer can be.")
        .repairable = true;
  }

  void check_bounds() {
    if (view_.is_in_bounds()) return;
    const Storage& storage = *view_.storage();
    const std::uintptr_t start = view_.address() + view_.byte_range().begin -
                                 reinterpret_cast<std::uintptr_t>(storage.begin);
    report(Rule::out_of_bounds, "correct the view's shape, strides or offset",
           "the view reaches bytes ", static_cast<std::int64_t>(start), " to ",
           static_cast<std::int64_t>(start + view_.byte_range().size() - 1), " of a storage of ",
           storage.bytes, " bytes.");
  }

  void check_access(Device device) {
    if (view_.device() != device && view_.device() != Device::managed()) {
      report(Rule::device, concat("move it to ", device), "the kernel runs on ", device,
             ", and the tensor is on ", view_.device(), ".");
    }
    if (parameter_.is_written() && view_.is_read_only()) {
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

void check_tensor(const Call& call, std::size_t position, Device device, Findings& findings) {
  TensorRules(call, position, findings).check(device);
}

}  // namespace strideguard::detail
