#pragma once

#include <vector>

#include "precision/accuracy/table.hpp"

namespace strideguard::detail {

/// The standard deviation to expect of each element's error, in the table's units.
///
/// The baseline's own error at an element is one draw, and may be 0 by chance. So the errors are
/// pooled into a level for each row, a factor for each column, and a part that follows the
/// element's size.
class ExpectedError {
 public:
  explicit ExpectedError(const ResultTable& table);

  double at(std::int64_t row, std::int64_t column) const {
    const double size = table_.size(row * table_.columns + column);
    const double level = std::max(rows_[row] * columns_[column], floors_[row]);
    const double share = sizes_[row] > 0 ? size * size / sizes_[row] : 1;
    return std::sqrt((level + share * of_row(row)) / 2);
  }

  /// The variance of the errors in a row.
  double of_row(std::int64_t row) const { return std::max(rows_[row], floors_[row]); }
  /// The root mean square of a row's true values.
  double size_of_row(std::int64_t row) const { return std::sqrt(sizes_[row]); }

 private:
  const ResultTable& table_;
  // All of these are variances, or factors of them.
  std::vector<double> sizes_;
  std::vector<double> rows_;
  std::vector<double> columns_;
  std::vector<double> floors_;  ///< Of each row.
};

}  // namespace strideguard::detail
