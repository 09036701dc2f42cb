#include "precision/rounding_model.hpp"

#include <algorithm>
#include <cmath>

#include <strideguard/promotion.hpp>

#include "reduce/exact/destination.hpp"

namespace strideguard::detail {
namespace {

/// Covers the rounding of the model's own arithmetic.
constexpr double slack = 1 + 0x1p-40;

double unit_roundoff(Dtype dtype) { return power_of_two(-info(dtype).format.mantissa_bits - 1); }
double smallest(Dtype dtype) { return decode(1, info(dtype).format); }
double largest(Dtype dtype) { return largest_finite(info(dtype).format); }
bool holds(Dtype wide, Dtype narrow) { return promote_types(wide, narrow) == wide; }

/// (1 + u)^roundings - 1
double compounded(double u, double roundings) { return std::expm1(roundings * std::log1p(u)); }
/// (1 + a)(1 + b) - 1
double combined(double a, double b) { return a + b + a * b; }

double steps_between(double a, double b, FloatFormat format) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b) ? 0 : HUGE_VAL;
  const std::uint64_t from = encode(std::abs(a), format);
  const std::uint64_t to = encode(std::abs(b), format);
  const bool same_side = std::signbit(a) == std::signbit(b);
  return static_cast<double>(same_side ? std::max(from, to) - std::min(from, to) : from + to);
}

}  // namespace

RoundingModel::RoundingModel(const Reduction& reduction, Dtype result, const Summation& stated)
    : result_(info(result).format), has_float64_terms_(reduction.dtype == Dtype::float64) {
  const Dtype accumulator = require_reducible(
      stated.accumulator.value_or(*promote_types(reduction.dtype, Dtype::float32)));
  const Dtype stored = stated.accumulator.value_or(reduction.dtype);
  const Dtype products = require_reducible(stated.products.value_or(stored));
  const auto terms = static_cast<double>(reduction.terms());
  const double u = unit_roundoff(accumulator);
  summation_.accumulator = accumulator;
  rounds_last_ = !holds(result, accumulator);

  // Any order stays within this (Jeannerod and Rump, 2013); see docs/error-bounds.md.
  growth_ = std::max(terms - 1, 0.0) * u;
  if (stated.depth) {
    summation_.depth = std::max<std::int64_t>(*stated.depth, ceil_log2(reduction.terms()));
    growth_ = std::min(growth_, compounded(u, static_cast<double>(*summation_.depth)));
  }

  largest_ = std::min({largest(accumulator), largest(stored), largest(result)});
  if (stored != accumulator && stored != result) narrowing_ = unit_roundoff(stored);
  for (std::size_t input = 0; input < (reduction.is_dot ? 2 : 1); ++input) {
    if (holds(accumulator, reduction.input_dtypes[input])) continue;
    narrows_inputs_ = true;
    growth_ = combined(growth_, u);
    underflow_ += terms * smallest(accumulator);
  }
  if (!reduction.is_dot) return;

  const auto rounds_products_to = [&](Dtype dtype) {
    growth_ = combined(growth_, unit_roundoff(dtype));
    underflow_ += terms * smallest(dtype);
    largest_ = std::min(largest_, largest(dtype));
  };
  rounds_products_to(products);
  if (!holds(accumulator, products)) rounds_products_to(accumulator);
  if (products != accumulator) summation_.products = products;
}

double RoundingModel::allowance(double actual, const Truth& truth) const {
  double allowed = growth_ * truth.magnitude + underflow_ + 0x1p-53 * std::abs(truth.sum);
  // What one input loses to underflow is multiplied by the other.
  if (narrows_inputs_) allowed += smallest(*summation_.accumulator) * truth.factors;
  if (std::isfinite(actual)) {
    allowed += narrowing_ * std::abs(actual);
    if (rounds_last_) allowed += half_ulp(encode(actual, result_), result_);
  }
  return allowed * slack;
}

bool RoundingModel::may_overflow(double actual, const Truth& truth, double allowed) const {
  if (std::isfinite(actual) || std::isnan(truth.sum)) return false;
  // Narrower terms cannot overflow float64, so one of them is infinite and decides the sign.
  if (std::isinf(truth.sum)) return std::isnan(actual) || has_float64_terms_;
  return !(truth.magnitude + allowed <= largest_) ||
         (narrows_inputs_ && truth.factors > largest(*summation_.accumulator));
}

ElementError RoundingModel::judge(double actual, const Truth& truth) const {
  ElementError element{.index = {},
                       .actual = actual,
                       .expected = truth.expected,
                       .ulps = steps_between(actual, truth.expected, result_),
                       .error = std::abs(actual - truth.sum),
                       .allowed = allowance(actual, truth),
                       .typical_term = truth.typical_term,
                       .condition = condition_number(truth.sum, truth.magnitude)};
  if (std::isfinite(actual) && std::isfinite(truth.sum)) {
    const bool hides_a_term = truth.magnitude > 0 && !(element.allowed < truth.typical_term);
    element.explanation = element.error > element.allowed ? Explanation::not_explained
                          : hides_a_term                  ? Explanation::inconclusive
                                                          : Explanation::rounding_only;
  } else if (element.ulps == 0) {
    element.error = 0;
  } else {
    element.explanation = may_overflow(actual, truth, element.allowed) ? Explanation::inconclusive
                                                                       : Explanation::not_explained;
    element.error = HUGE_VAL;
  }
  return element;
}

}  // namespace strideguard::detail
