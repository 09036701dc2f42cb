#pragma once

#include <bit>
#include <cstdint>

namespace strideguard::detail {

/// Which codes of a floating-point format are not ordinary numbers.
enum class Specials : std::uint8_t {
  ieee,               ///< The top exponent holds the infinities and NaNs.
  nan_all_ones,       ///< "fn": no infinity, and NaN has every exponent and mantissa bit set.
  nan_negative_zero,  ///< "fnuz": no infinity, and NaN takes the place of -0.
  exponent_only,      ///< "fnu": unsigned powers of two, and NaN has every bit set.
};

struct FloatFormat {
  int exponent_bits = 0;
  int mantissa_bits = 0;  ///< Without the implicit leading one.
  int bias = 0;
  Specials specials = Specials::ieee;
};

inline constexpr std::uint64_t double_infinity_bits = 0x7FF0'0000'0000'0000;
inline constexpr std::uint64_t double_nan_bits = 0x7FF8'0000'0000'0000;

constexpr std::uint64_t low_bits(int count) { return (std::uint64_t{1} << count) - 1; }

/// 2^exponent, for an exponent in double's normal range.
constexpr double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// The exact value of a code. No compiler flag or flush-to-zero mode can change it.
constexpr double decode(std::uint64_t code, FloatFormat format) {
  if (format.mantissa_bits == 52) return std::bit_cast<double>(code);
  const int magnitude_bits = format.exponent_bits + format.mantissa_bits;
  const std::uint64_t sign = (code >> magnitude_bits & 1) << 63;
  const std::uint64_t magnitude = code & low_bits(magnitude_bits);
  const std::uint64_t mantissa = code & low_bits(format.mantissa_bits);
  const std::uint64_t exponent = magnitude >> format.mantissa_bits;

  if (format.specials == Specials::ieee) {
    if (exponent == low_bits(format.exponent_bits)) {
      return std::bit_cast<double>(sign | (mantissa == 0 ? double_infinity_bits : double_nan_bits));
    }
  } else if (format.specials == Specials::nan_negative_zero
                 ? sign != 0 && magnitude == 0
                 : magnitude == low_bits(magnitude_bits)) {
    return std::bit_cast<double>(double_nan_bits);
  }

  const bool normal = exponent != 0 || format.specials == Specials::exponent_only;
  const std::uint64_t significand = mantissa + (normal ? low_bits(format.mantissa_bits) + 1 : 0);
  const int scale = (normal ? static_cast<int>(exponent) : 1) - format.bias - format.mantissa_bits;
  const double value = static_cast<double>(significand) * power_of_two(scale);
  return std::bit_cast<double>(sign | std::bit_cast<std::uint64_t>(value));
}

/// The code of the largest finite value.
constexpr std::uint64_t largest_code(FloatFormat format) {
  const std::uint64_t all_ones = low_bits(format.exponent_bits + format.mantissa_bits);
  if (format.specials == Specials::ieee) return all_ones - low_bits(format.mantissa_bits) - 1;
  return format.specials == Specials::nan_negative_zero ? all_ones : all_ones - 1;
}

constexpr double largest_finite(FloatFormat format) { return decode(largest_code(format), format); }

/// The code of the nearest value, ties to even, in any format but an exponent_only one. Overflow
/// gives infinity, or NaN where there is none. Every NaN becomes one quiet NaN.
constexpr std::uint64_t encode(double value, FloatFormat format) {
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t magnitude = bits & low_bits(63);
  const bool is_ieee = format.specials == Specials::ieee;
  const std::uint64_t beyond = largest_code(format) + 1;
  if (magnitude > double_infinity_bits) {
    return is_ieee ? beyond | std::uint64_t{1} << (format.mantissa_bits - 1) : beyond;
  }
  if (format.mantissa_bits == 52) return bits;

  const int above_subnormal = static_cast<int>(magnitude >> 52) - 1023 - (1 - format.bias);
  const int dropped = 52 - format.mantissa_bits - (above_subnormal < 0 ? above_subnormal : 0);
  std::uint64_t code = 0;
  if (dropped <= 53) {
    const std::uint64_t significand = (magnitude & low_bits(52)) | std::uint64_t{1} << 52;
    const std::uint64_t odd = significand >> dropped & 1;
    const std::uint64_t kept = (significand + low_bits(dropped - 1) + odd) >> dropped;
    // The leading one of `kept` adds one to the exponent field, and a carry out of it another.
    const auto field = static_cast<std::uint64_t>(above_subnormal < 0 ? 0 : above_subnormal);
    code = (field << format.mantissa_bits) + kept;
  }
  if (code == 0 && format.specials == Specials::nan_negative_zero) return 0;
  const std::uint64_t sign = bits >> 63 << (format.exponent_bits + format.mantissa_bits);
  return sign | (code < beyond ? code : beyond);
}

}  // namespace strideguard::detail
