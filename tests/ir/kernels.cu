// Compiled to LLVM IR, and judged in judge_test.cpp. Nothing launches them.

#include "cuda_prelude.hpp"

namespace {

__device__ int thread_index() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }
__device__ int thread_count() { return static_cast<int>(gridDim.x * blockDim.x); }
__device__ int block_index() { return static_cast<int>(blockIdx.x); }
__device__ int lane_index() { return static_cast<int>(threadIdx.x); }

}  // namespace

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): as kernels are often written.

__global__ void add(const float* x, const float* y, float* out, int n) {
  const int i = thread_index();
  if (i < n) out[i] = x[i] + y[i];
}

__global__ void pick_label(const float* logits, const long* labels, float* out, int cols,
                           long ignored) {
  const long label = labels[block_index()];
  if (label != ignored) out[block_index()] = logits[block_index() * cols + label];
}

__global__ void take_rows(const float* table, const int* ids, float* out, int cols) {
  for (int col = lane_index(); col < cols; col += static_cast<int>(blockDim.x))
    out[block_index() * cols + col] = table[ids[block_index()] * cols + col];
}

__global__ void sum_segments(const float* x, const int* order, const int* starts, float* out) {
  float sum = 0;
  for (int i = starts[block_index()]; i < starts[block_index() + 1]; ++i) sum += x[order[i]];
  out[block_index()] = sum;
}

__global__ void next_in_place(int* ids) { ids[ids[block_index()]] = 0; }

__global__ void unmasked_copy(const float* x, float* out) {
  out[thread_index()] = x[thread_index()];
}

__global__ void add_index(const float* x, float* out, int n) {
  const int i = thread_index();
  if (i < n) out[i] = x[i] + static_cast<float>(i);
}

__global__ void scale_by(const float* x, const float* factor, float* out, int n) {
  const int i = thread_index();
  if (i < n) out[i] = x[i] * *factor;
}

__global__ void grid_stride(const float* x, float* out, int n) {
  for (int i = thread_index(); i < n; i += thread_count()) out[i] = 2 * x[i];
}

__global__ void unsigned_grid_stride(float* out, unsigned n) {
  for (unsigned i = thread_index(); i < n; i += thread_count()) out[i] = 0;
}

__global__ void copy_rows(const float* x, float* out, int pitch, int cols) {
  const int row = block_index();
  for (int col = lane_index(); col < cols; col += static_cast<int>(blockDim.x))
    out[row * cols + col] = x[row * pitch + col];
}

__global__ void rows_by_128(const float* x, float* out, long pitch, int cols) {
  const int row = block_index();
  for (int col = lane_index(); col < cols; col += 128) out[row * cols + col] = x[row * pitch + col];
}

__global__ void wide_rows_by_128(const float* x, float* out, long pitch, long cols) {
  const long row = block_index();
  for (long col = lane_index(); col < cols; col += 128)
    out[row * cols + col] = x[row * pitch + col];
}

__global__ void dense_rows(const float* x, float* out, int cols) {
  const int row = block_index();
  for (int col = lane_index(); col < cols; col += static_cast<int>(blockDim.x))
    out[row * cols + col] = x[row * cols + col] * x[row * cols];
}

__global__ void double_with_one_pitch(const float* x, float* out, int pitch, int cols) {
  const int at = block_index() * pitch + lane_index();
  if (lane_index() < cols) out[at] = 2 * x[at];
}

__global__ void copy_columns(const float* x, float* out, int first, int end) {
  const int at = 8 * block_index() + lane_index();
  if (lane_index() >= first && lane_index() < end) out[at] = x[at];
}

__global__ void fixed_pitch(const float* x, float* out) {
  out[block_index() * 32 + lane_index()] = x[block_index() * 96 + lane_index()];
}

__global__ void tiles(const float* x, float* out, long row_stride, long col_stride, int rows,
                      int cols) {
  const int row = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
  const int col = thread_index();
  if (row < rows && col < cols) out[row * cols + col] = x[row * row_stride + col * col_stride];
}

__global__ void column_major(const float* x, float* out, int rows, int cols) {
  float total = 0;
  if (thread_index() >= rows) return;
  for (int col = 0; col < cols; ++col) total += x[col * rows + thread_index()];
  out[thread_index()] = total;
}

__global__ void div_mod(const float* x, const float* bias, float* out, int pitch, int cols, int n) {
  const int i = thread_index();
  if (i < n) out[i] = x[i / cols * pitch + i % cols] + bias[i % cols];
}

__global__ void pool_pairs(const float* x, float* out, int pitch, int cols, int n) {
  for (int i = thread_index(); i < n; i += thread_count()) {
    const float* corner = x + 2 * (i / cols) * pitch + 2 * (i % cols);
    out[i] = corner[0] + corner[1] + corner[pitch] + corner[pitch + 1];
  }
}

__global__ void join(const float* x, const float* y, float* out, int cols, int n) {
  for (int i = thread_index(); i < n; i += thread_count()) {
    const int row = i / (2 * cols);
    const int col = i % (2 * cols);
    out[i] = col < cols ? x[row * cols + col] : y[row * cols + col - cols];
  }
}

__global__ void double_in_place(float* x, int pitch, int cols, int n) {
  for (int i = thread_index(); i < n; i += thread_count()) x[i / cols * pitch + i % cols] *= 2;
}

__global__ void from_offset(const float* x, float* out, int pitch, int offset) {
  out[thread_index()] = x[block_index() * pitch + offset + lane_index()];
}

__global__ void fill_slots(float* cache, const int* slots, int pitch) {
  cache[slots[block_index()] * pitch + lane_index()] = 1;
}

__global__ void by_fours(const float* x, float* out, int n) {
  const int i = thread_index();
  if (i < n / 4) reinterpret_cast<float4*>(out)[i] = reinterpret_cast<const float4*>(x)[i];
  if (i < n % 4) out[n - 1 - i] = x[n - 1 - i];
}

__global__ void by_fours_if_aligned(const float* x, float* out) {
  if (reinterpret_cast<size_t>(x) % 16 == 0) {
    const float4 four = reinterpret_cast<const float4*>(x)[thread_index()];
    out[thread_index()] = four.x + four.y + four.z + four.w;
  } else {
    out[thread_index()] = x[4 * thread_index() + 3];
  }
}

__global__ void add_channels(const float* x, const float* bias, float* out) {
  out[thread_index()] = x[thread_index()] + bias[thread_index() % 3];
}

__global__ void swap_pairs(const float* x, float* out) {
  const float2 pair = reinterpret_cast<const float2*>(x)[thread_index()];
  reinterpret_cast<float2*>(out)[thread_index()] = {pair.y, pair.x};
}

__global__ void first_of_rows(const char* x, char* out, unsigned pitch) {
  out[blockIdx.x] = x[blockIdx.x * pitch];
}

__global__ void packed_rows(const float* x, const int* starts, float* out, int pitch, int cols) {
  float total = 0;
  if (lane_index() >= cols) return;
  for (int row = starts[block_index()]; row < starts[block_index() + 1]; ++row)
    total += x[row * pitch + lane_index()];
  out[block_index() * cols + lane_index()] = total;
}

__global__ void scatter(const float* x, const int* index, float* out) {
  out[index[thread_index()]] = x[thread_index()];
}

__global__ void racy_sum(const float* x, float* total) { total[lane_index()] += x[thread_index()]; }

__global__ void racy_groups(float* totals, int groups) { totals[block_index() % groups] += 1; }

__global__ void atomic_sum(const float* x, float* total) {
  atomicAdd(total + lane_index(), x[thread_index()]);
}

__global__ void locked_sum(const float* x, volatile float* total, int* lock) {
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  *total = *total + x[block_index()];
  atomicCAS(lock, 1, 0);
}

__global__ void optional_bias(const float* bias, float* out) {
  out[thread_index()] = bias != nullptr ? bias[thread_index()] : 0;
}

__global__ void noisy(float* out, int seed, float scale, int n) {
  if (thread_index() < n) out[thread_index()] = static_cast<float>(seed ^ thread_index()) * scale;
}

__device__ void elsewhere(const float* x);
__global__ void hands_on(const float* x, float* out) {
  elsewhere(x);
  out[thread_index()] = 0;
}

/// As PyTorch's packed accessors are.
struct Accessor {
  float* data;
  int sizes[2];
  int strides[2];
};
__global__ void takes_accessors(Accessor x, Accessor out) {
  if (lane_index() >= out.sizes[1]) return;
  out.data[block_index() * out.strides[0] + lane_index()] =
      x.data[block_index() * x.strides[0] + lane_index() * x.strides[1]];
}

struct Table {
  float* members[4];
};
__global__ void from_table(Table table, int which) { table.members[which][thread_index()] = 0; }

__constant__ int constant_pitch;
__global__ void pitch_in_constant(const float* x, float* out) {
  out[thread_index()] = x[block_index() * constant_pitch + lane_index()];
}

__device__ int global_pitch;
__global__ void pitch_in_global(const float* x, float* out) {
  out[thread_index()] = x[block_index() * global_pitch + lane_index()];
}

__global__ void pitch_in_tensor(const float* x, float* out, const int* pitch) {
  out[thread_index()] = x[block_index() * *pitch + lane_index()];
}

__global__ void narrowed_pitch(const char* x, char* out, long pitch) {
  const int start = static_cast<int>(blockIdx.x * pitch);
  out[blockIdx.x] = x[start];
}

__global__ void narrowed_index(const float* x, float* out) {
  const size_t i = static_cast<size_t>(blockIdx.x) * blockDim.x + threadIdx.x;
  out[i] = x[static_cast<unsigned>(i)];
}

__global__ void product_pitch(const char* x, char* out, unsigned heads, unsigned size) {
  out[blockIdx.x] = x[static_cast<size_t>(blockIdx.x) * (heads * size)];
}

__global__ void rows_of_fours(const float4* x, float4* out, int pitch) {
  out[thread_index()] = x[block_index() * pitch + lane_index()];
}

__global__ void rows_of_pairs(const float2* x, float2* out, int pitch) {
  out[thread_index()] = x[block_index() * (pitch / 2) + lane_index()];
}

__global__ void wide_grid_stride(float* out, long n) {
  for (long i = static_cast<long>(blockIdx.x) * blockDim.x + threadIdx.x; i < n;
       i += static_cast<long>(gridDim.x) * blockDim.x)
    out[i] = 0;
}

__global__ void store_tiles(float* out, int cols) {
  float* tile = out + 128 * (blockIdx.x * cols + blockIdx.y);
  for (int row = 8 * lane_index(); row < 8 * lane_index() + 8; ++row) {
    float4* part = reinterpret_cast<float4*>(tile + row * cols) + 2 * threadIdx.y;
    part[0] = part[1] = {static_cast<float>(row), 0, 0, 0};
  }
}

// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

namespace fill {

template <typename T>
__global__ void zeros(T* out) {
  out[thread_index()] = 0;
}
template __global__ void zeros(float*);
template __global__ void zeros(double*);

}  // namespace fill
