#pragma once

#include "common/start.cuh"
#include "copy/gpu/boxes.hpp"

namespace strideguard::detail {

template <class Copy>
__global__ void __launch_bounds__(tuning::max_box_threads, tuning::box_resident_blocks)
    boxes_kernel(const __grid_constant__ Copy copy) {
  extern __shared__ Word<tuning::vector_bytes> shared[];
  const auto thread = static_cast<int>(threadIdx.x);
  const Box box = copy.locate(blockIdx.x, reinterpret_cast<std::byte*>(shared));
  copy.list_source_runs(box, thread);
  __syncthreads();
  copy.read(box, thread);
  __syncthreads();
  copy.write(box, thread);
}

template <class Copy>
void start_boxes(const BoxPlan& plan, const Copy& copy, cudaStream_t stream) {
  start(boxes_kernel<Copy>,
        {plan.boxes(), plan.threads, plan.shared_bytes(), tuning::box_shared_percent}, stream,
        copy);
}

}  // namespace strideguard::detail
