#include "precision/sums/controls.hpp"

#include <algorithm>

namespace strideguard::detail {
namespace {

/// A sum whose terms are shared among threads, each of which rounds as it adds its own in turn.
class ControlSum {
 public:
  /// A thread takes `run` terms: neighbours, or else every so many.
  ControlSum(std::int64_t terms, std::int64_t run, bool takes_neighbours)
      : run_(takes_neighbours ? run : 0), totals_(ceil_div(terms, run)) {}

  void add(std::int64_t k, double term, const ResultRounding& rounding) {
    double& total = totals_[run_ > 0 ? k / run_ : k % std::ssize(totals_)];
    const Split exact = two_sum(total, term);
    total = rounding.nearest(exact.rounded);
    error_ += total - exact.rounded - exact.error;
  }

  double error() const { return error_; }

 private:
  std::int64_t run_;
  std::vector<double> totals_;
  double error_ = 0;
};

std::vector<ControlSum> control_sums(std::int64_t terms, std::int64_t depth) {
  // Runs shorter than this stay within the limit even if every error goes the same way.
  constexpr std::int64_t shortest_run = 8;
  std::vector<ControlSum> sums;
  for (const std::int64_t threads : {1, 2, 8, 32, 256}) {
    const std::int64_t run = std::min(terms, depth) / threads;
    if (run < shortest_run) break;
    sums.emplace_back(terms, run, true);
    if (run < terms) sums.emplace_back(terms, run, false);
  }
  return sums;
}

}  // namespace

double widening_by_controls(const Evidence& evidence, const Arithmetic& arithmetic,
                            const RoundingModel& model, std::int64_t suspect) {
  const SumInputs& inputs = evidence.inputs;
  const std::int64_t terms = inputs.shape().terms;
  const ResultRounding rounding(*arithmetic.summation.accumulator);
  const std::vector<ControlSum> empty =
      control_sums(terms, arithmetic.summation.depth.value_or(terms));
  std::vector<std::int64_t> positions = sample_positions(inputs.count(), inputs.sample_size() / 8);
  if (std::ranges::count(positions, suspect) == 0) positions.push_back(suspect);

  double largest = 0;
  std::vector<double> squares(empty.size());
  for (const std::int64_t position : positions) {
    std::vector<ControlSum> sums = empty;
    inputs.for_each_term(position, arithmetic.rule, [&](std::int64_t k, double term) {
      for (ControlSum& sum : sums) sum.add(k, term, rounding);
    });
    const double deviation = model.noise(evidence.truth[position], 0).deviation;
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const double found = sums[i].error() * inputs.epilogue_at(position).scale / deviation;
      if (!std::isfinite(found)) continue;
      largest = std::max(largest, std::abs(found));
      squares[i] += found * found / static_cast<double>(positions.size());
    }
  }
  const double spread = squares.empty() ? 0 : std::sqrt(std::ranges::max(squares));
  return std::max({1.0, 2 * spread, largest / 2.5});
}

}  // namespace strideguard::detail
