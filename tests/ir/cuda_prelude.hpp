#pragma once

// As much of CUDA C++ as the tests' kernels use, so that clang compiles them without a toolkit.

// With a toolkit, as under clang-tidy, its own headers give all this.
#ifndef __CUDACC__

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __constant__ __attribute__((constant))
#define __shared__ __attribute__((shared))
#define __forceinline__ __inline__ __attribute__((always_inline))

// threadIdx, blockIdx, blockDim and gridDim. __syncthreads() is built into clang.
#include <__clang_cuda_builtin_vars.h>

using size_t = decltype(sizeof(0));

struct alignas(8) float2 {
  float x, y;
};

struct alignas(16) float4 {
  float x, y, z, w;
};

template <typename T>
__device__ __forceinline__ T min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
__device__ __forceinline__ T max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
__device__ __forceinline__ T atomicAdd(T* address, T value) {
  return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

__device__ __forceinline__ int atomicCAS(int* address, int expected, int desired) {
  __atomic_compare_exchange_n(address, &expected, desired, false, __ATOMIC_RELAXED,
                              __ATOMIC_RELAXED);
  return expected;
}

#endif
