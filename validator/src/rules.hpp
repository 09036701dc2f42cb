#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <strideguard/validate.hpp>

// The rules that are long enough for a file of their own.

namespace strideguard::detail {

using Findings = std::vector<Finding>;

/// Every rule about one tensor but `shape`.
void check_tensor(const Call& call, std::size_t position, Device device, Findings& findings);

/// A few comparisons that spare the usual tensor check_tensor(). False may only mean "unusual".
inline bool is_plainly_valid(const View& view, const Parameter& parameter, Device device) {
  const Layout& layout = parameter.layout;
  const auto has_layout = [&] {
    if (layout.kind == Layout::Kind::contiguous) return view.is_contiguous();
    if (layout.kind != Layout::Kind::unit_stride) return layout.kind == Layout::Kind::strided;
    const std::optional<int> axis = find_axis(layout.axis, view.rank());
    return axis && view.strides()[*axis] == 1;
  };
  const auto low_bits =
      static_cast<std::uintptr_t>((parameter.align - 1) | (view.element_size() - 1));
  return (parameter.dtypes.contains(view.dtype()) || parameter.dtypes.empty()) &&
         parameter.dtype_variable.empty() && has_layout() && layout.pitch_align == 1 &&
         view.data() != nullptr && (view.address() & low_bits) == 0 && view.is_in_bounds() &&
         view.device() == device && !(view.is_read_only() && parameter.is_written());
}

/// Puts a fault into words: what the kernel needs, the likely cause, and what it would do.
Finding layout_finding(const View& view, const Parameter& parameter, LayoutFault fault);

/// Checks the stride or size parameter at a position.
void check_derived(const Call& call, std::size_t position, Findings& findings);

/// Reports an integer that its parameter's type cannot hold.
Finding range_finding(const Argument& argument, const Parameter& parameter);

/// Holds tensors and scalars to the declared shapes. The first use of a name sets its value.
void check_shapes(const Call& call, Findings& findings);

}  // namespace strideguard::detail
