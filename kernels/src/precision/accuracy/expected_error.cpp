#include "precision/accuracy/expected_error.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace strideguard::detail {
namespace {

double mean_of(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

/// The least variance to expect in each row, given the baseline's and the rows' mean squares.
///
/// A row's errors may all come from one rounding, which the baseline may get right by chance. So a
/// row may err as the rows of like size do. A row that has cancelled may err as any other. A matrix
/// product mixes rows, so after one a small row may have the errors of an average one.
std::vector<double> floors_of(const std::vector<double>& variances,
                              const std::vector<double>& sizes, bool are_mixed) {
  constexpr std::int64_t min_pooled_rows = 16;
  struct Pool {
    double sum = 0;
    std::int64_t rows = 0;
  };
  const auto class_of = [&](std::size_t row) { return std::ilogb(sizes[row]) >> 2; };
  std::map<int, Pool> pools;
  for (std::size_t row = 0; row < sizes.size(); ++row) {
    for (int step = -1; step <= 1 && sizes[row] > 0; ++step) {
      Pool& pool = pools[class_of(row) + step];
      pool = {pool.sum + variances[row], pool.rows + 1};
    }
  }
  const double overall = mean_of(variances);
  std::vector<double> floors(sizes.size(), std::ranges::max(variances));
  for (std::size_t row = 0; row < sizes.size(); ++row) {
    if (64 * variances[row] >= sizes[row]) continue;
    const Pool& pool = pools[class_of(row)];
    const double pooled = pool.sum / static_cast<double>(pool.rows);
    floors[row] = are_mixed || pool.rows < min_pooled_rows ? std::max(pooled, overall) : pooled;
  }
  return floors;
}

}  // namespace

ExpectedError::ExpectedError(const ResultTable& table)
    : table_(table), sizes_(table.rows), rows_(table.rows), columns_(table.columns) {
  const double least = std::pow(least_relative_error(table), 2);
  const auto width = static_cast<double>(table.columns);
  for (std::int64_t row = 0, i = 0; row < table.rows; ++row) {
    for (std::int64_t column = 0; column < table.columns; ++column, ++i) {
      rows_[row] += std::pow(table.baseline_error(i), 2) / width;
      sizes_[row] += std::pow(table.size(i), 2) / width;
    }
    rows_[row] = std::max(rows_[row], least * sizes_[row]);
  }
  floors_ = floors_of(rows_, sizes_, table.matmul_terms > 0);

  for (std::int64_t row = 0; row < table.rows; ++row) {
    for (std::int64_t column = 0; column < table.columns && rows_[row] > 0; ++column) {
      const double error = table.baseline_error(row * table.columns + column);
      columns_[column] += error * error / rows_[row] / static_cast<double>(table.rows);
    }
  }
  for (double& factor : columns_) factor = std::max(factor, 1.0);
}

}  // namespace strideguard::detail
