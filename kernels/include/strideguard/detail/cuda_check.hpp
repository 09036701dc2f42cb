#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace strideguard::detail {

[[noreturn]] void throw_cuda_error(cudaError_t status, std::string_view doing);

/// Throws CudaError unless the call succeeded. `doing` finishes "CUDA failed while ...".
inline void check_cuda(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) throw_cuda_error(status, doing);
}

}  // namespace strideguard::detail
