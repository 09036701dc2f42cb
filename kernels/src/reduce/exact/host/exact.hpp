#pragma once

#include <cstdint>

#include "reduce/exact/host/round_up_simd.hpp"
#include "reduce/exact/host/two_sum_simd.hpp"
#include "reduce/problem.hpp"

namespace strideguard::detail {

struct HostOptions {
  int threads = 0;  ///< As in ReduceOptions.
  const TileKernels* kernels = &tile_kernels().front();
  const UpwardKernels* dense_kernels = &upward_kernels().front();
};

void exact_on_host(const Reduction& reduction, const HostOptions& options);

/// Adds the terms of a reduction's one output to a fixed-point number, and normalises that.
void accumulate_on_host(const Reduction& reduction, std::int64_t* state,
                        const HostOptions& options);

}  // namespace strideguard::detail
