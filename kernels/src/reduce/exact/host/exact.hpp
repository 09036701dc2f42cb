#pragma once

#include <cstdint>

#include "reduce/exact/host/tile_kernels.hpp"
#include "reduce/problem.hpp"

namespace strideguard::detail {

struct HostOptions {
  int threads = 0;  ///< As in ReduceOptions.
  const TileKernels* kernels = &tile_kernels().front();
  /// Without that, every output takes the second pass, as it does under some emulators.
  bool may_round_upwards = true;
};

void exact_on_host(const Reduction& reduction, const HostOptions& options);

/// Adds the terms of a reduction's one output to a fixed-point number, and normalises that.
void accumulate_on_host(const Reduction& reduction, std::int64_t* state,
                        const HostOptions& options);

}  // namespace strideguard::detail
