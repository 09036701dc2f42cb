#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "common/arithmetic.hpp"
#include "copy/gpu/codes.hpp"

// Floating-point codes to and from float32 and float64, several at a time. The results are those of
// decode() and encode(), at a few instructions each. PTX stands wherever a parent project's
// --use_fast_math could otherwise flush a subnormal to zero.

namespace strideguard::detail {

template <class T, std::size_t Count, class Function>
STRIDEGUARD_HOST_DEVICE auto map_each(const std::array<T, Count>& values,
                                      const Function& function) {
  std::array<decltype(function(values[0])), Count> results;
  STRIDEGUARD_UNROLL
  for (std::size_t i = 0; i < Count; ++i) results[i] = function(values[i]);
  return results;
}

STRIDEGUARD_HOST_DEVICE float as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
STRIDEGUARD_HOST_DEVICE std::uint32_t bits_of(float value) {
  return std::bit_cast<std::uint32_t>(value);
}

inline constexpr int float_mantissa_bits = 23;
inline constexpr int float_bias = 127;
inline constexpr std::uint32_t float_sign_bit = 0x8000'0000;
inline constexpr std::uint32_t float_infinity_bits = 0x7F80'0000;
inline constexpr std::uint32_t float_nan_bits = 0x7FC0'0000;

/// The nearest float.
STRIDEGUARD_HOST_DEVICE float narrow(double value) {
#ifdef __CUDA_ARCH__
  float nearest;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(nearest) : "d"(value));
  return nearest;
#else
  return static_cast<float>(value);
#endif
}

/// The value if it is a float, and else whichever neighbour has an odd code. That float rounds to
/// any format of 16 bits or fewer as the value itself would (Boldo and Melquiond, 2008).
STRIDEGUARD_HOST_DEVICE float round_to_odd(double value) {
  const float nearest = narrow(value);
  const double back = widen(nearest);
  const std::uint32_t toward_zero =
      bits_of(nearest) - (magnitude_of(back) > magnitude_of(value) ? 1 : 0);
  return as_float(toward_zero | (back != value ? 1 : 0));
}

/// The same for an integer. The result may keep as few as 14 bits, which is enough for those
/// formats.
template <std::integral Integer>
STRIDEGUARD_HOST_DEVICE float round_to_odd(Integer value) {
  using Bits = std::make_unsigned_t<Integer>;
  constexpr bool is_long = sizeof(Integer) == 8;
  constexpr int exact_bits = is_long ? 53 : 24;
  constexpr Bits lost = is_long ? 0x7FF : 0xFF;
  // This rounds to odd in two's complement too.
  const auto bits = static_cast<Bits>(value);
  const auto odd = static_cast<Integer>((bits | ((bits & lost) + lost)) & ~lost);
  const Bits shifted = std::is_signed_v<Integer> ? bits + (Bits{1} << exact_bits) : bits;
  const Integer kept = shifted >> (exact_bits + std::is_signed_v<Integer>) == 0 ? value : odd;
  if constexpr (is_long)
    return round_to_odd(static_cast<double>(kept));
  else
    return static_cast<float>(kept);
}

/// The whole part modulo 2^64, or zero from 2^64 on and for NaN.
template <std::floating_point Real>
STRIDEGUARD_HOST_DEVICE std::uint64_t truncated(Real value) {
  const Real size = value < 0 ? -value : value;
  const std::uint64_t whole = size < Real{0x1p64} ? static_cast<std::uint64_t>(size) : 0;
  return value < 0 ? 0 - whole : whole;
}

/// Turns the codes of one format into floats, or for float64 into doubles.
class FloatDecoder {
 public:
  explicit FloatDecoder(FloatFormat format)
      : specials_(format.specials),
        is_bfloat16_(format.exponent_bits == 8),
        shift_(std::max(float_mantissa_bits - format.mantissa_bits, 0)),
        mask_(float_sign_bit | 0x7FU << shift_),
        scale_(static_cast<float>(power_of_two(std::max(float_bias - format.bias, 0)))) {}

  /// The exact values. A NaN may have any sign and payload.
  template <int Bytes, std::size_t Count>
  STRIDEGUARD_HOST_DEVICE auto decode(const Codes<Bytes, Count>& codes) const {
    if constexpr (Bytes == 8) {
      return map_each(codes, [](std::uint64_t code) { return std::bit_cast<double>(code); });
    } else if constexpr (Bytes == 4) {
      return map_each(codes, [](std::uint32_t code) { return as_float(code); });
    } else if constexpr (Bytes == 2) {
      if (is_bfloat16_)
        return map_each(codes, [](std::uint32_t code) { return as_float(code << 16); });
      return map_each(
          codes, [](std::uint32_t code) { return from_float16(static_cast<std::uint16_t>(code)); });
    } else {
      return decode_float8(codes);
    }
  }

 private:
  template <std::size_t Count>
  STRIDEGUARD_HOST_DEVICE std::array<float, Count> decode_float8(
      const Codes<1, Count>& codes) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
    if (specials_ == Specials::nan_all_ones) {  // float8_e4m3fn has an instruction of its own.
      std::array<float, Count> values;
      STRIDEGUARD_UNROLL
      for (std::size_t i = 0; i < Count; i += 2) {
        const auto pair = static_cast<std::uint16_t>(pick_bytes(codes[i], codes[i + 1], 0x40));
        asm("{ .reg .b32 both; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 both, %2;"
            "mov.b32 {low, high}, both; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
            : "=f"(values[i]), "=f"(values[i + 1])
            : "h"(pair));
      }
      return values;
    }
#endif
    if (specials_ == Specials::ieee) {  // float8_e5m2 is the high byte of a float16.
      return map_each(codes, [](std::uint32_t code) {
        return from_float16(static_cast<std::uint16_t>(code << 8));
      });
    }
    if (specials_ == Specials::exponent_only) {
      return map_each(codes, [](std::uint32_t code) {
        // The top bit of the mantissa makes 2^-127 of the least code, and NaN of the greatest.
        const bool is_an_end = code == 0 || code == 0xFF;
        return as_float(code << float_mantissa_bits |
                        (is_an_end ? 1U << (float_mantissa_bits - 1) : 0));
      });
    }
    // With its fields in the place of a float's, a code is wrong only by its bias.
    const auto finite = [&](std::uint32_t code) {
      const auto extended =
          std::bit_cast<std::uint32_t>(std::int32_t{static_cast<std::int8_t>(code)});
      return multiply(as_float(extended << shift_ & mask_), scale_);
    };
    if (specials_ == Specials::nan_negative_zero) {
      return map_each(codes, [&](std::uint32_t code) {
        return code == 0x80 ? as_float(float_nan_bits) : finite(code);
      });
    }
    return map_each(codes, [&](std::uint32_t code) {
      return (code & 0x7F) == 0x7F ? as_float(float_nan_bits) : finite(code);
    });
  }

  Specials specials_;
  bool is_bfloat16_;
  int shift_;
  std::uint32_t mask_;
  float scale_;
};

/// Rounds floats, or for float64 doubles, to the codes of one format.
class FloatEncoder {
 public:
  explicit FloatEncoder(FloatFormat format) : mantissa_bits_(format.mantissa_bits) {
    if (format.mantissa_bits == 0 || format.mantissa_bits >= float_mantissa_bits) return;
    const auto beyond = static_cast<std::uint32_t>(largest_code(format) + 1);
    const auto rebias = static_cast<std::uint32_t>(float_bias - format.bias) << float_mantissa_bits;
    lacks_negative_zero_ = format.specials == Specials::nan_negative_zero;
    shift_ = float_mantissa_bits - format.mantissa_bits;
    beyond_bits_ = (beyond << shift_) + rebias;
    least_normal_bits_ = rebias + (1U << float_mantissa_bits);
    nan_code_ =
        static_cast<std::uint32_t>(detail::encode(std::bit_cast<double>(double_nan_bits), format));
    // An fnuz format has the codes of its sibling, for values half as large, and a few more.
    const bool is_e4m3fnuz = lacks_negative_zero_ && format.mantissa_bits == 3;
    largest_usual_ = static_cast<float>(
        detail::decode(lacks_negative_zero_ ? (is_e4m3fnuz ? 0x7E : 0x7B) : beyond - 1, format));
  }

  /// The nearest codes, side by side.
  template <int Bytes, class Real, std::size_t Count>
  STRIDEGUARD_HOST_DEVICE auto encode(const std::array<Real, Count>& values) const {
    if constexpr (Bytes >= 4) {
      constexpr Code<Bytes> nan = Bytes == 4 ? float_nan_bits : double_nan_bits;
      return side_by_side<Bytes>(map_each(values, [](Real value) {
        return std::isnan(value) ? Code<Bytes>{nan} : std::bit_cast<Code<Bytes>>(value);
      }));
    } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
      // The GPU's own instructions have other ideas about NaN and overflow.
      if constexpr (Bytes == 2 || __CUDA_ARCH__ >= 890) {
        bool are_usual = true;
        STRIDEGUARD_UNROLL
        for (const float value : values) are_usual &= fabsf(value) <= largest_usual_;
        if (are_usual) return encode_usual<Bytes>(values);
      }
#endif
      if (Bytes == 2 && is_bfloat16()) {
        return side_by_side<Bytes>(
            map_each(values, [&](float value) { return to_bfloat16(value); }));
      }
      return side_by_side<Bytes>(
          map_each(values, [&](float value) { return to_short_range<Bytes>(value); }));
    }
  }

 private:
  STRIDEGUARD_HOST_DEVICE bool is_bfloat16() const { return mantissa_bits_ == 7; }

  STRIDEGUARD_HOST_DEVICE std::uint32_t to_bfloat16(float value) const {
    const std::uint32_t bits = bits_of(value);
    return std::isnan(value) ? nan_code_ : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  }

  /// For float16 and float8. Adding a power of two whose last place is the format's rounds the
  /// value, and leaves its significand in the low bits of the sum.
  template <int Bytes>
  STRIDEGUARD_HOST_DEVICE std::uint32_t to_short_range(float value) const {
    const std::uint32_t size =
        std::min(bits_of(value) & ~float_sign_bit, std::uint32_t{beyond_bits_});
    const std::uint32_t binade =
        std::max(size & float_infinity_bits, std::uint32_t{least_normal_bits_});
    const std::uint32_t large = binade + (shift_ << float_mantissa_bits);
    const std::uint32_t significand = bits_of(add(as_float(size), as_float(large))) - large;
    const std::uint32_t code = significand + ((binade - least_normal_bits_) >> shift_);
    const std::uint32_t sign = (bits_of(value) & float_sign_bit) >> (32 - 8 * Bytes);
    if (std::isnan(value)) return nan_code_;
    return Bytes == 1 && lacks_negative_zero_ && code == 0 ? 0 : code | sign;
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  template <int Bytes, std::size_t Count>
  __device__ __forceinline__ auto encode_usual(std::array<float, Count> values) const {
    std::array<std::uint32_t, Count * Bytes / lane_bytes> lanes;
    const auto fill = [&](const auto& lane_of) {
      STRIDEGUARD_UNROLL
      for (std::size_t i = 0; i < lanes.size(); ++i)
        lane_of(lanes[i], &values[i * lane_bytes / Bytes]);
    };
#define STRIDEGUARD_TWO_CODES(format)                                             \
  [](std::uint32_t& lane, const float* v) {                                       \
    asm("cvt.rn." format ".f32 %0, %2, %1;" : "=r"(lane) : "f"(v[0]), "f"(v[1])); \
  }
#define STRIDEGUARD_FOUR_CODES(format)                                             \
  [](std::uint32_t& lane, const float* v) {                                        \
    asm("{ .reg .b16 low, high; cvt.rn.satfinite." format                          \
        ".f32 low, %2, %1;"                                                        \
        "cvt.rn.satfinite." format ".f32 high, %4, %3; mov.b32 %0, {low, high}; }" \
        : "=r"(lane)                                                               \
        : "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3]));                             \
  }
    if constexpr (Bytes == 2) {
      is_bfloat16() ? fill(STRIDEGUARD_TWO_CODES("bf16x2")) : fill(STRIDEGUARD_TWO_CODES("f16x2"));
    } else {
      if (lacks_negative_zero_)
        values = map_each(values, [](float value) { return value + value; });
      mantissa_bits_ == 3 ? fill(STRIDEGUARD_FOUR_CODES("e4m3x2"))
                          : fill(STRIDEGUARD_FOUR_CODES("e5m2x2"));
      if (lacks_negative_zero_) {
        // The sum carries into the sign of each byte that is not zero.
        constexpr std::uint32_t sizes = 0x7F7F'7F7F;
        lanes = map_each(
            lanes, [](std::uint32_t lane) { return lane & (((lane & sizes) + sizes) | sizes); });
      }
    }
#undef STRIDEGUARD_TWO_CODES
#undef STRIDEGUARD_FOUR_CODES
    return lanes;
  }
#endif

  int mantissa_bits_;
  bool lacks_negative_zero_ = false;
  int shift_ = 0;
  std::uint32_t beyond_bits_ = 0;  ///< The float that the code after the largest would stand for.
  std::uint32_t least_normal_bits_ = 0;
  std::uint32_t nan_code_ = 0;
  float largest_usual_ = 0;
};

}  // namespace strideguard::detail
