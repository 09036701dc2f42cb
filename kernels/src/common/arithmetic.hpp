#pragma once

#include <bit>
#include <cfenv>
#include <cfloat>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include <strideguard/dtype.hpp>

#include "common/portable.hpp"

// IEEE 754 operations that round once and keep subnormals, under any compiler flags.
// On the device, --use_fast_math would make even __fadd_rn flush to zero, hence the PTX. On the
// host, the build turns contraction and fast math off, and DefaultFloatMode resets the FPU's mode.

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

STRIDEGUARD_HOST_DEVICE float add_up(float a, float b) {
  float result;
  asm("add.rp.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
STRIDEGUARD_HOST_DEVICE float add_down(float a, float b) {
  float result;
  asm("add.rm.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
STRIDEGUARD_HOST_DEVICE float fused_multiply_add_up(float a, float b, float c) {
  float result;
  asm("fma.rp.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
}
STRIDEGUARD_HOST_DEVICE float fused_multiply_add_down(float a, float b, float c) {
  float result;
  asm("fma.rm.f32 %0, %1, %2, %3;" : "=f"(result) : "f"(a), "f"(b), "f"(c));
  return result;
}
STRIDEGUARD_HOST_DEVICE double add_up(double a, double b) { return __dadd_ru(a, b); }
STRIDEGUARD_HOST_DEVICE double add_down(double a, double b) { return __dadd_rd(a, b); }
STRIDEGUARD_HOST_DEVICE double fused_multiply_add_up(double a, double b, double c) {
  return __fma_ru(a, b, c);
}
STRIDEGUARD_HOST_DEVICE double fused_multiply_add_down(double a, double b, double c) {
  return __fma_rd(a, b, c);
}

/// Calls use(round), where round(a) is encode(a, format) for any `a` but NaN. The format is
/// float16, bfloat16, float32 or float64.
template <class Use>
STRIDEGUARD_HOST_DEVICE auto with_rounding(FloatFormat format, const Use& use) {
  if (format.mantissa_bits == 23) {
    return use([](double a) {
      std::uint32_t code;
      asm("cvt.rn.f32.f64 %0, %1;" : "=r"(code) : "d"(a));
      return code;
    });
  }
  if (format.mantissa_bits == 52)
    return use([](double a) { return std::bit_cast<std::uint64_t>(a); });
  if (format.mantissa_bits == 10) {
    return use([](double a) {
      std::uint16_t code;
      asm("cvt.rn.f16.f64 %0, %1;" : "=h"(code) : "d"(a));
      return code;
    });
  }
  return use([format](double a) {
#if __CUDA_ARCH__ >= 900
    std::uint16_t code;
    asm("cvt.rn.bf16.f64 %0, %1;" : "=h"(code) : "d"(a));
    return code;
#else
    return encode(a, format);
#endif
  });
}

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

/// Changing the FPU's mode is slow, so this rounds to nearest and looks at what that lost.
template <std::floating_point Real>
STRIDEGUARD_HOST_DEVICE Real add_up(Real a, Real b) {
  using Bits = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  const Real sum = a + b;
  const Real lost = magnitude_of(a) >= magnitude_of(b) ? b - (sum - a) : a - (sum - b);
  const Bits step = lost > 0 ? (sum < 0 ? -1 : 1) : 0;
  return std::bit_cast<Real>(std::bit_cast<Bits>(sum) + step);
}
template <std::floating_point Real>
STRIDEGUARD_HOST_DEVICE Real add_down(Real a, Real b) {
  return -add_up(-a, -b);
}

/// Slow. It lets host tests run the GPU's first pass.
template <std::floating_point Real>
STRIDEGUARD_HOST_DEVICE Real fused_multiply_add_up(Real a, Real b, Real c) {
  const volatile Real after_the_change = a;
  std::fesetround(FE_UPWARD);
  // For floats, rounding up twice is the same as once.
  const volatile auto result = static_cast<Real>(__builtin_fma(after_the_change, b, c));
  std::fesetround(FE_TONEAREST);
  return result;
}
template <std::floating_point Real>
STRIDEGUARD_HOST_DEVICE Real fused_multiply_add_down(Real a, Real b, Real c) {
  return -fused_multiply_add_up(-a, b, -c);
}

template <class Use>
STRIDEGUARD_HOST_DEVICE auto with_rounding(FloatFormat format, const Use& use) {
  return use([format](double a) { return encode(a, format); });
}

#endif

STRIDEGUARD_HOST_DEVICE double widen(double a) { return a; }

constexpr bool is_finite(double a) {
  return (std::bit_cast<std::uint64_t>(a) & double_infinity_bits) != double_infinity_bits;
}

/// A rounded result, and what the rounding lost.
template <class Real>
struct SplitOf {
  Real rounded;
  Real error;
};
using Split = SplitOf<double>;

/// rounded + error == a + b exactly, unless something overflows (Knuth's TwoSum).
template <std::floating_point Real>
STRIDEGUARD_HOST_DEVICE SplitOf<Real> two_sum(Real a, Real b) {
  const Real sum = add(a, b);
  const Real b_kept = add(sum, -a);
  const Real a_kept = add(sum, -b_kept);
  return {sum, add(add(a, -a_kept), add(b, -b_kept))};
}

/// rounded + error == a * b exactly, unless something overflows or the error underflows.
STRIDEGUARD_HOST_DEVICE Split two_product(double a, double b) {
  const double product = multiply(a, b);
  return {product, fused_multiply_add(a, b, -product)};
}

}  // namespace strideguard::detail
