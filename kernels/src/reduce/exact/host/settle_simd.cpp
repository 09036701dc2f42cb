// Turns a tile's running sums into results. Highway compiles this file once for each instruction
// set. docs/error-bounds.md has the proofs.

#include <algorithm>
#include <bit>

#include "reduce/exact/host/fixed_size_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/exact/host/settle_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "reduce/exact/host/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

using Words = hn::RebindToUnsigned<Doubles>;
using Codes = hn::Vec<Words>;

HWY_INLINE Codes bits_of(Vector values) { return hn::BitCast(Words(), values); }

/// Two doubles. If both round to one code, the true sum does too.
struct Ends {
  Vector lower;
  Vector upper;
};

/// A double that is no less than a + b, and equals it if it can. Knuth's TwoSum tells whether
/// rounding to nearest went down.
HWY_INLINE Vector at_least_sum(Vector a, Vector b) {
  const Doubles d;
  const Vector sum = hn::Add(a, b);
  const Vector kept = hn::Sub(sum, a);
  const Vector error = hn::Add(hn::Sub(a, hn::Sub(sum, kept)), hn::Sub(b, kept));
  const Vector step = hn::Mul(hn::Abs(sum), hn::Set(d, 0x1p-52));
  return hn::Add(sum, hn::IfThenElseZero(hn::Gt(error, hn::Zero(d)), step));
}

HWY_INLINE Ends ends_of(const TileSums& sums, int output, HostSummation summation,
                        bool is_float64) {
  const auto word = [&](int i) HWY_ATTR { return hn::LoadU(Doubles(), &sums.words[i][output]); };
  const Vector above = word(0);
  const Vector below = word(1);
  if (summation == HostSummation::plain) return {hn::Neg(below), above};

  const Vector sum = word(2);
  // For float64, the addition is itself the one rounding.
  if (is_float64) return {hn::Sub(sum, below), hn::Add(sum, above)};
  return {hn::Neg(at_least_sum(hn::Neg(sum), below)), at_least_sum(sum, above)};
}

/// encode(), for a vector without NaN and a format narrower than float64. Adding a large power of
/// two to a value leaves just the bits that the format keeps, and the addition rounds them.
HWY_INLINE Codes encode_narrow(Vector values, FloatFormat format) {
  const Doubles d;
  const int dropped_bits = 52 - format.mantissa_bits;
  const Vector min_normal = hn::Set(d, power_of_two(1 - format.bias));
  const Vector size = hn::Min(hn::Abs(values), hn::Set(d, power_of_two(format.bias + 1)));
  const Vector binade = hn::Max(hn::And(size, hn::Inf(d)), min_normal);
  const Vector shifter = hn::Mul(binade, hn::Set(d, power_of_two(dropped_bits)));
  const Codes steps = hn::Sub(bits_of(hn::Add(size, shifter)), bits_of(shifter));
  // The leading one of `steps` adds one to the exponent field, and a carry out of it another.
  const Codes field =
      hn::ShiftRightSame(hn::Sub(bits_of(binade), bits_of(min_normal)), dropped_bits);
  const Codes sign = hn::ShiftLeftSame(hn::ShiftRight<63>(bits_of(values)),
                                       format.exponent_bits + format.mantissa_bits);
  return hn::Or(sign, hn::Add(field, steps));
}

template <HostSummation How, bool IsFloat64>
bool settle_as(const TileSums& sums, int count, FloatFormat format, TileCodes& codes) {
  const auto encode_end = [&](Vector end) HWY_ATTR {
    // A sum of zero is positive, and adding zero makes it so.
    const Vector value = hn::Add(end, hn::Zero(Doubles()));
    return IsFloat64 ? bits_of(value) : encode_narrow(value, format);
  };
  bool all_are_settled = true;
  for (int output = 0; output < count; output += lanes) {
    const Ends ends = ends_of(sums, output, How, IsFloat64);
    const Codes code = encode_end(ends.lower);
    const auto are_numbers = hn::RebindMask(Words(), hn::Le(ends.lower, ends.upper));
    const auto is_settled = hn::And(are_numbers, hn::Eq(code, encode_end(ends.upper)));
    hn::StoreU(hn::IfThenElse(is_settled, code, hn::Set(Words(), unsettled_code)), Words(),
               &codes[output]);
    if (!hn::AllTrue(Words(), is_settled)) [[unlikely]] {
      const auto* const first = &codes[output];
      all_are_settled &=
          std::count(first, first + std::min(lanes, count - output), unsettled_code) == 0;
    }
  }
  return all_are_settled;
}

}  // namespace

bool settle(const TileSums& sums, HostSummation summation, int count, FloatFormat format,
            TileCodes& codes) {
  const bool is_float64 = format.mantissa_bits == 52;
  if (summation == HostSummation::plain) {
    return is_float64 ? settle_as<HostSummation::plain, true>(sums, count, format, codes)
                      : settle_as<HostSummation::plain, false>(sums, count, format, codes);
  }
  return is_float64 ? settle_as<HostSummation::compensated, true>(sums, count, format, codes)
                    : settle_as<HostSummation::compensated, false>(sums, count, format, codes);
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
