#pragma once

#include <bit>
#include <cstdint>

#include "common/arithmetic.hpp"

// The first pass of `exact` keeps a range that is certain to hold the true sum. Rounding is
// monotonic, so if both ends round to one code, the true sum does too. Where nothing was rounded
// on the way, the ends are equal, which settles a tie like any other value.

namespace strideguard::detail {

/// A sum computed twice: rounding down, and rounding up.
struct Interval {
  using Term = float;  ///< The widest that it takes from an input.

  double lower = 0;
  double upper = 0;

  template <class Real>
  STRIDEGUARD_HOST_DEVICE void add(Real x) {
    merge({widen(x), widen(x)});
  }
  template <class Real>
  STRIDEGUARD_HOST_DEVICE void add(Real x, Real y) {
    lower = fused_multiply_add_down(widen(x), widen(y), lower);
    upper = fused_multiply_add_up(widen(x), widen(y), upper);
  }
  STRIDEGUARD_HOST_DEVICE void merge(const Interval& other) {
    lower = add_down(lower, other.lower);
    upper = add_up(upper, other.upper);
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

/// Twice the precision, for float64: a sum rounded to nearest, and an Interval of all that its
/// roundings lost.
struct OffsetInterval {
  using Term = double;

  double offset = 0;
  Interval rest;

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
    rest.merge({fused_multiply_add_down(x, y, -product), fused_multiply_add_up(x, y, -product)});
  }
  STRIDEGUARD_HOST_DEVICE void merge(const OffsetInterval& other) {
    add(other.offset);
    rest.merge(other.rest);
  }

  STRIDEGUARD_HOST_DEVICE bool settle(FloatFormat format, std::uint64_t& code) const {
    if (!is_finite(offset) || !is_finite(rest.lower) || !is_finite(rest.upper)) return false;
    return ends(format).settle(format, code);
  }

 protected:
  /// Two doubles that round to the format as the ends of the range do.
  STRIDEGUARD_HOST_DEVICE Interval ends(FloatFormat format) const {
    // For float64, the addition is itself the one rounding.
    if (format.mantissa_bits == 52) {
      return {detail::add(offset, rest.lower), detail::add(offset, rest.upper)};
    }
    return {add_down(offset, rest.lower), add_up(offset, rest.upper)};
  }
};

/// An OffsetInterval of floats and their products. Those cannot overflow it, so a sum that is not
/// finite comes from the terms themselves.
struct FloatOffsetInterval : OffsetInterval {
  using Term = float;

  STRIDEGUARD_HOST_DEVICE bool settle(FloatFormat format, std::uint64_t& code) const {
    return (is_finite(offset) ? ends(format) : Interval{offset, offset}).settle(format, code);
  }
};

/// In place of an Interval where float64 is slow. The true sum is from high + low to that plus
/// `slack`, a running bound on what rounding `low` down has lost.
struct FloatPair {
  using Term = float;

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
