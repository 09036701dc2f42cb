#pragma once

#include <bit>
#include <cfloat>
#include <cstdint>

#include <strideguard/dtype.hpp>

#include "portable.hpp"

// IEEE 754 operations that round once, to nearest, and keep subnormals, under any compiler flags.
// On the device, --use_fast_math would make even __fadd_rn flush to zero, hence the PTX. On the
// host, the build turns contraction and fast math off, and reduce.cpp resets the FPU's mode.

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "strideguard's sources must be compiled with -fno-fast-math, as its CMake targets do"
#endif
static_assert(FLT_EVAL_METHOD == 0, "x87 arithmetic rounds twice; compile with SSE2");

namespace strideguard::detail {

#ifdef __CUDA_ARCH__

STRIDEGUARD_HOST_DEVICE float add(float a, float b) {
  float sum;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(sum) : "f"(a), "f"(b));
  return sum;
}
STRIDEGUARD_HOST_DEVICE float multiply(float a, float b) {
  float product;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(product) : "f"(a), "f"(b));
  return product;
}
STRIDEGUARD_HOST_DEVICE float magnitude_of(float a) {
  float magnitude;
  asm("abs.f32 %0, %1;" : "=f"(magnitude) : "f"(a));
  return magnitude;
}
STRIDEGUARD_HOST_DEVICE double widen(float a) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(a));
  return wide;
}
STRIDEGUARD_HOST_DEVICE float from_float16(std::uint16_t code) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
  return value;
}
STRIDEGUARD_HOST_DEVICE double add(double a, double b) { return __dadd_rn(a, b); }
STRIDEGUARD_HOST_DEVICE double multiply(double a, double b) { return __dmul_rn(a, b); }
STRIDEGUARD_HOST_DEVICE double fused_multiply_add(double a, double b, double c) {
  return __fma_rn(a, b, c);
}
STRIDEGUARD_HOST_DEVICE double magnitude_of(double a) { return fabs(a); }

#else

// Builtins, because the linker may take an inline function of <cmath> from a fast-math object.
STRIDEGUARD_HOST_DEVICE float add(float a, float b) { return a + b; }
STRIDEGUARD_HOST_DEVICE float multiply(float a, float b) { return a * b; }
STRIDEGUARD_HOST_DEVICE float magnitude_of(float a) { return __builtin_fabsf(a); }
STRIDEGUARD_HOST_DEVICE double widen(float a) { return a; }
STRIDEGUARD_HOST_DEVICE float from_float16(std::uint16_t code) {
  constexpr FloatFormat format = info(Dtype::float16).format;
  return static_cast<float>(decode(code, format));
}
STRIDEGUARD_HOST_DEVICE double add(double a, double b) { return a + b; }
STRIDEGUARD_HOST_DEVICE double multiply(double a, double b) { return a * b; }
STRIDEGUARD_HOST_DEVICE double fused_multiply_add(double a, double b, double c) {
  return __builtin_fma(a, b, c);
}
STRIDEGUARD_HOST_DEVICE double magnitude_of(double a) { return __builtin_fabs(a); }

#endif

STRIDEGUARD_HOST_DEVICE double widen(double a) { return a; }

constexpr bool is_finite(double a) {
  return (std::bit_cast<std::uint64_t>(a) & double_infinity_bits) != double_infinity_bits;
}

/// A rounded result, and what the rounding lost.
struct Split {
  double rounded;
  double error;
};

/// rounded + error == a + b exactly, unless something overflows (Knuth's TwoSum).
STRIDEGUARD_HOST_DEVICE Split two_sum(double a, double b) {
  const double sum = add(a, b);
  const double b_kept = add(sum, -a);
  const double a_kept = add(sum, -b_kept);
  return {sum, add(add(a, -a_kept), add(b, -b_kept))};
}

/// rounded + error == a * b exactly, unless something overflows or the error underflows.
STRIDEGUARD_HOST_DEVICE Split two_product(double a, double b) {
  const double product = multiply(a, b);
  return {product, fused_multiply_add(a, b, -product)};
}

}  // namespace strideguard::detail
