#pragma once

#include <cstddef>
#include <vector>

#include <strideguard/validate.hpp>

// Each rule builds its words only when its test fails, so a valid call costs no allocation.

namespace strideguard::detail {

using Findings = std::vector<Finding>;

/// The rules that look at one tensor alone, or at its absence.
void check_tensor(const Call& call, std::size_t position, Device device, Findings& findings);

/// Checks the stride or size parameter at a position, and stores it unless `value` is null.
void check_derived(const Call& call, std::size_t position, Findings& findings, void* value);

/// Holds a scalar to its parameter's type, and to the dtype that it will become.
void check_scalar(const Call& call, std::size_t position, Findings& findings);

void check_dtypes(const Call& call, Findings& findings);

/// Holds tensors, scalars and sizes to the declared shapes.
void check_shapes(const Call& call, Findings& findings);

/// Whether the contract lets two tensors be the same view.
bool may_be_identical(std::span<const Parameter> parameters, std::size_t a, std::size_t b);

/// For two tensors of which at least one is written, the earlier first.
void check_pair(const Call& call, std::size_t a, std::size_t b, Findings& findings);
/// check_pair() for all whose addresses come near each other.
void check_aliasing(const Call& call, Findings& findings);
void note_overlaps(const Call& call, Findings& findings);

/// Puts a fault into words: what the kernel needs, the likely cause, and what it would do.
Finding layout_finding(const View& view, const Arrangement& layout, bool written,
                       LayoutFault fault);

/// Reports a number that its parameter's type cannot hold.
Finding range_finding(const Argument& argument, Dtype value_type);

}  // namespace strideguard::detail
