#include "precision/accuracy/bias.hpp"

#include <algorithm>
#include <numeric>

namespace strideguard::detail {
namespace {

/// The sums of a least-squares fit, kept for each row or for each column. The errors of one row
/// share a cause, such as its rounded mean, so a row counts as one observation.
class ClusteredFit {
 public:
  explicit ClusteredFit(std::int64_t clusters) : cross_(clusters), squares_(clusters) {}

  void add(std::int64_t cluster, double error, double regressor) {
    cross_[cluster] += error * regressor;
    squares_[cluster] += regressor * regressor;
  }

  double squares() const { return std::reduce(squares_.begin(), squares_.end()); }
  double slope() const { return std::reduce(cross_.begin(), cross_.end()) / squares(); }

  /// The root mean square of the clusters' own slopes.
  double typical_slope() const {
    double sum = 0;
    for (std::size_t i = 0; i < cross_.size(); ++i) {
      if (squares_[i] > 0) sum += cross_[i] * cross_[i] / squares_[i];
    }
    return std::sqrt(sum / squares());
  }

  /// The slope that chance passes at this rate: the jackknife's standard error, times a bound on
  /// Student's t.
  double chance(double rate) const {
    const double all = squares();
    const double fitted = slope();
    double variance = 0;
    double concentration = 0;
    for (std::size_t i = 0; i < cross_.size(); ++i) {
      variance += std::pow((cross_[i] - fitted * squares_[i]) / (all - squares_[i]), 2);
      concentration += std::pow(squares_[i] / all, 2);
    }
    // A few large clusters count for fewer than their number.
    const double freedom = 1 / concentration - 1;
    if (!(freedom >= 0.5)) return HUGE_VAL;
    return std::sqrt(variance * freedom * std::expm1(-2 * std::log(rate) / freedom));
  }

 private:
  std::vector<double> cross_;
  std::vector<double> squares_;
};

/// The bias that comes from rounded constants, approximate functions and tensor cores.
double bias_of_a_right_kernel(const ResultTable& table, bool is_in_one_tile) {
  // Kernels for narrow dtypes use cheaper functions, and fused attention the cheapest exp of all.
  const double functions = table.is_narrow() ? 0x1p-15 : 8 * table.inner_roundoff;
  const double roundings = is_in_one_tile ? 2 : table.matmul_terms > 0 ? 1.0 / 4 : 1.0 / 64;
  return std::max(functions, roundings * table.roundoff) + tensor_core_drift(table);
}

/// Fits the errors of the result and of the baseline to a regressor. A row weighs less if more
/// error is expected of it.
template <class Regressor>
Bias bias_along(const ResultTable& table, const ExpectedError& expected, const Block& block,
                const Regressor& regressor_at) {
  ClusteredFit by_row(block.rows);
  ClusteredFit by_column(block.columns);
  ClusteredFit baseline(block.rows);
  double own_noise = 0;
  double baseline_noise = 0;
  for (std::int64_t row = 0; row < block.rows; ++row) {
    const double weight = 1 / std::sqrt(expected.of_row(block.top + row));
    for (std::int64_t column = 0; column < block.columns; ++column) {
      const std::int64_t i = (block.top + row) * table.columns + block.left + column;
      // Errors are taken from the rounded truth, so that correct rounding has no bias at all.
      const double rounded = table.rounding.nearest(table.truth[i]);
      const double error = weight * (table.actual[i] - rounded) / table.unit;
      if (!std::isfinite(error)) continue;
      const double regressor = weight * regressor_at(block.top + row, i);
      by_row.add(row, error, regressor);
      by_column.add(column, error, regressor);
      own_noise += std::pow(weight * table.excess(i), 2);
      const double off = std::isfinite(table.baseline[i]) ? table.baseline[i] - rounded : 0;
      baseline.add(row, weight * off / table.unit, regressor);
      if (off == 0) continue;
      const double beyond =
          std::abs(table.baseline_error(i)) - table.rounding.half_step(table.truth[i]) / table.unit;
      baseline_noise += std::pow(weight * std::max(beyond, 0.0), 2);
    }
  }
  if (by_row.squares() == 0) return {};
  Bias bias{.found = by_row.slope()};

  // With few rows chance is large, but a row's factor is off by only a few roundings.
  const double share =
      static_cast<double>(block.rows * block.columns) / static_cast<double>(table.count());
  double roundings = 8 * least_relative_error(table);
  if (table.is_flat && table.is_narrow()) {
    // The elements of a vector share a rounding only if the baseline has some besides the last.
    roundings = std::min(roundings, 4 * std::sqrt(baseline_noise / by_row.squares()));
  }
  // That does not hold for a tile, or among the many rows of a matrix product. Either may be ruled
  // by one row that has cancelled.
  const bool may_be_ruled = share < 1 || (table.matmul_terms > 0 && table.rows >= 64);
  const double one_row = may_be_ruled ? HUGE_VAL : roundings + 6 * baseline.typical_slope();
  const double rate = false_alarm_rate * share;
  bias.limit = std::max(by_column.chance(rate), std::min(by_row.chance(rate), one_row));
  bias.limit += bias_of_a_right_kernel(table, share < 1);
  // Noise that passes through a curved function has a bias too.
  bias.noise = std::sqrt(std::max(own_noise / by_row.squares() - bias.found * bias.found, 0.0));
  bias.limit += bias.noise / (table.matmul_terms > 0 ? 2 : 8);
  // It may also share the baseline's bias, as far as it shares the roundings that cause that.
  const double shared = baseline_noise > 0 ? 2 * std::sqrt(own_noise / baseline_noise) : 1;
  if (baseline.slope() * bias.found > 0) {
    bias.limit += 2 * std::min(shared, 1.0) * std::abs(baseline.slope());
  }
  if (table.is_narrow() && table.matmul_terms == 0) {
    const double chance = deviations_among(1) / std::sqrt(2 * static_cast<double>(block.rows));
    bias.by_row = by_row.typical_slope();
    bias.row_limit = std::max(2 * baseline.typical_slope(), table.roundoff) * (1 + chance);
  }
  return bias;
}

}  // namespace

Bias scale_bias(const ResultTable& table, const ExpectedError& expected, const Block& block) {
  return bias_along(table, expected, block,
                    [&](std::int64_t, std::int64_t i) { return table.size(i); });
}

Bias centred_scale_bias(const ResultTable& table, const ExpectedError& expected) {
  std::vector<double> means(table.columns);
  for (std::int64_t row = 0, i = 0; row < table.rows; ++row) {
    for (double& mean : means) mean += table.size(i++) / static_cast<double>(table.rows);
  }
  return bias_along(table, expected, table.whole(), [&](std::int64_t row, std::int64_t i) {
    return table.size(i) - means[i - row * table.columns];
  });
}

Bias offset_bias(const ResultTable& table, const ExpectedError& expected) {
  return bias_along(table, expected, table.whole(),
                    [&](std::int64_t row, std::int64_t) { return expected.size_of_row(row); });
}

}  // namespace strideguard::detail
