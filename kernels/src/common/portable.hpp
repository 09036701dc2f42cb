#pragma once

#include <bit>
#include <cstdint>

// For code that both backends compile, so that host tests cover what the GPU runs.
#ifdef __CUDACC__
#define STRIDEGUARD_HOST_DEVICE __host__ __device__ __forceinline__
#define STRIDEGUARD_OUT_OF_LINE __host__ __device__ __noinline__
#else
#define STRIDEGUARD_HOST_DEVICE inline
#define STRIDEGUARD_OUT_OF_LINE
#endif

#ifdef __CUDA_ARCH__
#define STRIDEGUARD_UNROLL _Pragma("unroll")
#define STRIDEGUARD_UNROLL_FOUR _Pragma("unroll 4")
#define STRIDEGUARD_NO_UNROLL _Pragma("unroll 1")
#else
#define STRIDEGUARD_UNROLL
#define STRIDEGUARD_UNROLL_FOUR
#define STRIDEGUARD_NO_UNROLL
#endif

namespace strideguard::detail {

/// By value, since device code cannot bind std::min's references to a constant.
constexpr std::int64_t lesser(std::int64_t a, std::int64_t b) { return a < b ? a : b; }

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

/// The greatest power of two that divides a number other than zero.
constexpr std::int64_t lowest_bit(std::uint64_t bits) {
  return std::int64_t{1} << std::countr_zero(bits);
}

/// The depth of a balanced tree with this many leaves.
constexpr int ceil_log2(std::int64_t count) {
  return count <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

constexpr int round_up_to_power_of_two(std::int64_t count, int limit) {
  return 1 << ceil_log2(lesser(count, limit));
}

constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return ceil_div(value, step) * step;
}

}  // namespace strideguard::detail
