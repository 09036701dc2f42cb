#pragma once

#include <cstdint>

#include "common/host_tuning.hpp"
#include "copy/host/simd.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {

/// Tests change these, to reach every path with small tensors.
struct HostCopyOptions {
  const CopyKernels* kernels = &copy_kernels().front();
  int threads = 0;  ///< The most to use; 0 for every core that this thread may run on.
  std::int64_t bytes_per_thread = tuning::host_copy_bytes_per_thread;
  std::int64_t tile_bytes = tuning::host_copy_tile_bytes;
  std::int64_t min_streamed_bytes = tuning::host_least_streamed_bytes;
};

void copy_on_host(const CopyPlan& plan, const HostCopyOptions& options = {});

}  // namespace strideguard::detail
