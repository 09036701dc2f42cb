#include <algorithm>

#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

class TensorRules {
 public:
  TensorRules(const Call& call, std::size_t position, Findings& findings)
      : call_(call),
        position_(position),
        parameter_(call.parameters[position]),
        view_(*call.tensor(position)),
        findings_(findings) {}

  void check(Device device) {
    if (view_.empty()) return;  // Nothing is accessed, so neither address nor strides matter.
    check_layout();
    check_offsets();
    check_lazy_flags();
    if (parameter_.is_written()) check_self_overlap();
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
    return findings_.emplace_back(
        call_.about(position_, make_error(rule, concat(words...), std::string(fix))));
  }

  void check_layout() {
    const Arrangement layout = call_.layout(position_);
    if (!has_axes_for(view_, layout)) {
      report(Rule::shape, "pass a tensor of higher rank", "the kernel needs the layout ",
             layout.kind,
             layout.uses_axis() ? concat(" on axis ", layout.axis, ", and there is no such axis.")
                                : ", which has at least 3 axes.");
      return;
    }
    if (const auto fault = find_layout_fault(view_, layout)) {
      findings_.push_back(
          call_.about(position_, layout_finding(view_, layout, parameter_.is_written(), *fault)));
    }
    if (const auto axis = find_misaligned_pitch(view_, layout)) {
      const std::int64_t needed = layout.pitch_align;
      report(Rule::alignment, concat("pad the rows to a multiple of ", needed, " bytes"),
             "the kernel needs strides that are multiples of ", needed, " bytes, and that of axis ",
             *axis, " is ", view_.strides()[*axis] * view_.element_size(), " bytes.")
          .repairable = true;
    }
  }

  void check_offsets() {
    if (parameter_.index_bits != 32 || (view_.traits().bits & Traits::wide_offsets) == 0) return;
    const std::int64_t highest = view_.byte_range().end / view_.element_size() - 1;
    const std::int64_t lowest = view_.byte_range().begin / view_.element_size();
    report(Rule::index_overflow, "launch on smaller slices, or give the kernel 64-bit offsets",
           "the kernel's offsets are signed 32-bit, and an element lies at offset ",
           highest > INT32_MAX ? highest : lowest, ".");
  }

  void check_lazy_flags() {
    if (view_.is_conj()) {
      report(Rule::lazy_flag, "call resolve_conj() first",
             "its conj bit is set: the kernel would see the values unconjugated.");
    }
    if (view_.is_neg()) {
      report(Rule::lazy_flag, "call resolve_neg() first",
             "its neg bit is set: the kernel would see the values with the wrong sign.");
    }
  }

  void check_self_overlap() {
    const Overlap found = self_overlap(view_);
    if (found == Overlap::no) return;
    report(Rule::self_overlap, "pass a view with an element for each index", "it is written, and ",
           found == Overlap::yes
               ? "several of its indices reach one element."
               : concat("whether several of its indices reach one element ", undecided_text));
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
    if (!is_reachable_from(device)) {
      report(Rule::device, concat("move it to ", device_text(device)), "the kernel runs on ",
             device_text(device), ", and the tensor is on ", device_text(view_.device()), ".");
    }
    if (parameter_.is_written() && view_.is_read_only()) {
      report(Rule::read_only, "pass a writable view, or declare the parameter as an input",
             "the kernel may write it, and the view is read-only.");
    }
  }

  bool is_reachable_from(Device device) const {
    const Device place = view_.device();
    if (place == device || place == Device::managed()) return true;
    return device != Device::host() &&
           (place == Device::host() ? parameter_.host_memory : parameter_.peer_memory);
  }

  const Call& call_;
  std::size_t position_;
  const Parameter& parameter_;
  const View& view_;
  Findings& findings_;
};

}  // namespace

void check_tensor(const Call& call, std::size_t position, Device device, Findings& findings) {
  if (call.tensor(position) != nullptr) {
    TensorRules(call, position, findings).check(device);
  } else if (!call.parameters[position].optional && !call.parameters[position].inferred) {
    // A signature cannot say `optional`, so there the caller's null pointer is taken at its word.
    findings.push_back(
        call.about(position, make_error(Rule::null, "the kernel needs a tensor here.",
                                        "pass one, or declare it optional")));
  }
}

}  // namespace strideguard::detail
