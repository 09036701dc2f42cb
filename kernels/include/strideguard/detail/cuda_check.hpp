#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include <strideguard/detail/launch_record.hpp>
#include <strideguard/diagnostics.hpp>

namespace strideguard::detail {

[[noreturn]] void throw_cuda_error(cudaError_t status, std::string_view doing);

/// Throws CudaError unless the call succeeded. `doing` finishes "CUDA failed while ...".
inline void check_cuda(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) throw_cuda_error(status, doing);
}

[[noreturn]] void throw_launch_error(cudaError_t status, const LaunchRecord& launch);
/// Waits for its stream, unless that is being captured.
void wait_for(const LaunchRecord& launch, std::string_view doing);

/// Every launch goes through this. start() returns the launch's own status, since cudaGetLastError
/// could be an older one of the caller's.
template <class Start>
void checked_launch(const LaunchRecord& launch, const Start& start) {
  const bool synchronous = is_synchronous();
  if (synchronous) wait_for(launch, "running other work, before ");
  const cudaError_t status = start();
  if (status != cudaSuccess) throw_launch_error(status, launch);
  remember(launch);
  if (synchronous) wait_for(launch, "running ");
}

}  // namespace strideguard::detail
