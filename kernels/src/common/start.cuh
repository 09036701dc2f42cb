#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include <strideguard/detail/cuda_check.hpp>

#include "common/tuning.hpp"

namespace strideguard::detail {

inline constexpr std::int64_t max_blocks = INT32_MAX;

struct Grid {
  Grid(std::int64_t blocks, int threads = tuning::block_threads, int shared_bytes = 0,
       int shared_percent = 0)
      : blocks(blocks),
        threads(threads),
        shared_bytes(shared_bytes),
        shared_percent(shared_percent) {}

  std::int64_t blocks;
  int threads;
  int shared_bytes;
  /// How much of the most that shared memory can take it should take, so that the rest is left to
  /// the L1 cache. At zero, the driver chooses.
  int shared_percent;
};

/// Launches one of our kernels, which must step by gridDim.x if its blocks can pass the grid's
/// limit.
template <class... Parameters, class... Arguments>
void start(void (*kernel)(Parameters...), const Grid& grid, cudaStream_t stream,
           const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(std::min(grid.blocks, max_blocks));
  config.blockDim = grid.threads;
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  cudaLaunchAttribute carveout{};
  if (grid.shared_percent > 0) {
    carveout.id = cudaLaunchAttributePreferredSharedMemoryCarveout;
    carveout.val.sharedMemCarveout = grid.shared_percent;
    config.attrs = &carveout;
    config.numAttrs = 1;
  }
  checked_launch({"a strideguard copy or reduction", nullptr, 0, stream},
                 [&] { return cudaLaunchKernelEx(&config, kernel, arguments...); });
}

}  // namespace strideguard::detail
