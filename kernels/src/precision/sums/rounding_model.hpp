#pragma once

#include <cmath>
#include <numbers>

#include "precision/sums/arithmetic.hpp"

// What one arithmetic can do to one sum: at worst, and by chance. docs/precision-model.md derives
// both.

namespace strideguard::detail {

/// The errors that a sum is expected to have before its last rounding.
struct Noise {
  double deviation;  ///< The standard deviation of rounding to nearest.
  double slack;      ///< What may go one way: underflow, scales, and stored partial sums.
  double drift;      ///< How far truncation may move the sum.
  double jitter;     ///< The standard deviation that truncation adds.
};

/// std::hypot, which is slow, for the few sizes at which the plain formula is not right.
inline double root_sum_square(double a, double b) {
  const double squares = a * a + b * b;
  return std::isnormal(squares) ? std::sqrt(squares) : std::hypot(a, b);
}

/// The root mean square of the partial sums.
inline double path_of(const Moments& moments) {
  return root_sum_square(moments.sum * std::numbers::inv_sqrt3, moments.wander);
}

inline double condition_number(const Moments& moments) {
  return moments.magnitude == 0 ? 1 : moments.magnitude / std::abs(moments.sum);
}

class RoundingModel {
 public:
  /// `stored` is a dtype that the total may be rounded to on its way to the result's.
  RoundingModel(const SumInputs& inputs, const Arithmetic& arithmetic, Dtype stored, Dtype result);

  /// The proven bound on the error before the last rounding. `factors` is Σ|x| + Σ|y|, and is read
  /// only if narrows_inputs().
  double bound(const Moments& truth, double factors) const;
  Noise noise(const Moments& truth, double factors) const;
  /// Whether overflow on the way could have given this infinity or NaN.
  bool may_overflow(double actual, const Moments& truth, double factors) const;
  /// The most that one addition can lose, as a share of the partial sums.
  double resolution() const;

  bool narrows_inputs() const { return narrows_inputs_; }

 private:
  double fixed_slack(const Moments& truth, double factors) const;
  void count_product_roundings(const SumInputs& inputs, const Arithmetic& arithmetic);

  Summation summation_;
  std::optional<Truncation> truncation_;
  double terms_;
  double roundoff_;       ///< The accumulator's.
  double growth_ = 0;     ///< The worst error, relative to Σ|term|.
  double underflow_ = 0;  ///< What products lose to underflow besides.
  double largest_ = 0;    ///< Beyond this, something on the way may have overflowed.
  /// The roundings that the total goes through, relative to it: scales, and a narrower dtype.
  double total_roundoff_ = 0;
  bool narrows_inputs_ = false;
  bool has_float64_terms_;
};

}  // namespace strideguard::detail
