#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include <strideguard/detail/float_format.hpp>

#include "common/portable.hpp"

// A number wide enough for any sum of products of doubles (Kulisch's accumulator). Word i counts
// units of 2^(32 i + lowest_exponent). The upper half of each word is room for carries, so that
// adding needs no order: a term changes each of a few words by less than 2^32.

namespace strideguard::detail::fixed_point {

using Word = std::int64_t;

inline constexpr int lowest_exponent = -2 * 1074;
inline constexpr int digit_bits = 32;
inline constexpr Word digit_mask = 0xFFFF'FFFF;
/// Products reach digit 131. The last digit takes only carries, and holds the sign.
inline constexpr int digits = 133;
/// After the digits: nonzero if there was such a term.
enum Special : std::uint8_t { positive_infinity = digits, negative_infinity, not_a_number, words };

using Number = std::array<Word, words>;

/// Terms that can be added to carried words before they must be carried again, with room to spare
/// for adding two such numbers.
inline constexpr std::int64_t terms_between_carries = std::int64_t{1} << 28;

/// Adds to words that no other thread touches. A "sink" is anything with this call.
struct Plain {
  Word* number;
  STRIDEGUARD_HOST_DEVICE void operator()(int index, Word amount) const { number[index] += amount; }
};

/// A finite double as significand * 2^(position - 1074).
struct Parts {
  STRIDEGUARD_HOST_DEVICE explicit Parts(double value) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const auto field = static_cast<int>(bits >> 52 & 0x7FF);
    is_finite = field != 0x7FF;
    negative = bits >> 63 != 0;
    significand = (bits & low_bits(52)) | (field != 0 ? std::uint64_t{1} << 52 : 0);
    position = field != 0 ? field - 1 : 0;
  }

  STRIDEGUARD_HOST_DEVICE bool is_nan() const {
    return !is_finite && (significand & low_bits(52)) != 0;
  }

  bool is_finite;
  bool negative;
  std::uint64_t significand;
  int position;
};

/// Adds or subtracts magnitude * 2^(position + lowest_exponent), which reaches `Digits` words.
template <int Digits, class Unsigned, class Sink>
STRIDEGUARD_HOST_DEVICE void deposit(Unsigned magnitude, int position, bool negative,
                                     const Sink& sink) {
  const int shift = position % digit_bits;
  const auto put = [&](int i, Unsigned bits) {
    const auto digit = static_cast<Word>(static_cast<std::uint32_t>(bits));
    sink(position / digit_bits + i, negative ? -digit : digit);
  };
  put(0, magnitude << shift);
  magnitude >>= digit_bits - shift;
  STRIDEGUARD_UNROLL
  for (int i = 1; i < Digits; ++i, magnitude >>= digit_bits) put(i, magnitude);
}

template <class Sink>
STRIDEGUARD_HOST_DEVICE void add(double term, const Sink& sink) {
  const Parts x(term);
  if (x.is_finite) return deposit<3>(x.significand, x.position + 1074, x.negative, sink);
  sink(x.is_nan() ? not_a_number : x.negative ? negative_infinity : positive_infinity, 1);
}

template <class Sink>
STRIDEGUARD_HOST_DEVICE void add_product(double left, double right, const Sink& sink) {
  const Parts x(left);
  const Parts y(right);
  const bool negative = x.negative != y.negative;
  if (x.is_finite && y.is_finite) {
    return deposit<5>(__uint128_t{x.significand} * y.significand, x.position + y.position, negative,
                      sink);
  }
  const bool invalid = x.is_nan() || y.is_nan() || x.significand == 0 || y.significand == 0;
  sink(invalid ? not_a_number : negative ? negative_infinity : positive_infinity, 1);
}

/// Brings the digits from `first` to before `last` into [0, 2^32), and leaves the rest in `last`.
STRIDEGUARD_HOST_DEVICE void carry(Word* number, int first = 0, int last = digits - 1) {
  Word rest = number[first];
  for (int i = first; i < last; ++i) {
    number[i] = rest & digit_mask;
    rest = number[i + 1] + (rest >> digit_bits);
  }
  number[last] = rest;
}

/// Makes the words depend on the sum alone, and not on how it came about.
STRIDEGUARD_HOST_DEVICE void normalise(Word* number) {
  carry(number);
  for (int i = digits; i < words; ++i) number[i] = number[i] != 0 ? 1 : 0;
}

inline void merge(Word* number, const Word* other) {
  normalise(number);
  for (int i = 0; i < words; ++i) number[i] += other[i];
  normalise(number);
}

STRIDEGUARD_HOST_DEVICE int highest_bit(Word positive) {
#ifdef __CUDA_ARCH__
  return 63 - __clzll(positive);
#else
  return 63 - __builtin_clzll(positive);
#endif
}

/// The nearest code to a carried number whose nonzero digits lie from `first` to `last`.
STRIDEGUARD_HOST_DEVICE std::uint64_t round_magnitude(const Word* number, int first, int last,
                                                      FloatFormat format) {
  const std::uint64_t infinity = largest_code(format) + 1;
  const int top = last * digit_bits + highest_bit(number[last]);
  if (top > format.bias - lowest_exponent) return infinity;

  const int subnormal_unit = 1 - format.bias - format.mantissa_bits - lowest_exponent;
  const int binades = top - format.mantissa_bits - subnormal_unit;
  const int field = binades > 0 ? binades : 0;
  const int half = subnormal_unit + field - 1;  // The bit that is worth half of the result's last.
  const int index = half / digit_bits;
  const int shift = half % digit_bits;

  __uint128_t window = 0;
  for (int i = 2; i >= 0; --i) window = window << digit_bits | number[index + i];
  const auto halves = static_cast<std::uint64_t>(window >> shift);
  bool sticky = (number[index] & low_bits(shift)) != 0;
  for (int i = first; i < index && !sticky; ++i) sticky = number[i] != 0;
  const bool up = (halves & 1) != 0 && (sticky || (halves & 2) != 0);
  // The leading one adds one to the exponent field, and a carry out of it another.
  return (static_cast<std::uint64_t>(field) << format.mantissa_bits) + (halves >> 1) + (up ? 1 : 0);
}

/// The code of the nearest value of an IEEE format, ties to even. It uses the number up.
STRIDEGUARD_HOST_DEVICE std::uint64_t round(Word* number, FloatFormat format) {
  const std::uint64_t sign = std::uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
  const bool above = number[positive_infinity] != 0;
  const bool below = number[negative_infinity] != 0;
  if (number[not_a_number] != 0 || (above && below)) {
    return encode(std::bit_cast<double>(double_nan_bits), format);
  }
  if (above || below) return (below ? sign : 0) | (largest_code(format) + 1);

  int first = 0;
  int last = digits - 1;
  while (first < last && number[first] == 0) ++first;
  while (last > first + 1 && (number[last] | number[last - 1]) == 0) --last;
  carry(number, first, last);
  const bool negative = number[last] < 0;
  if (negative) {
    for (int i = first; i <= last; ++i) number[i] = -number[i];
    carry(number, first, last);
  }
  while (last > first && number[last] == 0) --last;
  if (number[last] == 0) return 0;
  return (negative ? sign : 0) | round_magnitude(number, first, last, format);
}

}  // namespace strideguard::detail::fixed_point
