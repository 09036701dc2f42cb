#pragma once

#include <cstddef>

#ifdef __CUDACC__
#include <cuda_pipeline_primitives.h>
#endif

#include "common/words.hpp"

// Copies from global to shared memory that a thread does not wait for.

namespace strideguard::detail {

/// Starts to copy an aligned cell of 4, 8 or 16 bytes to shared memory, which takes no register
/// from Ampere on.
template <class Cell>
STRIDEGUARD_HOST_DEVICE void start_staging(Cell* staged, const std::byte* address) {
#ifdef __CUDA_ARCH__
  __pipeline_memcpy_async(staged, address, sizeof(Cell));
#else
  *staged = load<Cell>(address);
#endif
}

/// Waits for the copies that this thread has started.
STRIDEGUARD_HOST_DEVICE void finish_staging() {
#ifdef __CUDA_ARCH__
  __pipeline_commit();
  __pipeline_wait_prior(0);
#endif
}

}  // namespace strideguard::detail
