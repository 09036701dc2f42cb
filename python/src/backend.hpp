#pragma once

#include <vector>

#include "allocator.hpp"

namespace strideguard::python {

/// A guard's own policy beats any block. So if that is `refuse`, a block would be no help.
constexpr detail::Wording python_wording(bool is_refused_by_guard) {
  return {
      .copy_policy = is_refused_by_guard ? "sg.guard(policy=\"copy\")" : "sg.policy(\"copy\")",
      .declarations = "sg.guard",
      .scaled_stride = "stride_of(scale=",
      .mark_as_input = "declare it with sg.in_()",
      .instead_of_repairing = "put @sg.guard(policy=\"copy\") on the function that launches it"};
}

bool refuses_by_itself(nb::handle source);
/// Fills in the policy and the limit on copies that hold for a source now.
void take_settings(nb::handle source, LaunchConfig& config);
/// `file` is given the name's memory to hold.
SourceLine callers_line(nb::handle source, nb::object& file);

/// What the launcher needs of Python to word a refusal or to stage a tensor: the policy, the
/// caller's line, and the array library's stream and memory. It serves one launch.
class SourceBackend : public detail::Backend {
 public:
  SourceBackend(nb::handle source, bool is_torch) : source_(source), is_torch_(is_torch) {}

  Device device() const final { return device_; }
  std::string name_of(const detail::Function&) const final { return "kernel"; }
  const detail::Wording& wording() const final;
  void complete(LaunchConfig& config) const final;
  SourceLine caller(const LaunchConfig&) const final;
  bool is_capturing(Stream stream) const final;
  void* allocate(const detail::Stage& stage) const final;
  void copy(Device device, const View& destination, const View& source, Stream stream) const final;
  void copy_changes(Device device, const View& destination, const View& source,
                    const View& baseline, Stream stream) const final;

 protected:
  ~SourceBackend() = default;

  /// Throws a Refusal if a repair has to check a conversion's values where strideguard's own
  /// kernels, which do that, cannot run.
  void require_checkable(const detail::Launch& launch, const detail::Decision& decision) const;

  /// The library's array for the copy of the stage with this index, whose address is in `slot`.
  nb::object array_of(std::size_t index, const detail::Stage& stage, const void* slot) const;

  Device device_ = Device::host();
  /// For each stage and then each baseline, its tensor if allocate() made one.
  mutable std::vector<nb::object> copies_;

 private:
  /// The Scratch that does in Python what cannot be done natively.
  nb::handle scratch() const;

  nb::handle source_;
  bool is_torch_;
  mutable bool is_native_ = false;  ///< PyTorch's stream and allocator can be reached from here.
  mutable nb::object scratch_;
  mutable nb::object file_;
  mutable LibraryAllocator allocator_{[this] { return scratch(); }};
};

}  // namespace strideguard::python
