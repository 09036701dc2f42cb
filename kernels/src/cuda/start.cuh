#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>

#include <strideguard/detail/cuda_check.hpp>

#include "tuning.hpp"

namespace strideguard::detail {

/// Launches one of our kernels, which must step by gridDim.x if `blocks` can pass the grid's limit.
/// The status is this launch's own: cudaGetLastError could be an older one of the caller's.
template <class... Parameters, class... Arguments>
void start(void (*kernel)(Parameters...), std::int64_t blocks, cudaStream_t stream,
           const Arguments&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(std::min<std::int64_t>(blocks, INT32_MAX));
  config.blockDim = tuning::block_threads;
  config.stream = stream;
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...), "starting a copy or reduction");
}

}  // namespace strideguard::detail
