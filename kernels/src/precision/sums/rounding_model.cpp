#include "precision/sums/rounding_model.hpp"

#include <algorithm>
#include <cmath>

#include <strideguard/promotion.hpp>

namespace strideguard::detail {
namespace {

constexpr double max_partial_sums = 64;

double smallest(Dtype dtype) { return decode(1, info(dtype).format); }
double largest(Dtype dtype) {
  return info(dtype).is_integral() ? HUGE_VAL : largest_finite(info(dtype).format);
}
bool holds(Dtype wide, Dtype narrow) {
  return info(narrow).size == 1 || promote_types(wide, narrow) == wide;
}

/// (1 + u)^roundings - 1
double compounded(double u, double roundings) { return std::expm1(roundings * std::log1p(u)); }
/// (1 + a)(1 + b) - 1
double combined(double a, double b) { return a + b + a * b; }

/// The worst that truncation adds to the error, relative to Σ|term|. Each term loses less than a
/// unit of the chain's Σ|term|, and so do the sum so far and the total, once for every four terms.
double truncation_growth(const Truncation& truncation) {
  const auto chain = static_cast<double>(truncation.chain);
  return (2 * chain + 4) * power_of_two(-std::min(truncation.fraction_bits, 23));
}

}  // namespace

RoundingModel::RoundingModel(const SumInputs& inputs, const Arithmetic& arithmetic, Dtype stored,
                             Dtype result)
    : summation_(arithmetic.summation),
      truncation_(arithmetic.truncation),
      terms_(static_cast<double>(inputs.shape().terms + (inputs.has_bias() ? 1 : 0))),
      roundoff_(unit_roundoff(*summation_.accumulator)),
      has_float64_terms_(inputs.shape().dtype == Dtype::float64) {
  const Dtype accumulator = *summation_.accumulator;
  // Any order stays within this (Jeannerod and Rump, 2013).
  growth_ = std::max(terms_ - 1, 0.0) * roundoff_;
  if (summation_.depth) {
    const auto depth = static_cast<double>(*summation_.depth + (inputs.has_bias() ? 1 : 0));
    growth_ = std::min(growth_, compounded(roundoff_, depth));
  }
  if (truncation_) growth_ = combined(growth_, truncation_growth(*truncation_));
  if (arithmetic.rule.kind == TermRule::Kind::float8_chains) {
    growth_ = combined(growth_, truncation_growth({float8_sum_bits, arithmetic.rule.chain}));
  }

  largest_ = std::min({largest(accumulator), largest(stored), largest(result)});
  if (summation_.partials) {
    growth_ = combined(growth_, compounded(unit_roundoff(*summation_.partials), max_partial_sums));
    underflow_ += 2 * max_partial_sums * smallest(*summation_.partials);
    largest_ = std::min(largest_, largest(*summation_.partials));
  }
  // The truth has been rounded to float64, and so has each step of its epilogue.
  total_roundoff_ = inputs.has_bias() || inputs.has_scale() ? 0x1p-50 : 0x1p-52;
  if (stored != accumulator && stored != result) total_roundoff_ += unit_roundoff(stored);
  if (inputs.has_scale()) total_roundoff_ += 4 * roundoff_;
  count_product_roundings(inputs, arithmetic);
}

void RoundingModel::count_product_roundings(const SumInputs& inputs, const Arithmetic& arithmetic) {
  const Dtype accumulator = *summation_.accumulator;
  const auto rounds_to = [&](Dtype dtype) {
    growth_ = combined(growth_, unit_roundoff(dtype));
    underflow_ += terms_ * smallest(dtype);
  };
  for (const View& input : inputs.views()) {
    if (holds(accumulator, input.dtype())) continue;
    narrows_inputs_ = true;
    rounds_to(accumulator);
  }
  if (inputs.is_dot()) rounds_to(accumulator);
  if (arithmetic.rule.is_tf32()) growth_ = combined(growth_, compounded(0x1p-10, 2));
  if (arithmetic.rule.kind == TermRule::Kind::rounded_products) {
    rounds_to(summation_.products->dtype);
    largest_ = std::min(largest_, largest(summation_.products->dtype));
  }
}

double RoundingModel::fixed_slack(const Moments& truth, double factors) const {
  // What one input loses to underflow is multiplied by the other.
  const double lost = narrows_inputs_ ? smallest(*summation_.accumulator) * factors : 0;
  return (truth.count > 0 ? underflow_ : 0) + lost;
}

double RoundingModel::bound(const Moments& truth, double factors) const {
  constexpr double own_rounding = 1 + 0x1p-20;  // Of Σ|term|, and of this formula.
  const double summing = growth_ * truth.magnitude;
  const double total = total_roundoff_ > 0x1p-52 ? truth.magnitude + summing : std::abs(truth.sum);
  return (summing + total_roundoff_ * total + fixed_slack(truth, factors)) * own_rounding;
}

Noise RoundingModel::noise(const Moments& truth, double factors) const {
  const double path = path_of(truth);
  const double size = std::abs(truth.sum);
  // A tree's level holds each term once, so its squared sums are at most three times path².
  const double additions =
      summation_.depth ? std::min<double>(truth.count, 3 * static_cast<double>(*summation_.depth))
                       : truth.count;
  // Besides those come the rounding of each product and its factors, and of the last addition.
  Noise noise{.deviation = roundoff_ * path * std::sqrt((additions + 3) / 3),
              .slack = total_roundoff_ * (size + truth.wander) + fixed_slack(truth, factors),
              .drift = 0,
              .jitter = 0};
  if (summation_.partials) noise.slack += 16 * unit_roundoff(*summation_.partials) * path;
  if (!truncation_ || truth.count == 0) return noise;

  const double chain = std::min<double>(truth.count, static_cast<double>(truncation_->chain));
  const double unit = power_of_two(-truncation_->fraction_bits);
  // Terms lose toward zero, which adds up only as far as their signs agree. The sums always do.
  const double loss = unit * (chain + 4) * size * (0.25 + size / truth.magnitude);
  if (truncation_->fraction_bits == float8_sum_bits) {
    // The chains are short, so their sums are small and their errors are independent.
    noise.drift = loss / 5;
    noise.jitter = unit * truth.wander * (1 + std::sqrt(chain) / 4);
  } else {
    noise.drift = loss / 2;
    noise.jitter = unit * truth.wander * (2 + (0.06 + 0.25 * truth.agreement) * chain);
  }
  return noise;
}

double RoundingModel::resolution() const {
  if (!truncation_) return 2 * roundoff_;
  const double share = static_cast<double>(truncation_->chain) / terms_;
  return 2 * std::max(roundoff_, share * power_of_two(-truncation_->fraction_bits));
}

bool RoundingModel::may_overflow(double actual, const Moments& truth, double factors) const {
  if (std::isfinite(actual) || std::isnan(truth.sum)) return false;
  // Narrower terms cannot overflow float64, so one of them is infinite and decides the sign.
  if (std::isinf(truth.sum)) return std::isnan(actual) || has_float64_terms_;
  return !(truth.magnitude + bound(truth, factors) <= largest_) ||
         (narrows_inputs_ && factors > largest(*summation_.accumulator));
}

}  // namespace strideguard::detail
