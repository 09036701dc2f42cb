#include <algorithm>
#include <ranges>

#include <strideguard/precision.hpp>

#include "common/default_float_mode.hpp"
#include "common/parallel.hpp"
#include "precision/error_map.hpp"
#include "precision/sums/causes.hpp"

namespace strideguard {
namespace {

using detail::Arithmetic;
using detail::Evidence;
using detail::SumsOutcome;

/// How far a sample of the result typically lies from the sums of this rule's terms. A common
/// factor is taken out first, since truncation adds one.
double misfit_of(const Evidence& evidence, const detail::TermRule& rule,
                 std::span<const std::int64_t> positions) {
  std::vector<std::pair<double, double>> errors_and_sums;
  std::vector<double> factors;
  for (const std::int64_t i : positions) {
    const double size = detail::path_of(evidence.truth[i]);
    const double sum = evidence.inputs.moments_at(i, rule).sum / size;
    const double error = evidence.actual[i] / size - sum;
    if (!std::isfinite(error / sum)) continue;
    errors_and_sums.emplace_back(error, sum);
    factors.push_back(error / sum);
  }
  if (factors.empty()) return 0;
  const double factor = detail::quantile(factors, 0.5);
  std::vector<double> misfits;
  misfits.reserve(factors.size());
  for (const auto& [error, sum] : errors_and_sums)
    misfits.push_back(std::abs(error - factor * sum));
  return detail::quantile(misfits, 0.5);
}

/// The arithmetics that fit the result about as well as the best does, with the best first. The
/// others are not this kernel's, and their allowances must not excuse its faults.
std::vector<Arithmetic> best_fitting(const Evidence& evidence, std::vector<Arithmetic> all) {
  const detail::SumInputs& inputs = evidence.inputs;
  const detail::ResultRounding rounding(evidence.dtype);
  const auto is_correct = [&](std::int64_t i) {
    return rounding.is_rounding_of(evidence.actual[i], evidence.truth[i].sum);
  };
  if (all.size() == 1 || inputs.count() < 32 ||
      std::ranges::all_of(std::views::iota(std::int64_t{0}, inputs.count()), is_correct)) {
    return all;
  }
  const std::vector<std::int64_t> positions =
      detail::sample_positions(inputs.count(), inputs.sample_size());
  std::vector<std::pair<double, std::size_t>> ranked(all.size());
  const std::int64_t work = 8 * std::ssize(all) * std::ssize(positions) * inputs.shape().terms;
  const auto rank = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      // Exact terms win a near tie, since they are the plainest account.
      ranked[i] = {misfit_of(evidence, all[i].rule, positions) * (i == 0 ? 0.8 : 1), i};
    }
  };
  detail::in_parallel(detail::count_threads(0, work), std::ssize(all), rank);
  std::ranges::sort(ranked);
  std::vector<Arithmetic> kept;
  for (const auto& [misfit, i] : ranked) {
    if (misfit > 2.5 * ranked.front().first) break;
    kept.push_back(all[i]);
  }
  // A caveat is only for a result that nothing finer explains.
  std::ranges::stable_partition(kept,
                                [](const Arithmetic& each) { return !each.has_long_chains(); });
  return kept;
}

/// The first of these arithmetics by which the result passes, or else the one that it fares best
/// by.
std::pair<Arithmetic, SumsOutcome> judge_by_any(const Evidence& evidence,
                                                const std::vector<Arithmetic>& candidates) {
  std::pair best(candidates.front(), detail::judge(evidence, candidates.front()));
  auto& [arithmetic, outcome] = best;
  for (const Arithmetic& each : std::span(candidates).subspan(1)) {
    if (outcome.verdict == Explanation::rounding_only) break;
    // A failure is told by exact terms if it can be. For the rest, a sample rules most out.
    const bool is_exact = each.rule.kind == detail::TermRule::Kind::exact;
    const std::vector<std::int64_t> wrong = detail::sample_of_marked(outcome.failed, 32);
    if (!is_exact && !wrong.empty() &&
        2 * detail::judge(evidence, each, wrong).not_explained > std::ssize(wrong)) {
      continue;
    }
    SumsOutcome next = detail::judge(evidence, each);
    const bool is_plainer = is_exact && arithmetic.rule.kind != each.rule.kind;
    if (next.verdict < outcome.verdict || (is_plainer && next.verdict == outcome.verdict)) {
      best = {each, std::move(next)};
    }
  }
  return best;
}

}  // namespace

Comparison compare(const View& result, const ExactSums& sums, const Summation& summation) {
  const detail::DefaultFloatMode mode;
  const detail::SumInputs inputs(sums);
  Summation stated = summation;
  if (info(result.dtype()).is_integral() && !inputs.has_scale() && !stated.accumulator) {
    stated.accumulator = Dtype::float64;  // It holds sums of 8-bit integers exactly.
  }
  const std::vector<Arithmetic> right = detail::right_arithmetics(inputs, stated);
  const Evidence evidence(result, inputs, stated, sums.stream);

  const auto [arithmetic, outcome] = judge_by_any(evidence, best_fitting(evidence, right));

  Comparison comparison;
  comparison.dtype = result.dtype();
  comparison.terms = inputs.shape().terms;
  comparison.summation = arithmetic.summation;
  comparison.on_tensor_cores = arithmetic.truncation || arithmetic.rule.chain > 0;
  comparison.verdict = outcome.verdict;
  comparison.elements = result.count();
  comparison.inconclusive = outcome.inconclusive;
  comparison.not_explained = outcome.not_explained;
  comparison.worst = outcome.worst;
  comparison.most_ulps = outcome.most_ulps;
  if (comparison.verdict == Explanation::rounding_only && comparison.most_ulps.ulps > 0) {
    comparison.caveat = detail::caveat_for(arithmetic, stated);
  }
  if (comparison.verdict != Explanation::not_explained) return comparison;
  comparison.diagnosis.together = outcome.together;
  comparison.diagnosis.map = detail::error_map(result.shape(), outcome.failed);
  detail::find_cause(comparison, evidence, arithmetic, outcome, stated);
  return comparison;
}

std::vector<double> condition_numbers(const ExactSums& sums) {
  const detail::DefaultFloatMode mode;
  const detail::SumInputs inputs(sums);
  const detail::AllMoments truth = inputs.truth(Dtype::float64);
  std::vector<double> numbers(inputs.count());
  for (std::int64_t i = 0; i < inputs.count(); ++i) numbers[i] = detail::condition_number(truth[i]);
  return numbers;
}

}  // namespace strideguard
