#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <strideguard/detail/decide.hpp>

#include "limited_api.hpp"

// strideguard._core. In Python a stream is the address of a cudaStream_t, and strides count
// elements.

namespace strideguard::python {

using Sizes = std::vector<std::int64_t>;

/// A view, and what keeps its memory alive if the caller does not.
struct HeldView {
  View view;
  nb::object owner{};
};

/// In Python a device is a GPU's ordinal, or one of these.
inline constexpr int host_number = -1;
inline constexpr int managed_number = -2;

inline Device device_of(int number) {
  if (number >= 0) return Device::cuda(number);
  return number == host_number ? Device::host() : Device::managed();
}

inline int number_of(Device device) {
  if (device.kind == Device::Kind::cuda) return device.index;
  return device == Device::host() ? host_number : managed_number;
}

/// The bytes of a kernel's widest access, to which every new tensor is aligned.
inline constexpr std::uintptr_t fresh_alignment = 16;

/// Whether a copy would be laid out better: contiguous, and aligned for the widest access.
inline bool needs_copy(const View& view) {
  return !view.is_contiguous() || view.address() % fresh_alignment != 0;
}

inline Stream stream_of(std::uintptr_t handle) { return reinterpret_cast<Stream>(handle); }

/// Each throws InvalidArgument for a name that it does not know.
Dtype dtype_named(std::string_view name);
Policy policy_named(std::string_view name);

/// Whether the program has ever set `max_copy_bytes` anywhere. Python's lock guards it.
inline bool has_copy_limit = false;

nb::tuple to_python(const Dims& dims);
nb::list to_python(std::span<const Finding> findings);
/// For each pointer: its name, verdict and finding, and whether it is gathered and waived.
nb::list to_python(const detail::Verdicts& verdicts);

void bind_arguments(nb::module_& module);
void bind_contracts(nb::module_& module);
void bind_code(nb::module_& module);
void bind_direct_launch(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_extension_function(nb::module_& module);
void bind_guarded_function(nb::module_& module);
void bind_guarded_call(nb::module_& module);
void bind_journal(nb::module_& module);
void bind_observer(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_passed_launches(nb::module_& module);
void bind_policy(nb::module_& module);
void bind_testing(nb::module_& module);
void bind_torch(nb::module_& module);
void bind_torch_operations(nb::module_& module);
void bind_libtorch(nb::module_& module);
void bind_views(nb::module_& module);
void bind_watch(nb::module_& module);

}  // namespace strideguard::python
