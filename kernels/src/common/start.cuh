#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include <strideguard/detail/cuda_check.hpp>

#include "common/tuning.hpp"

namespace strideguard::detail {

inline constexpr std::int64_t max_blocks = INT32_MAX;

struct Grid {
  Grid(std::int64_t blocks, int threads = tuning::block_threads, int shared_bytes = 0)
      : blocks(blocks), threads(threads), shared_bytes(shared_bytes) {}

  std::int64_t blocks;
  int threads;
  int shared_bytes;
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
  checked_launch({"a strideguard copy or reduction", nullptr, 0, stream},
                 [&] { return cudaLaunchKernelEx(&config, kernel, arguments...); });
}

}  // namespace strideguard::detail
