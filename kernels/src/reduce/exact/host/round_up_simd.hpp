#pragma once

#include <cstddef>
#include <span>

#include <strideguard/dtype.hpp>

// Vector code to be run while the thread rounds upwards.

namespace strideguard::detail {

struct UpwardSums {
  double of_terms;      ///< No less than the true sum.
  double of_negatives;  ///< No less than minus the true sum.
};

struct UpwardKernels {
  const char* instruction_set;
  /// Of `count` dense terms x[i] * y[i], or x[i] if `y` is null, in float16, bfloat16 or float32.
  UpwardSums (*sum)(const std::byte* x, const std::byte* y, Dtype dtype, int count);
};

/// Those that this processor can run, best first.
std::span<const UpwardKernels> upward_kernels();

}  // namespace strideguard::detail
