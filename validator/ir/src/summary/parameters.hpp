#pragma once

#include <span>

#include <strideguard/ir/summary.hpp>
#include <strideguard/parameter.hpp>

// Works out what each parameter of a kernel is for: which pointers are read or written, and which
// integers may be strides. The IR does not say, since a stride is an integer like any other.
//
// The method is abstract interpretation. Each offset is multiplied out as a polynomial, and a term
// is known only by the scalar in it, by whether it has an index, and by its constant factor.
//
// For example, take the byte offset `4 * (row * p + col + s)`, where p and s are scalars. p
// multiplies an index, so it is a pitch with a unit of 4 bytes. s is added with no index, so it is
// a shift. col is a plain index, which suggests that the kernel takes one stride to be 1.

namespace strideguard::ir {

/// Works out from the accesses what each parameter is for, and the pitches.
void describe_parameters(Summary& summary);

/// A contract's parameters that ask for no layout: each pointer is a strided tensor with its role,
/// and everything else is a scalar.
std::vector<Parameter> plain_parameters(const Summary& summary, std::span<const std::string> names);

}  // namespace strideguard::ir
