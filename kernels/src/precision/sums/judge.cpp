#include "precision/sums/judge.hpp"

#include <algorithm>
#include <mutex>

#include <strideguard/detail/text.hpp>
#include <strideguard/promotion.hpp>

#include "common/parallel.hpp"
#include "precision/sums/controls.hpp"
#include "precision/sums/missing_terms.hpp"

namespace strideguard::detail {
namespace {

std::vector<double> checked_values(const View& result, const SumInputs& inputs, Stream stream) {
  DtypeSet dtypes = inputs.is_stated_as_matmul() ? float_dtypes : reducible_dtypes;
  if (inputs.are_integers()) dtypes.insert(Dtype::int32);
  if (inputs.are_integers()) dtypes.insert(Dtype::int64);
  require_values(result, "the result", dtypes, inputs.shape().shape, "the sums");
  return as_doubles(result, stream);
}

/// One element as it was judged.
struct Assessed {
  ElementError error;
  double deviations = 0;    ///< Its excess beyond what may go one way, in standard deviations.
  bool is_blurred = false;  ///< It is explained, but is off by as much as a fault would make it.
  bool breaks_bound = false;

  std::pair<Explanation, double> rank() const {
    if (error.excess == 0)
      return {error.explanation, error.error > 0 ? -1 / error.error : -HUGE_VAL};
    return {error.explanation, std::isfinite(error.excess) ? error.excess / error.limit : HUGE_VAL};
  }
};

/// The element that is first by some measure. Of equals it keeps the earliest, whatever the order
/// in which threads finish.
template <class Measure>
struct Extreme {
  void keep(const Extreme& other) {
    if (other.at < 0) return;
    if (at < 0 || other.measure > measure || (other.measure == measure && other.at < at)) {
      *this = other;
    }
  }

  std::int64_t at = -1;
  Measure measure{};
};

struct ErrorTally {
  void add(std::int64_t at, const Assessed& element, bool has_terms) {
    const Explanation explanation = element.error.explanation;
    not_explained += explanation == Explanation::not_explained ? 1 : 0;
    unjudged += explanation == Explanation::inconclusive ? 1 : 0;
    blurred += element.is_blurred ? 1 : 0;
    breaks_bound = breaks_bound || element.breaks_bound;
    counted += has_terms ? 1 : 0;
    sum += element.deviations;
    outward += element.error.expected < 0 ? -element.deviations : element.deviations;
    squares += element.deviations * element.deviations;
    worst.keep({at, element.rank()});
    most_ulps.keep({at, element.error.ulps});
  }

  void merge(const ErrorTally& other) {
    not_explained += other.not_explained;
    unjudged += other.unjudged;
    blurred += other.blurred;
    breaks_bound = breaks_bound || other.breaks_bound;
    counted += other.counted;
    sum += other.sum;
    outward += other.outward;
    squares += other.squares;
    worst.keep(other.worst);
    most_ulps.keep(other.most_ulps);
  }

  /// Why the spread or the bias of the errors is too large. It is empty if neither is.
  std::string fault_together() const {
    if (counted == 0) return "";
    const auto count = static_cast<double>(counted);
    const double chance = deviations_among(1) / std::sqrt(count);
    const auto beyond = [](std::string_view what, double found, double limit) {
      return found > limit
                 ? concat("Together the errors have a ", what, " of ", rough_text(found),
                          " standard deviations, and rounding allows ", rough_text(limit), ".")
                 : "";
    };
    const double bias = std::max(std::abs(sum), std::abs(outward)) / count;
    std::string fault = beyond("bias", bias, 1 + chance);
    return fault.empty() ? beyond("spread", std::sqrt(squares / count), 2 + chance) : fault;
  }

  std::int64_t not_explained = 0;
  std::int64_t unjudged = 0;  ///< Those that may have overflowed.
  std::int64_t blurred = 0;
  bool breaks_bound = false;
  std::int64_t counted = 0;
  double sum = 0;
  double outward = 0;
  double squares = 0;
  Extreme<std::pair<Explanation, double>> worst;
  Extreme<double> most_ulps;
};

/// Elements are numbered among those that are judged, and position() gives their place in the
/// result.
class SumJudge {
 public:
  SumJudge(const Evidence& evidence, const Arithmetic& arithmetic,
           std::span<const std::int64_t> positions)
      : evidence_(evidence),
        arithmetic_(arithmetic),
        positions_(positions),
        count_(positions.empty() ? evidence.inputs.count() : std::ssize(positions)),
        model_(evidence.inputs, arithmetic,
               evidence.stored.value_or(*arithmetic.summation.accumulator),
               evidence.rounding.dtype()),
        deviations_(deviations_among(count_)) {
    const Dtype accumulator = *arithmetic.summation.accumulator;
    const Dtype result = evidence.rounding.dtype();
    rounds_last_ = arithmetic.truncation || !reducible_dtypes.contains(result) ||
                   promote_types(result, accumulator) != result;
    if (model_.narrows_inputs()) factors_ = evidence.inputs.factor_magnitudes();
    if (arithmetic.rule.kind != TermRule::Kind::exact) model_sums();
    if (arithmetic.truncation) measure_truncation();
  }

  SumsOutcome run() {
    SumsOutcome outcome;
    if (count_ == 0) return outcome;
    outcome.failed.resize(count_);
    ErrorTally tally = tally_all(outcome.failed);
    if (!tally.breaks_bound && (tally.not_explained > 0 || !tally.fault_together().empty())) {
      widening_ = widening_by_controls(evidence_, arithmetic_, model_, position(tally.worst.at));
      if (widening_ > 1) tally = tally_all(outcome.failed);
    }
    if (tally.not_explained == 0) outcome.together = tally.fault_together();
    if (tally.not_explained == 0 && outcome.together.empty() && positions_.empty() &&
        misses_terms(evidence_, arithmetic_, model_)) {
      outcome.together = "Together the errors follow some of the terms, as rounding does not.";
    }

    const bool are_blurred = 4 * tally.blurred > tally.counted;
    outcome.not_explained = tally.not_explained;
    outcome.inconclusive = tally.unjudged + (are_blurred ? tally.blurred : 0);
    const bool is_wrong = tally.not_explained > 0 || !outcome.together.empty();
    outcome.verdict = is_wrong                   ? Explanation::not_explained
                      : outcome.inconclusive > 0 ? Explanation::inconclusive
                                                 : Explanation::rounding_only;
    outcome.worst = reported(tally.worst.at, are_blurred);
    outcome.most_ulps = reported(tally.most_ulps.at, are_blurred);
    return outcome;
  }

 private:
  std::int64_t position(std::int64_t at) const { return positions_.empty() ? at : positions_[at]; }
  double factors(std::int64_t at) const { return factors_.empty() ? 0 : factors_[position(at)]; }

  void model_sums() {
    modelled_.resize(count_);
    if (positions_.empty()) {
      const AllMoments all = evidence_.inputs.moments(arithmetic_.rule);
      for (std::int64_t at = 0; at < count_; ++at) modelled_[at] = all[at].sum;
      return;
    }
    for (std::int64_t at = 0; at < count_; ++at) {
      modelled_[at] = evidence_.inputs.moments_at(position(at), arithmetic_.rule).sum;
    }
  }

  /// Against the sum of the terms as the arithmetic forms them.
  double excess_of(std::int64_t at) const {
    const std::int64_t i = position(at);
    const bool is_modelled = !modelled_.empty() && std::isfinite(modelled_[at]);
    const double sum = is_modelled ? modelled_[at] : evidence_.truth[i].sum;
    const ResultRounding& rounding = evidence_.rounding;
    const double excess = rounding.excess(evidence_.actual[i], sum);
    if (excess == 0 || !evidence_.may_round_before_bias) return excess;

    const double bias = evidence_.inputs.epilogue_at(i).bias;
    const double nearest = rounding.nearest(sum - bias);
    for (const double product : {nearest, rounding.next_toward(nearest, sum - bias)}) {
      if (rounding.nearest(product + bias) != evidence_.actual[i]) continue;
      const double before_bias = rounding.excess(product, sum - bias);
      return std::abs(before_bias) < std::abs(excess) ? before_bias : excess;
    }
    return excess;
  }

  /// The model of truncation is for the coarsest hardware and the longest chain. Most elements
  /// show how much of that this kernel really has, and a few faulty ones cannot hide in the rest.
  void measure_truncation() {
    std::vector<double> shares;
    for (const std::int64_t at : sample_positions(count_, 1 << 16)) {
      const Noise noise = model_.noise(evidence_.truth[position(at)], factors(at));
      const double excess = std::abs(excess_of(at));
      const double share = (excess - noise.deviation) / (noise.drift + noise.jitter);
      if (excess > 0 && std::isfinite(share)) shares.push_back(std::max(share, 0.0));
    }
    if (shares.size() >= 32) truncation_share_ = std::min(4 * quantile(shares, 0.9), 1.0);
    if (arithmetic_.resembles) limit_truncation_by(*arithmetic_.resembles);
  }

  /// A product of two float8 values has few bits to lose, so the model is far too wide for most
  /// inputs. A copy of real hardware shows by how much.
  void limit_truncation_by(const TermRule& rule) {
    const SumInputs& inputs = evidence_.inputs;
    std::vector<double> shares;
    for (const std::int64_t i : sample_positions(inputs.count(), inputs.sample_size())) {
      const Noise noise = model_.noise(evidence_.truth[i], 0);
      const double error = inputs.moments_at(i, rule).sum - evidence_.truth[i].sum;
      const double share = std::abs(error) / (noise.drift + noise.jitter);
      if (std::isfinite(share)) shares.push_back(share);
    }
    if (shares.size() >= 32)
      truncation_share_ = std::min(truncation_share_, 2 * quantile(shares, 0.9));
  }

  Assessed assess(std::int64_t at) const {
    const Moments& truth = evidence_.truth[position(at)];
    const double actual = evidence_.actual[position(at)];
    const ResultRounding own(evidence_.dtype);
    Assessed element;
    ElementError& error = element.error;
    error.actual = actual;
    error.expected = own.nearest(truth.sum);
    const bool are_finite = std::isfinite(actual) && std::isfinite(truth.sum);
    // Other terms must account for every element, and not just for those that exact terms do not.
    const bool is_correct = own.is_rounding_of(actual, truth.sum);
    if (is_correct && (modelled_.empty() || !are_finite)) {
      error.error = are_finite ? std::abs(actual - truth.sum) : 0;
      return element;
    }
    error.ulps = is_correct ? 0 : own.steps_between(actual, error.expected);
    if (!are_finite) {
      error.error = error.excess = HUGE_VAL;
      element.breaks_bound = !model_.may_overflow(actual, truth, factors(at));
      error.explanation =
          element.breaks_bound ? Explanation::not_explained : Explanation::inconclusive;
      return element;
    }

    const double excess = excess_of(at);
    error.error = std::abs(actual - truth.sum);
    error.excess = std::abs(excess);
    const auto [one_way, deviation] = set_limits(at, error);
    if (error.excess > one_way && deviation > 0) {
      element.deviations = std::copysign(error.excess - one_way, excess) / deviation;
    }
    element.breaks_bound = !is_correct && error.error > error.allowed;
    if (element.breaks_bound || error.excess > error.limit) {
      error.explanation = Explanation::not_explained;
    } else if (!std::isfinite(error.allowed)) {
      error.explanation = Explanation::inconclusive;
    } else {
      const double fault = truth.magnitude / truth.count / 2;
      element.is_blurred = error.excess > fault + std::min(one_way, path_of(truth) / 64);
    }
    return element;
  }

  /// Sets the bound and the limit. It returns the two parts of the limit: what may go one way, and
  /// the standard deviation of the rest.
  std::pair<double, double> set_limits(std::int64_t at, ElementError& error) const {
    const Moments& truth = evidence_.truth[position(at)];
    const ResultRounding& rounding = evidence_.rounding;
    const double bound = model_.bound(truth, factors(at));
    error.allowed = bound + (rounds_last_ ? rounding.half_step(error.actual) : 0);
    if (evidence_.may_round_before_bias) {
      const double bias = evidence_.inputs.epilogue_at(position(at)).bias;
      error.allowed += rounding.half_step(std::abs(truth.sum - bias) + bound);
    }
    const Noise noise = model_.noise(truth, factors(at));
    const double one_way = noise.slack + truncation_share_ * noise.drift;
    const double deviation =
        root_sum_square(widening_ * noise.deviation, truncation_share_ * noise.jitter);
    error.limit = std::fmin(bound, one_way + deviations_ * deviation);
    return {one_way, deviation};
  }

  ErrorTally tally_all(std::vector<std::uint8_t>& failed) const {
    ErrorTally all;
    std::mutex mutex;
    in_parallel(count_threads(0, 32 * count_), count_, [&](std::int64_t begin, std::int64_t end) {
      ErrorTally tally;
      for (std::int64_t at = begin; at < end; ++at) {
        const Assessed element = assess(at);
        failed[at] = element.error.explanation == Explanation::not_explained ? 1 : 0;
        tally.add(at, element, evidence_.truth[position(at)].count > 0);
      }
      const std::scoped_lock lock(mutex);
      all.merge(tally);
    });
    return all;
  }

  /// With the fields that no verdict depends on.
  ElementError reported(std::int64_t at, bool are_blurred) const {
    const Moments& truth = evidence_.truth[position(at)];
    const Assessed element = assess(at);
    ElementError error = element.error;
    set_limits(at, error);
    error.index = index_at(position(at), evidence_.shape);
    error.typical_term = truth.count > 0 ? truth.magnitude / truth.count : 0;
    error.condition = condition_number(truth);
    if (element.is_blurred && are_blurred) error.explanation = Explanation::inconclusive;
    return error;
  }

  const Evidence& evidence_;
  const Arithmetic& arithmetic_;
  std::span<const std::int64_t> positions_;
  std::int64_t count_;
  RoundingModel model_;
  double deviations_;
  bool rounds_last_;
  std::vector<double> factors_;
  std::vector<double> modelled_;  ///< The sums by the arithmetic's rule, unless that is exact.
  double truncation_share_ = 1;
  double widening_ = 1;
};

}  // namespace

Evidence::Evidence(const View& result, const SumInputs& sums, const Summation& stated,
                   Stream stream)
    : inputs(sums),
      shape(result.shape()),
      dtype(result.dtype()),
      actual(checked_values(result, sums, stream)),
      truth(sums.truth(dtype)),
      rounding(dtype) {
  const Dtype own = inputs.shape().dtype;
  if (stated.accumulator || info(dtype).is_integral()) return;
  const ResultRounding to_own(own);
  const auto is_of_own = [&](double value) { return to_own.is_rounding_of(value, value); };
  if (info(dtype).size <= info(own).size) {
    stored = own;
  } else if (std::ranges::all_of(actual, is_of_own)) {
    rounding = to_own;
  }
  may_round_before_bias = inputs.has_bias() && info(rounding.dtype()).size == 2;
}

SumsOutcome judge(const Evidence& evidence, const Arithmetic& arithmetic,
                  std::span<const std::int64_t> positions) {
  return SumJudge(evidence, arithmetic, positions).run();
}

}  // namespace strideguard::detail
