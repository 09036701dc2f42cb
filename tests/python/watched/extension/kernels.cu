#include <array>
#include <cstdlib>
#include <utility>

#include "kernels.hpp"

namespace {

constexpr int threads = 256;

template <class... Parameters, std::size_t... Index>
void call_with(void (*body)(int, int, Parameters...), int block, int thread, void** values,
               std::index_sequence<Index...>) {
  body(block, thread, *static_cast<Parameters*>(values[Index])...);
}

template <auto Body, class... Parameters>
Emulation emulation_of(void (*)(Parameters...)) {
  return {{sizeof(Parameters)...}, [](int block, int thread, void** values) {
            call_with(Body, block, thread, values, std::index_sequence_for<Parameters...>());
          }};
}

__host__ __device__ void flat_body(int row, int col, const float* x, float* out, int cols) {
  if (col < cols) out[row * cols + col] = 2 * x[row * cols + col];
}

__host__ __device__ void pitched_body(int row, int col, const float* x, float* out, int cols,
                                      std::int64_t pitch) {
  if (col < cols) out[row * cols + col] = 2 * x[row * pitch + col];
}

__host__ __device__ void strided_body(int row, int col, StridedArguments a) {
  if (col < a.cols) a.out[row * a.cols + col] = 2 * a.x[row * a.row_stride + col * a.col_stride];
}

__host__ __device__ void elementwise_body(int block, int thread, const float* x, float* out,
                                          int count) {
  const int at = block * threads + thread;
  if (at < count) out[at] = 2 * x[at];
}

__host__ __device__ void add_column_body(int row, int col, float* x, int cols) {
  if (col < cols) x[row * cols + col] += static_cast<float>(col);
}

__host__ __device__ void vectors_body(int block, int thread, const float4* x, float4* out,
                                      int count) {
#ifndef __CUDA_ARCH__
  if (reinterpret_cast<std::uintptr_t>(x) % sizeof(float4) != 0) std::abort();
#endif
  const int at = block * threads + thread;
  if (at >= count) return;
  const float4 four = x[at];
  out[at] = {2 * four.x, 2 * four.y, 2 * four.z, 2 * four.w};
}

__host__ __device__ void lookup_body(int row, int col, const float* table, const std::int64_t* ids,
                                     float* out, int cols) {
  if (col < cols) out[row * cols + col] = table[ids[row] * cols + col];
}

__host__ __device__ void reciprocal_body(int block, int thread, const float* x, float* out,
                                         int count) {
  const int at = block * threads + thread;
  if (at < count) out[at] = 1 / x[at];
}

__device__ int block() { return static_cast<int>(blockIdx.x); }
__device__ int thread() { return static_cast<int>(threadIdx.x); }

}  // namespace

extern "C" {

__global__ void flat(const float* x, float* out, int cols) {
  flat_body(block(), thread(), x, out, cols);
}
__global__ void pitched(const float* x, float* out, int cols, std::int64_t pitch) {
  pitched_body(block(), thread(), x, out, cols, pitch);
}
__global__ void strided(StridedArguments arguments) { strided_body(block(), thread(), arguments); }
__global__ void elementwise(const float* x, float* out, int count) {
  elementwise_body(block(), thread(), x, out, count);
}
__global__ void add_column(float* x, int cols) { add_column_body(block(), thread(), x, cols); }
__global__ void vectors(const float4* x, float4* out, int count) {
  vectors_body(block(), thread(), x, out, count);
}
__global__ void lookup(const float* table, const std::int64_t* ids, float* out, int cols) {
  lookup_body(block(), thread(), table, ids, out, cols);
}
__global__ void reciprocal(const float* x, float* out, int count) {
  reciprocal_body(block(), thread(), x, out, count);
}

Emulation vectors_emulation = emulation_of<vectors_body>(vectors);
Emulation lookup_emulation = emulation_of<lookup_body>(lookup);
Emulation reciprocal_emulation = emulation_of<reciprocal_body>(reciprocal);
Emulation flat_emulation = emulation_of<flat_body>(flat);
Emulation pitched_emulation = emulation_of<pitched_body>(pitched);
Emulation strided_emulation = emulation_of<strided_body>(strided);
Emulation elementwise_emulation = emulation_of<elementwise_body>(elementwise);
Emulation add_column_emulation = emulation_of<add_column_body>(add_column);

void launch_flat(const float* x, float* out, int rows, int cols, void* stream) {
  flat<<<rows, threads, 0, static_cast<cudaStream_t>(stream)>>>(x, out, cols);
}

void launch_pitched(const float* x, float* out, int rows, int cols, std::int64_t pitch,
                    void* stream) {
  std::array<void*, 4> values{static_cast<void*>(&x), static_cast<void*>(&out), &cols, &pitch};
  cudaLaunchKernel(pitched, rows, threads, values.data(), 0, static_cast<cudaStream_t>(stream));
}

void launch_strided(const StridedArguments& arguments, int rows, void* stream) {
  cudaLaunchConfig_t config{};
  config.gridDim = rows;
  config.blockDim = threads;
  config.stream = static_cast<cudaStream_t>(stream);
  cudaLaunchKernelEx(&config, strided, arguments);
}

void launch_elementwise(const float* x, float* out, int count, void* stream) {
  const int blocks = (count + threads - 1) / threads;
  elementwise<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(x, out, count);
}

void launch_vectors(const float* x, float* out, int count, void* stream) {
  const int blocks = (count / 4 + threads - 1) / threads;
  vectors<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(
      reinterpret_cast<const float4*>(x), reinterpret_cast<float4*>(out), count / 4);
}

void launch_lookup(const float* table, const std::int64_t* ids, float* out, int rows, int cols,
                   void* stream) {
  lookup<<<rows, threads, 0, static_cast<cudaStream_t>(stream)>>>(table, ids, out, cols);
}

void launch_reciprocal(const float* x, float* out, int count, void* stream) {
  const int blocks = (count + threads - 1) / threads;
  reciprocal<<<blocks, threads, 0, static_cast<cudaStream_t>(stream)>>>(x, out, count);
}

void launch_add_column(float* x, int rows, int cols, void* stream) {
  add_column<<<rows, threads, 0, static_cast<cudaStream_t>(stream)>>>(x, cols);
}
}
