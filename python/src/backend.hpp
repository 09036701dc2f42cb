#pragma once

#include <array>
#include <optional>
#include <string>

#include <strideguard/detail/backend.hpp>

#include "binding.hpp"

// What the quick screen and the whole launch have in common.

namespace strideguard::python {

/// A kernel that Python launches. On its own this runs nothing, and serves to check a call.
class Backend : public detail::Backend {
 public:
  explicit Backend(Device device) : device_(device) {}

  Device device() const final { return device_; }
  void run(const detail::Function&, Device, const LaunchConfig&, void**) const override {}
  std::string name_of(const detail::Function&) const final { return "kernel"; }

  const detail::Wording& wording() const final {
    static constexpr detail::Wording python{.copy_policy = "sg.policy(\"copy\")",
                                            .declarations = "sg.guard",
                                            .scaled_stride = "stride_of(scale=",
                                            .mark_as_input = "declare it with sg.in_()"};
    return python;
  }

 private:
  Device device_;
};

/// From a tuple or a list of up to three integers.
inline std::optional<std::array<std::int64_t, 3>> sizes_of(nb::handle given) {
  std::array<std::int64_t, 3> sizes{1, 1, 1};
  if (!PyTuple_Check(given.ptr()) && !PyList_Check(given.ptr())) return std::nullopt;
  for (Py_ssize_t axis = 0; axis < PySequence_Fast_GET_SIZE(given.ptr()); ++axis) {
    const nb::object extent = nb::borrow(PySequence_Fast_GET_ITEM(given.ptr(), axis));
    if (axis == std::ssize(sizes) || !nb::try_cast(extent, sizes[axis])) return std::nullopt;
  }
  return sizes;
}

/// Anything else, such as a function, is left to the kernel's own library to judge, and counts as
/// one block.
inline Extents extents_of(nb::handle given) {
  const auto sizes = sizes_of(given);
  return sizes ? Extents{(*sizes)[0], (*sizes)[1], (*sizes)[2]} : Extents{};
}

}  // namespace strideguard::python
