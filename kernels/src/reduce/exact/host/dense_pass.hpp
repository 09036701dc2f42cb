#pragma once

#include <cstddef>

#include "reduce/exact/enclosure.hpp"
#include "reduce/exact/host/round_up_simd.hpp"
#include "reduce/problem.hpp"

namespace strideguard::detail {

/// The host's first pass over a dense run of terms, which needs no tiles. As on a GPU, the ends
/// come from directed rounding, so the run must be long enough to repay a change of mode.
class DensePass {
 public:
  DensePass(const Reduction& reduction, const UpwardKernels& kernels);

  /// For inputs of one dtype, where neither that nor the result's is float64.
  bool is_usable() const { return is_usable_; }
  /// `y` is null for a sum. The thread rounds to nearest before and after.
  OffsetInterval enclose(const std::byte* x, const std::byte* y, int count) const;

 private:
  const UpwardKernels& kernels_;
  Dtype dtype_;
  bool is_usable_;
};

}  // namespace strideguard::detail
