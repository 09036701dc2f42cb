#include "precision/sums/missing_terms.hpp"

#include <algorithm>
#include <numeric>

#include <strideguard/detail/text.hpp>

namespace strideguard::detail {
namespace {

/// Longer sums are not searched, since every partial sum of the sample is stored.
constexpr std::int64_t max_searched_terms = 1 << 18;
/// With fewer sums than this, a range is named only if it alone fits them to within rounding.
constexpr std::size_t min_regressed = 16;

struct TermRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  double cross = 0;    ///< Σ error * total, where a total is one sum's total of the range.
  double squares = 0;  ///< Σ total²

  /// How far the squared error falls if the totals are added to it, or taken from it.
  double gain() const { return 2 * std::abs(cross) - squares; }
};

/// The errors and the partial sums of a sample, each as a share of its sum's size.
class TermSearch {
 public:
  /// With `by_excess`, the last rounding of the result is taken out of each error.
  TermSearch(const Evidence& evidence, const TermRule& rule,
             std::span<const std::int64_t> positions, bool by_excess)
      : terms_(evidence.inputs.shape().terms) {
    std::vector<double> sums;
    for (const std::int64_t i : positions) {
      const double sum = evidence.inputs.moments_at(i, rule).sum;
      const double actual = evidence.actual[i];
      const double size = path_of(evidence.truth[i]);
      if (!std::isnormal(size) || !std::isfinite(actual - sum)) continue;
      positions_.push_back(i);
      errors_.push_back((by_excess ? evidence.rounding.excess(actual, sum) : actual - sum) / size);
      sums.push_back(sum / size);
    }
    partial_sums_.resize((terms_ + 1) * size());
    for (std::size_t j = 0; j < size(); ++j) {
      const std::int64_t i = positions_[j];
      const double scale = evidence.inputs.epilogue_at(i).scale / path_of(evidence.truth[i]);
      evidence.inputs.for_each_term(i, rule, [&](std::int64_t k, double term) {
        partial_sums_[(k + 1) * size() + j] = partial_sums_[k * size() + j] + scale * term;
      });
    }
    if (size() < min_regressed) return;
    // A common factor is taken out of both, or else any range of positive terms would fit one.
    error_factor_ = take_out(sums, errors_.data());
    for (std::int64_t k = 0; k <= terms_; ++k) {
      factors_.push_back(take_out(sums, &partial_sums_[k * size()]));
    }
  }

  std::size_t size() const { return positions_.size(); }
  const std::vector<std::int64_t>& positions() const { return positions_; }
  double squared_error() const {
    return std::inner_product(errors_.begin(), errors_.end(), errors_.begin(), 0.0);
  }

  /// Each term, each aligned tile of a power of two, and each start and end of the sums.
  template <class Visit>
  void for_each_range(const Visit& visit) const {
    for (std::int64_t length = 1; length < terms_; length *= 2) {
      for (std::int64_t begin = 0; begin + length <= terms_; begin += length) {
        visit(fitted(begin, begin + length));
      }
    }
    for (std::int64_t k = 2; k < terms_; ++k) {
      if (!std::has_single_bit(static_cast<std::uint64_t>(k))) visit(fitted(0, k));
      visit(fitted(terms_ - k, terms_));
    }
  }

  /// The range whose totals the errors follow, by a factor near 1 and far beyond chance.
  std::optional<TermRange> followed_range() const {
    TermRange best;
    for_each_range([&](const TermRange& each) {
      if (each.gain() > best.gain() && has_the_errors_factor(each)) best = each;
    });
    const double left = squared_error() - best.gain();
    if (!(best.gain() * static_cast<double>(size()) > 64 * left)) return std::nullopt;
    if (std::abs(std::abs(best.cross) / best.squares - 1) > 0.3) return std::nullopt;
    for (std::size_t j = 0; j < size(); ++j) {
      const bool is_one_sum = errors_[j] * total(best.begin, best.end, j) / best.cross > 0.5;
      if (is_one_sum) return std::nullopt;
    }
    return best;
  }

  /// Whether other terms fit nearly as well, as they do if the inputs are smooth or all equal.
  bool has_rival(const TermRange& range) const {
    bool is_found = false;
    for_each_range([&](const TermRange& each) {
      const bool is_apart = each.end <= range.begin || each.begin >= range.end;
      is_found =
          is_found || (is_apart && each.gain() > 0.7 * range.gain() && has_the_errors_factor(each));
    });
    return is_found;
  }

 private:
  /// Without the common factor, dropping some terms looks like doubling all the others.
  bool has_the_errors_factor(const TermRange& range) const {
    const double factor = std::copysign(factors_[range.end] - factors_[range.begin], range.cross);
    return std::abs(error_factor_ - factor) < 0.5;
  }

  double total(std::int64_t begin, std::int64_t end, std::size_t j) const {
    return partial_sums_[end * size() + j] - partial_sums_[begin * size() + j];
  }

  TermRange fitted(std::int64_t begin, std::int64_t end) const {
    TermRange range{begin, end};
    for (std::size_t j = 0; j < size(); ++j) {
      range.cross += errors_[j] * total(begin, end, j);
      range.squares += total(begin, end, j) * total(begin, end, j);
    }
    return range;
  }

  /// Makes the values orthogonal to a direction, and returns the multiple of it that they had.
  static double take_out(const std::vector<double>& direction, double* values) {
    const double squares =
        std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0);
    if (squares == 0) return 0;
    const double factor =
        std::inner_product(direction.begin(), direction.end(), values, 0.0) / squares;
    for (std::size_t j = 0; j < direction.size(); ++j) values[j] -= factor * direction[j];
    return factor;
  }

  std::int64_t terms_;
  std::vector<std::int64_t> positions_;
  std::vector<double> errors_;
  std::vector<double> partial_sums_;  ///< By term, and then by sum.
  // The common factors that were taken out of the errors, and of each term's partial sums.
  double error_factor_ = 0;
  std::vector<double> factors_;
};

/// The squared error that rounding may leave in the sums of a search.
double squared_rounding(const Evidence& evidence, const Arithmetic& arithmetic,
                        const TermSearch& search) {
  const RoundingModel model(evidence.inputs, arithmetic, *arithmetic.summation.accumulator,
                            evidence.dtype);
  double squares = 0;
  for (const std::int64_t i : search.positions()) {
    const double rounding = evidence.rounding.half_step(evidence.actual[i]) +
                            2 * model.noise(evidence.truth[i], 0).deviation;
    squares += std::pow(rounding / path_of(evidence.truth[i]), 2);
  }
  return squares;
}

/// The one range that leaves a few sums with no more than this squared error.
std::optional<TermRange> only_fitting_range(const TermSearch& search, double allowed) {
  const double squared_error = search.squared_error();
  std::optional<TermRange> found;
  bool is_alone = true;
  search.for_each_range([&](const TermRange& each) {
    if (squared_error - each.gain() > allowed) return;
    is_alone = is_alone && (!found || (found->begin == each.begin && found->end == each.end));
    found = each;
  });
  return is_alone ? found : std::nullopt;
}

}  // namespace

bool misses_terms(const Evidence& evidence, const Arithmetic& arithmetic,
                  const RoundingModel& model) {
  const SumInputs& inputs = evidence.inputs;
  if (inputs.shape().terms > max_searched_terms || inputs.count() < 32) return false;
  const std::vector<std::int64_t> positions =
      sample_positions(inputs.count(), inputs.sample_size());
  const auto has_room = [&](std::int64_t i) {
    const Moments& truth = evidence.truth[i];
    return 8 * std::abs(evidence.rounding.excess(evidence.actual[i], truth.sum)) * truth.count >
           truth.magnitude;
  };
  if (std::ranges::none_of(positions, has_room)) return false;

  const TermSearch search(evidence, arithmetic.rule, positions, true);
  const std::optional<TermRange> range =
      search.size() < min_regressed ? std::nullopt : search.followed_range();
  if (!range || search.has_rival(*range)) return false;
  // A right kernel does lose terms that are too small to change its sum.
  const auto length = static_cast<double>(range->end - range->begin);
  const double term = std::sqrt(range->squares / static_cast<double>(search.size()) / length);
  return term > 2 * model.resolution();
}

std::string missing_terms_cause(const Evidence& evidence, const Arithmetic& arithmetic,
                                std::span<const std::int64_t> positions) {
  const std::int64_t terms = evidence.inputs.shape().terms;
  if (terms > max_searched_terms) return "";
  const TermSearch search(evidence, arithmetic.rule, positions, false);
  if (search.size() == 0) return "";
  const double rounding = squared_rounding(evidence, arithmetic, search);
  const std::optional<TermRange> range = search.size() < min_regressed
                                             ? only_fitting_range(search, rounding)
                                             : search.followed_range();
  if (!range || 0.9 * search.squared_error() - range->gain() > rounding) return "";
  // If the common factor was all of the error, what is left of it fits any range by chance.
  const bool is_regressed = search.size() >= min_regressed;
  if (is_regressed && (range->gain() < rounding / 64 || search.has_rival(*range))) return "";
  const bool is_one = range->end - range->begin == 1;
  return concat(is_one ? concat("Term ", range->begin)
                       : concat("Terms ", range->begin, " to ", range->end - 1),
                " of ", terms, is_one ? " was " : " were ",
                range->cross < 0 ? "dropped." : "added twice.");
}

}  // namespace strideguard::detail
