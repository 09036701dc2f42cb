#pragma once

#include <cmath>

#include <strideguard/precision.hpp>

#include "reduce/problem.hpp"

namespace strideguard::detail {

inline double condition_number(double sum, double magnitude) {
  return magnitude == 0 ? 1 : magnitude / std::abs(sum);
}

/// What is known of one true sum. All but the first are rounded to float64.
struct Truth {
  double expected;  ///< The sum, rounded to the result's dtype.
  double sum;
  double magnitude;  ///< Σ|term|
  double typical_term;
  double factors;  ///< Σ|x| + Σ|y|, which only a model that narrows_inputs() reads.
};

/// What rounding can do to one kind of sum.
class RoundingModel {
 public:
  RoundingModel(const Reduction& reduction, Dtype result, const Summation& stated);

  /// All but the index.
  ElementError judge(double actual, const Truth& truth) const;

  /// With the accumulator filled in, and the products if they are rounded to another dtype.
  const Summation& summation() const { return summation_; }
  bool narrows_inputs() const { return narrows_inputs_; }

 private:
  double allowance(double actual, const Truth& truth) const;
  /// Whether overflow on the way could have given this infinity or NaN.
  bool may_overflow(double actual, const Truth& truth, double allowed) const;

  Summation summation_;
  FloatFormat result_;
  double growth_ = 0;     ///< The error, relative to Σ|term|.
  double underflow_ = 0;  ///< What products lose to underflow besides.
  double largest_ = 0;    ///< Beyond this, something on the way may have overflowed.
  double narrowing_ = 0;  ///< The unit roundoff of a dtype that the sum may have passed through.
  bool rounds_last_ = false;
  bool narrows_inputs_ = false;
  bool has_float64_terms_;
};

}  // namespace strideguard::detail
