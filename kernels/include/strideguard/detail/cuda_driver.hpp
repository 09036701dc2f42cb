#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/text.hpp>

// The driver is reached through the runtime, so that a program links and starts without one.

namespace strideguard::detail {

template <class Pointer>
Pointer driver_function(const char* name) {
  constexpr int api_version = 12040;
  void* address = nullptr;
  check_cuda(cudaGetDriverEntryPointByVersion(name, &address, api_version, cudaEnableDefault),
             concat("looking up ", name));
  if (address == nullptr)
    throw_cuda_error(cudaErrorInsufficientDriver, concat("looking up ", name));
  return reinterpret_cast<Pointer>(address);
}

/// The two interfaces number their errors alike.
inline void check_cuda(CUresult status, std::string_view doing) {
  check_cuda(static_cast<cudaError_t>(status), doing);
}

}  // namespace strideguard::detail
