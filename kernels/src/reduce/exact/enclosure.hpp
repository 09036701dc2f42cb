#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "common/arithmetic.hpp"

// The first pass of `exact` keeps a range that is certain to hold the true sum. Rounding is
// monotonic, so if both ends round to one code, the true sum does too. Where nothing was rounded
// on the way, the ends are equal, which settles a tie like any other value.

namespace strideguard::detail {

template <class Rest, class Term>
struct Offset;

/// A sum computed twice: rounding down, and rounding up.
struct Interval {
  using Term = float;                    ///< The widest that it takes from an input.
  using Finer = Offset<Interval, Term>;  ///< What to try next, if this one does not settle.

  double lower = 0;
  double upper = 0;

  template <class Real>
  STRIDEGUARD_HOST_DEVICE void add(Real x) {
    add_between(widen(x), widen(x));
  }
  template <class Real>
  STRIDEGUARD_HOST_DEVICE void add(Real x, Real y) {
    lower = fused_multiply_add_down(widen(x), widen(y), lower);
    upper = fused_multiply_add_up(widen(x), widen(y), upper);
  }
  STRIDEGUARD_HOST_DEVICE void add_between(double least, double most) {
    lower = add_down(lower, least);
    upper = add_up(upper, most);
  }
  STRIDEGUARD_HOST_DEVICE void merge(const Interval& other) {
    add_between(other.lower, other.upper);
  }

  /// Whether `code` is the true sum, correctly rounded. Products of floats cannot overflow a
  /// double, so a NaN comes from the terms themselves.
  STRIDEGUARD_HOST_DEVICE bool settle(FloatFormat format, std::uint64_t& code) const {
    if (!(lower <= upper)) [[unlikely]] {
      code = encode(std::bit_cast<double>(double_nan_bits), format);
      return true;
    }
    return with_rounding(format, [&](const auto& round) {
      // Rounding down makes x - x a negative zero, and adding zero undoes that.
      code = round(detail::add(lower, 0.0));
      return code == round(upper);
    });
  }
};

/// 53 more bits than `Rest` has: a sum rounded to nearest, and an enclosure of all that its
/// roundings lost.
template <class Rest, class TermType>
struct Offset {
  using Term = TermType;
  using Finer = Offset<Offset<Rest, Term>, Term>;

  double offset = 0;
  Rest rest;

  template <class Real>
  STRIDEGUARD_HOST_DEVICE void add(Real x) {
    const Split sum = two_sum(offset, widen(x));
    offset = sum.rounded;
    rest.add(sum.error);
  }
  /// The product of two floats is exact as a double.
  STRIDEGUARD_HOST_DEVICE void add(float x, float y) { add(multiply(widen(x), widen(y))); }
  STRIDEGUARD_HOST_DEVICE void add(double x, double y) {
    const double product = multiply(x, y);
    add(product);
    // The two are equal unless the product's error underflows.
    rest.add_between(fused_multiply_add_down(x, y, -product),
                     fused_multiply_add_up(x, y, -product));
  }
  STRIDEGUARD_HOST_DEVICE void add_between(double least, double most) {
    add(least);
    rest.add_between(0, add_up(most, -least));
  }
  STRIDEGUARD_HOST_DEVICE void merge(const Offset& other) {
    add(other.offset);
    rest.merge(other.rest);
  }

  STRIDEGUARD_HOST_DEVICE bool settle(FloatFormat format, std::uint64_t& code) const {
    // Floats and their products cannot overflow a double, so that comes from the terms themselves.
    if (!is_finite(offset)) [[unlikely]] {
      return std::is_same_v<Term, float> && Interval{offset, offset}.settle(format, code);
    }
    if constexpr (std::is_same_v<Rest, Interval>) {
      if (!is_finite(rest.lower) || !is_finite(rest.upper)) return false;
      // For float64, the addition is itself the one rounding.
      const Interval ends =
          format.mantissa_bits == 52
              ? Interval{detail::add(offset, rest.lower), detail::add(offset, rest.upper)}
              : Interval{add_down(offset, rest.lower), add_up(offset, rest.upper)};
      return ends.settle(format, code);
    } else {
      Rest whole = rest;
      whole.add(offset);
      return whole.settle(format, code);
    }
  }
};

using OffsetInterval = Offset<Interval, double>;
using FloatOffsetInterval = Offset<Interval, float>;

/// In place of an Interval where float64 is slow. The true sum is from high + low to that plus
/// `slack`, a running bound on what rounding `low` down has lost.
struct FloatPair {
  using Term = float;
  using Finer = FloatOffsetInterval;

  float high = 0;
  float low = 0;
  float slack = 0;

  STRIDEGUARD_HOST_DEVICE void add(float x) {
    const auto sum = two_sum(high, x);
    renormalise(sum.rounded, sum.error, sum.error);
  }
  STRIDEGUARD_HOST_DEVICE void add(float x, float y) {
    const float product = multiply(x, y);
    // The two are equal unless the product's error underflows.
    add_pair(product, fused_multiply_add_down(x, y, -product),
             fused_multiply_add_up(x, y, -product));
  }
  STRIDEGUARD_HOST_DEVICE void merge(const FloatPair& other) {
    add_pair(other.high, other.low, other.low);
    slack = add_up(slack, other.slack);
  }

  /// Floats can overflow where the true sum does not, so what is not finite is not settled.
  STRIDEGUARD_HOST_DEVICE bool settle(FloatFormat format, std::uint64_t& code) const {
    const Interval ends{add_down(widen(high), widen(low)),
                        add_up(add_up(widen(high), widen(low)), widen(slack))};
    return is_finite(ends.upper) && ends.settle(format, code);
  }

 private:
  /// Adds `x`, and something from `least` to `most`.
  STRIDEGUARD_HOST_DEVICE void add_pair(float x, float least, float most) {
    const auto sum = two_sum(high, x);
    renormalise(sum.rounded, add_down(sum.error, least), add_up(sum.error, most));
  }

  /// Leaves `low` within half a step of `high`, so that its next rounding loses little.
  STRIDEGUARD_HOST_DEVICE void renormalise(float new_high, float least, float most) {
    const float new_low = add_down(low, least);
    slack = add_up(slack, add_up(add_up(low, most), -new_low));
    const auto pair = two_sum(new_high, new_low);
    high = pair.rounded;
    low = pair.error;
  }
};

}  // namespace strideguard::detail
