#pragma once

#include <strideguard/precision.hpp>

#include "binding.hpp"

namespace strideguard::python {

/// The inputs of a reduction, checked, with the shape and dtype of its result.
struct Sums {
  ExactSums exact;
  detail::SumShape result;
};

}  // namespace strideguard::python
