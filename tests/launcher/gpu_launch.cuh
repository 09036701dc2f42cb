#pragma once

#include <cuda_runtime.h>

#include <strideguard/detail/cuda_check.hpp>

#include "kernels.cuh"

namespace strideguard::testing {

inline void must(cudaError_t status) { detail::check_cuda(status, "setting a test up"); }

template <class T>
__global__ void increment(T* values, std::int64_t count) {
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += std::int64_t{gridDim.x} * blockDim.x) {
    ++values[i];
  }
}

/// A test with a stream of its own, and a quiet log.
class GpuLaunch : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    reset_copy_stats();
    set_log_handler([](std::string_view) {});
  }
  void TearDown() override {
    if (stream != nullptr) must(cudaStreamDestroy(stream));
    set_log_handler({});
  }

  cudaStream_t stream = nullptr;
};

}  // namespace strideguard::testing
