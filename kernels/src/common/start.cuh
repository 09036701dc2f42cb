#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/gpu.hpp>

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
  bool starts_early = false;  ///< Only start_early() sets it.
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
  std::array<cudaLaunchAttribute, 2> attributes{};
  config.attrs = attributes.data();
  const auto add_attribute = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes.at(config.numAttrs).id = id;
    return attributes.at(config.numAttrs++).val;
  };
  if (grid.shared_percent > 0) {
    add_attribute(cudaLaunchAttributePreferredSharedMemoryCarveout).sharedMemCarveout =
        grid.shared_percent;
  }
  if (grid.starts_early) {
    add_attribute(cudaLaunchAttributeProgrammaticStreamSerialization)
        .programmaticStreamSerializationAllowed = 1;
  }
  checked_launch({"a strideguard copy or reduction", nullptr, 0, stream},
                 [&] { return cudaLaunchKernelEx(&config, kernel, arguments...); });
}

/// Waits until the kernel before this one in the stream has ended, and its writes can be seen.
__device__ inline void follow_earlier_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel be set up while this one runs. It is only for a kernel that is followed by
/// another of ours, which is sure to wait.
__device__ inline void let_later_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// As start(), for a kernel whose every thread calls follow_earlier_kernel() before it touches
/// global memory. From Hopper on, it is then set up while the kernel before it winds down, which
/// CUDA calls a programmatic dependent launch. Such a launch also takes the host a fifth less time.
template <auto Kernel, class... Arguments>
void start_early(Grid grid, cudaStream_t stream, const Arguments&... arguments) {
  // The code decides, and not the GPU: a new GPU may be running PTX that has no such wait.
  thread_local int known_gpu = -1;
  thread_local bool waits = false;
  if (const int gpu = current_gpu().index; gpu != known_gpu) {
    cudaFuncAttributes code{};
    check_cuda(cudaFuncGetAttributes(&code, Kernel), "loading a strideguard kernel");
    waits = code.ptxVersion >= 90;
    known_gpu = gpu;
  }
  grid.starts_early = waits;
  start(Kernel, grid, stream, arguments...);
}

}  // namespace strideguard::detail
