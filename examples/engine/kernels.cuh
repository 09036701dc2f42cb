#pragma once

// Five kernels of an inference engine, written as they would be without strideguard.

#include <cub/block/block_reduce.cuh>
#include <cuda_fp16.h>

#include <cstdint>

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result, bugprone-narrowing-conversions)
namespace engine {

inline constexpr int norm_threads = 256;

struct alignas(16) Eight {
  __half lanes[8];
};

/// A block for each token. Rows of x are `pitch` apart, and are read eight elements at a time.
__global__ void rms_norm(const __half* x, const __half* weight, __half* out, std::int64_t pitch,
                         int hidden, float epsilon) {
  const auto* row = reinterpret_cast<const Eight*>(x + blockIdx.x * pitch);
  auto* result = reinterpret_cast<Eight*>(out + std::int64_t{blockIdx.x} * hidden);
  const int vectors = (hidden + 7) / 8;
  float squares = 0;
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    const Eight values = row[i];
    for (const __half each : values.lanes) squares += __half2float(each) * __half2float(each);
  }
  using Reduce = cub::BlockReduce<float, norm_threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ float scale;
  squares = Reduce(storage).Sum(squares);
  if (threadIdx.x == 0) scale = rsqrtf(squares / hidden + epsilon);
  __syncthreads();
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    Eight values = row[i];
    const Eight factors = reinterpret_cast<const Eight*>(weight)[i];
    for (int lane = 0; lane < 8; ++lane)
      values.lanes[lane] =
          __half2float(values.lanes[lane]) * scale * __half2float(factors.lanes[lane]);
    result[i] = values;
  }
}

/// Each row of x has a gate and then a value, of `width` each. Its offsets have 32 bits.
__global__ void silu_and_multiply(const __half* x, __half* out, int width) {
  const int token = blockIdx.x;
  for (int i = threadIdx.x; i < width; i += blockDim.x) {
    const float gate = x[token * 2 * width + i];
    out[token * width + i] =
        gate / (1 + __expf(-gate)) * __half2float(x[token * 2 * width + width + i]);
  }
}

__device__ inline void rotate(__half* heads, int count, int head_size, const float* angles) {
  const int half = head_size / 2;
  for (int i = threadIdx.x; i < count * half; i += blockDim.x) {
    __half* pair = heads + i / half * head_size + i % half;
    const float cosine = angles[i % half];
    const float sine = angles[half + i % half];
    const float first = pair[0];
    const float second = pair[half];
    pair[0] = first * cosine - second * sine;
    pair[half] = second * cosine + first * sine;
  }
}

/// Rotates each token's queries in place, and its keys if there are any.
__global__ void rope(const std::int64_t* positions, const float* angles, __half* query, __half* key,
                     std::int64_t query_pitch, std::int64_t key_pitch, int heads, int key_heads,
                     int head_size) {
  const float* own = angles + positions[blockIdx.x] * head_size;
  rotate(query + blockIdx.x * query_pitch, heads, head_size, own);
  if (key != nullptr) rotate(key + blockIdx.x * key_pitch, key_heads, head_size, own);
}

/// Copies each token's keys to its slot of a cache of [pages, page_size, width]. A slot of -1 is
/// padding.
__global__ void write_cache(const __half* key, const std::int64_t* slots, __half* cache,
                            std::int64_t key_pitch, std::int64_t page_pitch, int page_size,
                            int width) {
  const std::int64_t slot = slots[blockIdx.x];
  if (slot < 0) return;
  __half* to = cache + slot / page_size * page_pitch + slot % page_size * width;
  for (int i = threadIdx.x; i < width; i += blockDim.x) to[i] = key[blockIdx.x * key_pitch + i];
}

/// x and out are [batch, channels, length], and the weight is [channels, taps].
struct ConvParams {
  int length;
  int taps;
  std::int64_t x_batch;
  std::int64_t x_channel;
  std::int64_t out_batch;
  std::int64_t out_channel;
  const float* x;
  const float* weight;
  float* out;
};

/// A causal convolution of each channel by itself, with a block for each batch and channel.
__global__ void convolve(ConvParams params) {
  const float* x = params.x + blockIdx.x * params.x_batch + blockIdx.y * params.x_channel;
  const float* weight = params.weight + blockIdx.y * params.taps;
  float* out = params.out + blockIdx.x * params.out_batch + blockIdx.y * params.out_channel;
  for (int at = threadIdx.x; at < params.length; at += blockDim.x) {
    float sum = 0;
    for (int tap = 0; tap < params.taps; ++tap) {
      if (at - tap >= 0) sum += weight[tap] * x[at - tap];
    }
    out[at] = sum;
  }
}

}  // namespace engine
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result, bugprone-narrowing-conversions)
