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

/// Ends that hold every number within 1.25 times `radius` of `centre`, although they are rounded to
/// nearest. That factor covers the rounding of a radius that is a sum of fewer than 2^50 losses. If
/// the radius is zero, both ends are the centre.
HWY_INLINE Ends ends_around(Vector centre, Vector radius) {
  const Doubles d;
  const Vector padded =
      hn::Add(hn::Add(radius, radius), hn::Mul(hn::Abs(centre), hn::Set(d, 0x1p-51)));
  const Vector margin = hn::IfThenZeroElse(hn::Eq(radius, hn::Zero(d)), padded);
  return {hn::Sub(centre, margin), hn::Add(centre, margin)};
}

HWY_INLINE Ends ends_of(const TileSums& sums, int output, HostSummation summation,
                        bool is_float64) {
  const auto word = [&](int i) HWY_ATTR { return hn::LoadU(Doubles(), &sums.words[i][output]); };
  if (summation == HostSummation::upward) return {hn::Neg(word(1)), word(0)};

  const Vector radius = word(2);
  Vector high = word(0);
  if (is_float64) {
    // For float64, the addition is itself the one rounding.
    const Ends low = ends_around(word(1), radius);
    return {hn::Add(high, low.lower), hn::Add(high, low.upper)};
  }
  const Vector error = add_and_get_error(high, word(1));
  return ends_around(high, hn::Add(radius, hn::Abs(error)));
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
  if (summation == HostSummation::upward) {
    return is_float64 ? settle_as<HostSummation::upward, true>(sums, count, format, codes)
                      : settle_as<HostSummation::upward, false>(sums, count, format, codes);
  }
  return is_float64 ? settle_as<HostSummation::compensated, true>(sums, count, format, codes)
                    : settle_as<HostSummation::compensated, false>(sums, count, format, codes);
}

}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
