// Small kernels in many styles, for the oracle to launch at random. They are never run on a GPU.
// Those under "Faulty" are wrong on purpose, though the views decide what is in bounds.

#include "../cuda_prelude.hpp"

#define KERNEL extern "C" __global__ void

namespace {

__device__ int global_x() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }
__device__ int global_y() { return static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y); }
__device__ int global_z() { return static_cast<int>(blockIdx.z * blockDim.z + threadIdx.z); }
__device__ int block_x() { return static_cast<int>(blockIdx.x); }
__device__ int thread_x() { return static_cast<int>(threadIdx.x); }
__device__ int block_size() { return static_cast<int>(blockDim.x); }
__device__ int grid_size() { return static_cast<int>(gridDim.x * blockDim.x); }

}  // namespace

struct Particle {
  float position[3];
  float velocity[3];
  int kind;
};

// Offsets are computed in 32 bits, as they are in most kernels.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)

// Flat.

KERNEL flat_add(const float* a, const float* b, float* out, int n) {
  const int i = global_x();
  if (i < n) out[i] = a[i] + b[i];
}

KERNEL early_return(const double* in, double* out, int begin, int end) {
  const int i = global_x();
  if (i < begin) return;
  if (i >= end) return;
  out[i - begin] = in[i];
}

KERNEL scale_in_place(float* x, float factor, int n) {
  const int i = global_x();
  if (i < n) x[i] *= factor;
}

KERNEL grid_stride_int(const float* in, float* out, int n) {
  for (int i = global_x(); i < n; i += grid_size()) out[i] += in[i];
}

KERNEL grid_stride_unsigned(const short* in, short* out, unsigned n) {
  for (unsigned i = global_x(); i < n; i += grid_size()) out[i] = in[i];
}

KERNEL grid_stride_size_t(const char* in, char* out, size_t n) {
  const size_t step = size_t{gridDim.x} * blockDim.x;
  for (size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < n; i += step) out[i] = in[i];
}

KERNEL four_for_each_thread(const float* in, float* out, int n) {
  for (int k = 0; k < 4; ++k) {
    const int i = (block_x() * 4 + k) * block_size() + thread_x();
    if (i < n) out[i] = in[i];
  }
}

KERNEL chunk_for_each_block(const float* in, float* out, int n, int chunk) {
  const int end = min(n, (block_x() + 1) * chunk);
  for (int i = block_x() * chunk + thread_x(); i < end; i += block_size()) out[i] = in[i];
}

// Several axes.

KERNEL pitched_copy(const float* in, float* out, int rows, int columns, int pitch) {
  const int row = global_y();
  const int column = global_x();
  if (row < rows && column < columns) out[row * columns + column] = in[row * pitch + column];
}

KERNEL transpose(const float* in, float* out, int rows, int columns) {
  const int row = global_y();
  const int column = global_x();
  if (row < rows && column < columns) out[column * rows + row] = in[row * columns + column];
}

KERNEL fill_volume(float* out, int depth, int height, int width) {
  if (global_z() >= depth || global_y() >= height || global_x() >= width) return;
  out[(global_z() * height + global_y()) * width + global_x()] = 1;
}

KERNEL both_strides(const float* in, float* out, int rows, int columns, long row_stride,
                    long column_stride) {
  for (int row = block_x(); row < rows; row += static_cast<int>(gridDim.x)) {
    for (int column = thread_x(); column < columns; column += block_size()) {
      out[row * columns + column] = in[row * row_stride + column * column_stride];
    }
  }
}

KERNEL div_mod(const float* in, const float* bias, float* out, int n, int columns, int pitch) {
  const int i = global_x();
  if (i < n) out[i] = in[i / columns * pitch + i % columns] + bias[i % columns];
}

KERNEL div_mod_three_axes(const float* in, float* out, unsigned n, unsigned height,
                          unsigned width) {
  for (unsigned i = global_x(); i < n; i += grid_size()) {
    const unsigned x = i % width;
    const unsigned y = i / width % height;
    const unsigned z = i / width / height;
    out[(z * width + x) * height + y] = in[i];
  }
}

KERNEL warp_for_each_row(const float* in, float* out, int rows, int columns, int pitch) {
  const int row = global_x() >> 3;
  if (row >= rows) return;
  for (int j = global_x() & 7; j < columns; j += 8) out[row * columns + j] = in[row * pitch + j];
}

KERNEL matmul(const float* a, const float* b, float* c, int m, int n, int k) {
  const int row = global_y();
  const int column = global_x();
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}

KERNEL diagonal(const float* in, float* out, int n, int pitch) {
  const int i = global_x();
  if (i < n) out[i] = in[i * pitch + i];
}

// Wide accesses.

KERNEL float4_with_tail(const float* in, float* out, int n) {
  for (int i = global_x(); i < n / 4; i += grid_size()) {
    reinterpret_cast<float4*>(out)[i] = reinterpret_cast<const float4*>(in)[i];
  }
  const int tail = n / 4 * 4 + global_x();
  if (tail < n) out[tail] = in[tail];
}

KERNEL float2_rows(const float* in, float* out, int columns, int pitch) {
  const auto* row = reinterpret_cast<const float2*>(in + block_x() * pitch);
  if (thread_x() * 2 + 1 >= columns) return;
  const float2 pair = row[thread_x()];
  out[global_x()] = pair.x + pair.y;
}

KERNEL float4_if_aligned(float* out, int n) {
  const int i = global_x() * 4;
  if (reinterpret_cast<size_t>(out) % 16 == 0 && i + 4 <= n) {
    *reinterpret_cast<float4*>(out + i) = {1, 2, 3, 4};
  } else {
    for (int j = i; j < min(i + 4, n); ++j) out[j] = 1;
  }
}

KERNEL copy_structs(const Particle* in, Particle* out, int n) {
  const int i = global_x();
  if (i < n) out[n - 1 - i] = in[i];
}

KERNEL read_fields(const Particle* in, float* out, int n) {
  const int i = global_x();
  if (i < n) out[i] = in[i].velocity[threadIdx.y % 3];
}

KERNEL clear_rows(float* out, int rows, int columns, int pitch) {
  const int row = global_x();
  if (row < rows && columns > 0) __builtin_memset(out + row * pitch, 0, columns * sizeof(float));
}

// Neighbours.

KERNEL stencil(const float* in, float* out, int n) {
  const int i = global_x();
  if (i > 0 && i < n - 1) out[i] = in[i - 1] + in[i] + in[i + 1];
}

KERNEL clamped_stencil(const float* in, float* out, int rows, int columns) {
  const int y = global_y();
  const int x = global_x();
  if (y >= rows || x >= columns) return;
  out[y * columns + x] =
      in[max(y - 1, 0) * columns + x] + in[y * columns + min(x + 1, columns - 1)];
}

KERNEL periodic_shift(const float* in, float* out, int n, int shift) {
  const int i = global_x();
  if (i < n) out[i] = in[(i + shift) % n] + in[i == 0 ? n - 1 : i - 1];
}

KERNEL tile_with_halo(const float* in, float* out, int n) {
  __shared__ float tile[1026];
  const int i = global_x();
  if (i < n) tile[thread_x() + 1] = in[i];
  if (thread_x() == 0 && i > 0 && i <= n) tile[0] = in[i - 1];
  if (thread_x() == block_size() - 1 && i + 1 < n) tile[thread_x() + 2] = in[i + 1];
  __syncthreads();
  if (i < n) out[i] = tile[thread_x()] + tile[thread_x() + 2];
}

KERNEL convolve(const float* in, const float* weights, float* out, int n, int radius) {
  const int i = global_x();
  if (i >= n) return;
  float sum = 0;
  for (int k = -radius; k <= radius; ++k) {
    if (i + k < 0 || i + k >= n) continue;
    sum += in[i + k] * weights[k + radius];
  }
  out[i] = sum;
}

KERNEL mirror(const float* in, float* out, int n, int centre) {
  const int i = global_x();
  if (i < n) out[i] = in[i < centre ? centre - i : i - centre];
}

KERNEL butterfly(const float* in, float* out, int n, int distance) {
  const int i = global_x();
  if (i < n && (i ^ distance) < n) out[i] = in[i ^ distance];
}

// Loops.

KERNEL count_down(const float* in, float* out, int n) {
  for (int i = n - 1 - global_x(); i >= 0; i -= grid_size()) out[i] = in[i];
}

KERNEL walk_backwards(const float* last, float* out, int n) {
  const int i = global_x();
  if (i < n) out[i] = last[-i];
}

KERNEL lower_triangle(const float* in, float* packed, int n) {
  const int row = global_x();
  if (row >= n) return;
  for (int j = 0; j <= row; ++j) packed[row * (row + 1) / 2 + j] = in[row * n + j];
}

KERNEL upper_triangle(float* out, int n, int pitch) {
  for (int j = block_x() + thread_x(); j < n; j += block_size()) out[block_x() * pitch + j] = 1;
}

KERNEL break_at_limit(const float* in, float* out, int count, int limit) {
  for (int k = 0; k < count; ++k) {
    const int i = global_x() * count + k;
    if (i >= limit) break;
    if (k % 3 == 1) continue;
    out[i] = in[i];
  }
}

KERNEL break_at_value(const float* in, int* out, int n) {
  int i = thread_x();
  while (i < n && in[i] > 0) ++i;
  out[i] = 1;
}

KERNEL advance_pointers(const float* in, float* out, int count, int step) {
  in += global_x();
  out += global_x() * count;
  for (int k = 0; k < count; ++k, in += step) *out++ = *in;
}

KERNEL until_end_pointer(const float* in, float* out, unsigned columns) {
  const float* row = in + blockIdx.x * columns;
  float sum = 0;
  for (const float* p = row; p != row + columns; ++p) sum += *p;
  out[blockIdx.x] = sum;
}

KERNEL halving_tree(float* x, int pitch) {
  float* row = x + block_x() * pitch;
  for (int half = block_size() / 2; half > 0; half /= 2) {
    if (thread_x() < half) row[thread_x()] += row[thread_x() + half];
    __syncthreads();
  }
}

KERNEL at_least_once(float* out, int n) {
  int i = global_x();
  do {
    out[i] = 1;
    i += grid_size();
  } while (i < n);
}

// Choices.

KERNEL concatenate(const float* a, const float* b, float* out, int in_a, int in_b) {
  const int i = global_x();
  if (i < in_a + in_b) out[i] = *(i < in_a ? a + i : b + (i - in_a));
}

KERNEL swap_buffers(float* front, float* back, int n, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    if (global_x() < n) back[global_x()] = front[global_x() / 2];
    float* const was_front = front;
    front = back;
    back = was_front;
  }
}

KERNEL optional_bias(const float* in, const float* bias, float* out, int n) {
  const int i = global_x();
  if (i < n) out[i] = in[i] + (bias != nullptr ? bias[i] : 0);
}

KERNEL switch_on_mode(const float* in, float* out, int n, int mode) {
  const int i = global_x();
  if (i >= n) return;
  switch ((mode + block_x()) % 5) {
    case 0:
      out[i] = in[2 * i];
      break;
    case 1:
      out[i] = -in[n - 1 - i];
      break;
    case 3:
      out[i + 1] = 0;
      break;
    default:
      break;
  }
}

// Atomics and loaded indices.

KERNEL column_sums(const float* in, float* sums, int columns, int pitch) {
  if (thread_x() < columns) atomicAdd(sums + thread_x(), in[block_x() * pitch + thread_x()]);
}

KERNEL histogram(const int* values, int* bins, int n, unsigned bin_count) {
  if (global_x() < n) atomicAdd(bins + values[global_x()] % bin_count, 1);
}

KERNEL claim_slots(int* slots, int n) {
  if (global_x() < n) atomicCAS(slots + global_x() / 2, 0, 1);
}

KERNEL ragged_rows(const int* starts, const float* in, float* out, int pitch) {
  for (int row = starts[block_x()]; row < starts[block_x() + 1]; ++row) {
    out[row * block_size() + thread_x()] = in[row * pitch + thread_x()];
  }
}

// Faulty.

KERNEL unguarded(const float* in, float* out) { out[global_x()] = in[global_x()]; }

KERNEL one_past_the_end(const float* in, float* out, int n) {
  for (int i = global_x(); i <= n; i += grid_size()) out[i] = in[i];
}

KERNEL one_before_the_start(const float* in, float* out, int n) {
  const int i = global_x();
  if (i < n) out[i] = in[i] - in[i - 1];
}

KERNEL float4_rounded_up(const float4* in, float4* out, int n) {
  if (global_x() * 4 < n) out[global_x()] = in[global_x()];
}

KERNEL either_guard(float* out, int rows, int columns) {
  if (global_y() < rows || global_x() < columns) out[global_y() * columns + global_x()] = 1;
}

KERNEL unsigned_bound_wraps(const float* in, float* out, unsigned n) {
  const unsigned i = global_x();
  if (i < n - 1) out[i] = in[i + 1];
}

KERNEL narrow_index(float* out, int n, int step) {
  if (global_x() < n) out[static_cast<signed char>(global_x() * step)] = 1;
}

KERNEL column_sums_without_atomics(const float* in, float* sums, int columns) {
  if (thread_x() < columns) sums[thread_x()] += in[block_x() * columns + thread_x()];
}

KERNEL rows_that_may_overlap(float* x, int columns, int pitch) {
  for (int j = thread_x(); j < columns; j += block_size()) x[block_x() * pitch + j] += 1;
}

// Loops with a literal step, which a compiler unrolls by their trip count.

KERNEL rows_in_literal_steps(const float* in, float* out, int columns, int pitch) {
  for (int j = thread_x() & 3; j < columns; j += 4)
    out[block_x() * columns + j] = in[block_x() * pitch + j];
}

KERNEL wide_rows_in_literal_steps(const float* in, float* out, int columns, long pitch) {
  for (long j = thread_x() & 7; j < columns; j += 8)
    out[block_x() * long{columns} + j] = in[block_x() * pitch + j];
}

KERNEL top_bits_of_a_difference(float* out, int n) {
  out[static_cast<size_t>(long{n} - thread_x()) >> 60] = 1;
}

// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
