#pragma once

#include <strideguard/precision.hpp>

#include "binding.hpp"

namespace strideguard::python {

/// The inputs of a reduction, checked, with the shape and dtype of its result.
struct Sums {
  ExactSums exact;
  detail::SumShape result;
};

/// The shape of the sums with a 1 for each reduced axis, given that without.
Dims shape_with_kept_axes(const ExactSums& checked, const Dims& shape);

/// Other Python threads may run meanwhile. Throws InvalidArgument for an unknown method.
void reduce_into(const Results& results, const ExactSums& sums, std::string_view method,
                 Allocator& scratch);

}  // namespace strideguard::python
