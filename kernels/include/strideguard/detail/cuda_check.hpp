#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include <strideguard/detail/launch_record.hpp>

namespace strideguard::detail {

[[noreturn]] void throw_cuda_error(cudaError_t status, std::string_view doing);

/// Throws CudaError unless the call succeeded. `doing` finishes "CUDA failed while ...".
inline void check_cuda(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) throw_cuda_error(status, doing);
}

[[noreturn]] void throw_launch_error(cudaError_t status, const LaunchRecord& launch);
/// In synchronous mode, waits for its stream, unless that is being captured.
[[gnu::cold]] void wait_if_synchronous(const LaunchRecord& launch, const char* doing);

/// Every launch goes through this. start() returns the launch's own status, since cudaGetLastError
/// could be an older one of the caller's.
template <class Start>
void checked_launch(const LaunchRecord& launch, const Start& start) {
  const bool may_wait = !launch_history.is_asynchronous.load(std::memory_order_relaxed);
  if (may_wait) wait_if_synchronous(launch, "running other work, before ");
  remember(launch);  // Before the driver's work empties the cache.
  const cudaError_t status = start();
  if (status != cudaSuccess) throw_launch_error(status, launch);
  if (may_wait) wait_if_synchronous(launch, "running ");
}

}  // namespace strideguard::detail
