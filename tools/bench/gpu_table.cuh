#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <string>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/strideguard.hpp>

#include "timing.hpp"

namespace strideguard::bench {

inline constexpr std::int64_t elements = std::int64_t{1} << 28;

/// Standard normal values. Zeros would draw less power, and run faster than real data.
template <class T>
__global__ void fill_kernel(T* values, std::int64_t count, std::uint64_t seed) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const auto uniform = [&](std::uint64_t draw) {  // SplitMix64, in (0, 1].
    std::uint64_t bits = ((seed << 40) + 2 * i + draw) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return static_cast<double>(((bits ^ bits >> 31) >> 11) + 1) * 0x1p-53;
  };
  if (i < count) values[i] = static_cast<T>(sqrt(-2 * log(uniform(0))) * cospi(2 * uniform(1)));
}

template <class T>
View filled(const Buffer& buffer, std::uint64_t seed, std::int64_t count = elements) {
  const View values = buffer.view(*dtype_of<T>, {count});
  launch(fill_kernel<T>, {.grid = (count + 255) / 256, .block = 256}, values, count, seed);
  return values;
}

/// Prints rows of GPU work, each beside its peer.
class GpuTable {
 public:
  explicit GpuTable(const char* name) : name_(name) {
    detail::check_cuda(cudaEventCreate(&begin_), "creating an event");
    detail::check_cuda(cudaEventCreate(&end_), "creating an event");
    cudaDeviceProp properties{};
    detail::check_cuda(cudaGetDeviceProperties(&properties, current_gpu().index),
                       "reading the GPU's name");
    print_bandwidth_heading(properties.name);
  }
  ~GpuTable() {
    cudaEventDestroy(end_);
    cudaEventDestroy(begin_);
  }
  GpuTable(const GpuTable&) = delete;
  GpuTable& operator=(const GpuTable&) = delete;

  void row(const std::string& work, const char* peer_name, std::int64_t bytes,
           const std::function<void()>& ours, const std::function<void()>& peer) const {
    print_bandwidth_row(
        {name_, work, peer_name, bytes}, [&] { return time(ours); }, [&] { return time(peer); });
  }

 private:
  /// The GPU's seconds for one call, after a read that leaves nothing of it in the L2 cache. That
  /// read also keeps the GPU busy while the call is being queued.
  double time(const std::function<void()>& work) const {
    using detail::check_cuda;
    sum_into({total_.view(Dtype::float32, {})}, ballast_values_, all_axes);
    check_cuda(cudaEventRecord(begin_), "recording an event");
    work();
    check_cuda(cudaEventRecord(end_), "recording an event");
    check_cuda(cudaEventSynchronize(end_), "waiting for an event");
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, begin_, end_), "reading an event");
    return milliseconds / 1e3;
  }

  const char* name_;
  Buffer ballast_{elements * 4, current_gpu()};
  View ballast_values_ = filled<float>(ballast_, 0);
  Buffer total_{4, current_gpu()};
  cudaEvent_t begin_ = nullptr;
  cudaEvent_t end_ = nullptr;
};

}  // namespace strideguard::bench
