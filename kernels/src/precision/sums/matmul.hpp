#pragma once

#include <strideguard/precision.hpp>

namespace strideguard::detail {

struct CheckedMatmul {
  SumShape sums;
  Device device;
};

/// For sums from exact_matmul(). Throws a Refusal for a view that cannot be read.
CheckedMatmul check_matmul(const ExactSums& sums);

}  // namespace strideguard::detail
