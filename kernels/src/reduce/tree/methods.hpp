#pragma once

#include <limits>

#include "common/arithmetic.hpp"
#include "reduce/final_rounding.hpp"

// An accumulator is made from one term, and merged with others in a tree. Merging with an empty
// one is exact. model() must cover every rounding that the other functions make.

namespace strideguard::detail {

template <class Real>
struct Pairwise {
  Real sum = 0;
  Real magnitude = 0;  ///< The sum of |term|.

  STRIDEGUARD_HOST_DEVICE static Pairwise of(Real x) { return {x, magnitude_of(x)}; }
  STRIDEGUARD_HOST_DEVICE static Pairwise of(Real x, Real y) { return of(multiply(x, y)); }

  STRIDEGUARD_HOST_DEVICE Pairwise merge(const Pairwise& other) const {
    return {add(sum, other.sum), add(magnitude, other.magnitude)};
  }

  STRIDEGUARD_HOST_DEVICE Estimate estimate() const { return {widen(sum), 0, widen(magnitude)}; }

  /// `rounded_products` is how many terms are products that need not fit a Real.
  static ErrorModel model(int depth, std::int64_t rounded_products) {
    using Limits = std::numeric_limits<Real>;
    return {error_factor(depth + (rounded_products > 0 ? 1 : 0), Limits::digits),
            multiply_up(static_cast<double>(rounded_products), widen(Limits::denorm_min()))};
  }

  /// Whether the product of two values of this format can be inexact as a Real.
  static constexpr bool rounds_products(FloatFormat format) {
    using Limits = std::numeric_limits<Real>;
    return 2 * (format.mantissa_bits + 1) > Limits::digits ||
           2 * (format.bias + format.mantissa_bits) > Limits::digits - Limits::min_exponent;
  }
};

/// Dot2 (Ogita, Rump and Oishi, 2005) as a tree. The true result is `high` plus the sum of every
/// error that TwoSum and TwoProduct split off; only that second sum is rounded.
struct Compensated {
  double high = 0;
  double low = 0;        ///< The sum of the errors.
  double magnitude = 0;  ///< The sum of |error|, so the bound is 0 if nothing was rounded.

  template <class Real>
  STRIDEGUARD_HOST_DEVICE static Compensated of(Real x) {
    return {widen(x), 0, 0};
  }
  /// The product of two floats is exact as a double.
  STRIDEGUARD_HOST_DEVICE static Compensated of(float x, float y) {
    return of(multiply(widen(x), widen(y)));
  }
  STRIDEGUARD_HOST_DEVICE static Compensated of(double x, double y) {
    const Split product = two_product(x, y);
    return {product.rounded, product.error, magnitude_of(product.error)};
  }

  STRIDEGUARD_HOST_DEVICE Compensated merge(const Compensated& other) const {
    const Split sum = two_sum(high, other.high);
    return {sum.rounded, add(add(low, other.low), sum.error),
            add(add(magnitude, other.magnitude), magnitude_of(sum.error))};
  }

  STRIDEGUARD_HOST_DEVICE Estimate estimate() const {
    // An infinity makes the errors NaN; `high` alone is then what IEEE 754 gives.
    if (!is_finite(low)) return {high, low, magnitude};
    const Split total = two_sum(high, low);
    return {total.rounded, total.error, magnitude};
  }

  /// Each merge rounds `low` twice.
  static ErrorModel model(int depth, std::int64_t rounded_products) {
    return {error_factor(2 * depth, std::numeric_limits<double>::digits),
            Pairwise<double>::model(0, rounded_products).underflow};
  }

  static constexpr bool rounds_products(FloatFormat format) {
    return Pairwise<double>::rounds_products(format);
  }
};

}  // namespace strideguard::detail
