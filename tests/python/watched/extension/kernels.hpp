#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

// The kernels of the test extension. Each of the first four doubles a matrix into a contiguous one.

struct StridedArguments {
  const float* x;
  float* out;
  int cols;
  std::int64_t row_stride;
  std::int64_t col_stride;
};

extern "C" {
void launch_flat(const float* x, float* out, int rows, int cols, void* stream);
void launch_pitched(const float* x, float* out, int rows, int cols, std::int64_t pitch,
                    void* stream);
void launch_strided(const StridedArguments& arguments, int rows, void* stream);
void launch_elementwise(const float* x, float* out, int count, void* stream);
/// Adds its column's number to each element.
void launch_add_column(float* x, int rows, int cols, void* stream);
/// Doubles four elements at a time, and faults unless they are aligned.
void launch_vectors(const float* x, float* out, int count, void* stream);
/// out[row] = table[ids[row]], with no test of the id.
void launch_lookup(const float* table, const std::int64_t* ids, float* out, int rows, int cols,
                   void* stream);
void launch_reciprocal(const float* x, float* out, int count, void* stream);
}

/// How the stand-in for CUDA runs a kernel on the host. It finds this as `<kernel>_emulation`.
struct Emulation {
  std::vector<std::size_t> parameter_bytes;
  void (*run_thread)(int block, int thread, void** parameters);
};
