// Copies beside a device memcpy, and reductions beside cuBLAS.

#include <cublas_v2.h>
#include <cuda_bf16.h>

#include <cmath>
#include <cstdio>
#include <optional>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/strideguard.hpp>

#include "timing.hpp"

namespace strideguard::bench {
namespace {

using detail::check_cuda;

constexpr std::int64_t terms = std::int64_t{1} << 28;

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Error(cublasGetStatusString(status));
}

/// Values spread over (-1, 1). Zeros would draw less power, and run faster than real data.
template <class T>
__global__ void fill_kernel(T* values, std::int64_t count, std::uint64_t seed) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  std::uint64_t bits = (i + seed) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 31) * 0xBF58476D1CE4E5B9;
  if (i < count) {
    values[i] = static_cast<T>(static_cast<double>(static_cast<std::int64_t>(bits)) * 0x1p-63);
  }
}

template <class T>
View filled(const Buffer& buffer, std::uint64_t seed) {
  const View values = buffer.view(*dtype_of<T>, {terms});
  launch(fill_kernel<T>, {.grid = terms / 256, .block = 256}, values, terms, seed);
  return values;
}

class Bench {
 public:
  Bench() {
    check_cuda(cudaEventCreate(&begin_), "creating an event");
    check_cuda(cudaEventCreate(&end_), "creating an event");
    check_cublas(cublasCreate(&cublas_));
    check_cublas(cublasSetPointerMode(cublas_, CUBLAS_POINTER_MODE_DEVICE));
  }
  ~Bench() {
    cublasDestroy(cublas_);
    cudaEventDestroy(end_);
    cudaEventDestroy(begin_);
  }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  void copies() const {
    const View floats = filled<float>(a_, 1);
    copy_row("transpose float32 8192 x 8192", floats.as_strided({8192, 8192}, {1, 8192}), 0.90);
    copy_row("transpose float32 8191 x 8193", floats.as_strided({8191, 8193}, {1, 8191}));
    const View halves = filled<__nv_bfloat16>(a_, 1);
    copy_row("transpose bfloat16 16384 x 8192", halves.as_strided({16384, 8192}, {1, 16384}));
    copy_row("4096 of 12288 columns, bfloat16", halves.as_strided({16384, 4096}, {12288, 1}));
    copy_row("convert 2^28 bfloat16 to float32", halves, {}, Dtype::float32);
    copy_row("convert 2^28 bfloat16 to float8_e4m3fn", halves, {}, Dtype::float8_e4m3fn);
  }

  template <class T>
  void dot_row(Method method, cudaDataType type, std::optional<double> target = {}) const {
    const View x = filled<T>(a_, 1);
    const View y = filled<T>(b_, terms + 1);
    const Results results{values_.view(x.dtype(), {}), bounds_.view(Dtype::float64, {})};
    const cudaDataType accumulator = type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
    row(
        detail::concat(method, " dot, 2^28 ", x.dtype()), "cuBLAS", 2 * x.bytes(), target,
        [&] { dot_into(results, x, y, all_axes, {.method = method}); },
        [&] {
          check_cublas(cublasDotEx(cublas_, static_cast<int>(terms), x.data(), type, 1, y.data(),
                                   type, 1, values_.data(), type, accumulator));
        });
  }

  /// cuBLAS has no dot along an axis; the peer is its whole dot over the same bytes.
  void axis_row(std::int64_t rows, int axis) const {
    const Dims shape{rows, terms / rows};
    const View x = filled<float>(a_, 1).as_strided(shape, contiguous_strides(shape));
    const View y = filled<float>(b_, terms + 1).as_strided(shape, contiguous_strides(shape));
    const Results results{values_.view(Dtype::float32, {shape[1 - axis]}),
                          bounds_.view(Dtype::float64, {shape[1 - axis]})};
    row(
        detail::concat("kahan dot, float32 ", detail::shape_text(shape), " axis ", axis), "cuBLAS",
        2 * x.bytes(), {}, [&] { dot_into(results, x, y, axis); },
        [&] {
          check_cublas(cublasSdot(cublas_, static_cast<int>(terms), static_cast<float*>(x.data()),
                                  1, static_cast<float*>(y.data()), 1,
                                  static_cast<float*>(values_.data())));
        });
  }

 private:
  /// The peer moves as many bytes in all.
  void copy_row(const std::string& work, const View& source, std::optional<double> target = {},
                std::optional<Dtype> converted = {}) const {
    const View destination = b_.view(converted.value_or(source.dtype()), source.shape());
    const std::int64_t bytes = source.bytes() + destination.bytes();
    row(
        work, "memcpy", bytes, target,
        [&] {
          converted ? detail::copy_on(source.device(), destination, source, nullptr)
                    : copy(destination, source);
        },
        [&] {
          check_cuda(cudaMemcpyAsync(b_.data(), a_.data(), bytes / 2, cudaMemcpyDeviceToDevice),
                     "copying");
        });
  }

  void row(const std::string& work, const char* peer_name, std::int64_t bytes,
           std::optional<double> target, const std::function<void()>& ours,
           const std::function<void()>& peer) const {
    const auto seconds = take_turns(31, {[&] { return time(ours); }, [&] { return time(peer); }});
    const Timing our_time = summarise(seconds[0]);
    const Timing peer_time = summarise(seconds[1]);
    const double gigabytes = static_cast<double>(bytes) / 1e9;
    const double ratio = peer_time.median / our_time.median;
    std::printf("%-42s %6.0f %5.1f%%  %-6s %6.0f %5.1f%%  %5.2f", work.c_str(),
                gigabytes / our_time.median, our_time.spread_percent(), peer_name,
                gigabytes / peer_time.median, peer_time.spread_percent(), ratio);
    if (target) std::printf("  >= %.2f %s", *target, verdict(ratio >= *target));
    std::puts("");
  }

  /// The GPU's seconds for one call, over a few in a row. Each moves several times the L2 cache.
  double time(const std::function<void()>& work) const {
    constexpr int calls = 5;
    work();  // Keeps the GPU busy while the first timed call is being queued.
    check_cuda(cudaEventRecord(begin_), "recording an event");
    for (int i = 0; i < calls; ++i) work();
    check_cuda(cudaEventRecord(end_), "recording an event");
    check_cuda(cudaEventSynchronize(end_), "waiting for an event");
    float milliseconds = 0;
    check_cuda(cudaEventElapsedTime(&milliseconds, begin_, end_), "reading an event");
    return milliseconds / 1e3 / calls;
  }

  Buffer a_{terms * 8, current_gpu()};
  Buffer b_{terms * 8, current_gpu()};
  Buffer values_{terms / 2, current_gpu()};
  Buffer bounds_{terms, current_gpu()};
  cudaEvent_t begin_ = nullptr;
  cudaEvent_t end_ = nullptr;
  cublasHandle_t cublas_ = nullptr;
};

}  // namespace

void bench_bandwidth() {
  cudaDeviceProp properties{};
  check_cuda(cudaGetDeviceProperties(&properties, current_gpu().index), "reading the GPU's name");
  std::printf("%-42s %6s %6s  %-6s %6s %6s  %5s  %s\n", properties.name, "GB/s", "spread", "peer",
              "GB/s", "spread", "ratio", "target");
  const Bench bench;
  bench.copies();
  bench.dot_row<float>(Method::kahan, CUDA_R_32F, 0.95);
  bench.dot_row<float>(Method::pairwise, CUDA_R_32F);
  bench.dot_row<double>(Method::kahan, CUDA_R_64F);
  bench.dot_row<__nv_bfloat16>(Method::kahan, CUDA_R_16BF);
  bench.dot_row<__nv_bfloat16>(Method::pairwise, CUDA_R_16BF);
  bench.axis_row(65536, 1);
  bench.axis_row(65536, 0);
  bench.axis_row(terms / 8, 1);
}

}  // namespace strideguard::bench
