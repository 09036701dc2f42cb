#pragma once

#include <cstdint>

#include "reduce/exact/fixed_point.hpp"
#include "reduce/exact/host/tiling.hpp"

namespace strideguard::detail {

/// The host's second pass, which adds every term of an output to a fixed-point number.
class FixedPointPass {
 public:
  FixedPointPass(const Reduction& reduction, const TileKernels& kernels);

  fixed_point::Number sum(const Tiling::Place& output, int threads) const;

 private:
  fixed_point::Number sum_steps(const Tiling::Place& output, std::int64_t begin,
                                std::int64_t end) const;
  void add_terms(const Tiling::Step& step, int line, int first, int count,
                 fixed_point::Number& number) const;

  const Reduction& reduction_;
  const TileKernels& kernels_;
  Tiling tiling_;
};

}  // namespace strideguard::detail
