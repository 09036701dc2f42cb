#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "precision/results.hpp"

// The causes of a failure that show in the values alone, whatever computed them.

namespace strideguard::detail {

using TruthAt = std::function<double(std::int64_t position)>;

/// A sample of the elements of a result that has failed, on which each likely cause is tried.
class Suspects {
 public:
  /// The sample is of the elements with a 1 in `failed`, or of all if there is none.
  Suspects(std::span<const double> actual, TruthAt truth, ResultRounding rounding,
           std::span<const std::uint8_t> failed, std::int64_t size);

  const std::vector<std::int64_t>& positions() const { return positions_; }

  /// Whether nine tenths of the error would be gone if the truth were this instead.
  bool are_explained_by(const TruthAt& other_truth) const;

  /// NaN, zeros or a transposed result. Each of these returns a sentence, or nothing.
  std::string gross_cause(const Dims& shape) const;
  /// A constant factor, a constant offset, or a result that was truncated to its dtype.
  std::string uniform_cause() const;
  /// A factor or an offset that is the same along each row, or along each column.
  std::string line_cause(std::int64_t columns) const;

 private:
  /// Whether a factor, or else an offset, that is fitted to each row or column explains them.
  bool are_moved_with_line(std::int64_t columns, bool is_row, bool is_scaled) const;
  /// Errors of one step, which all go the same way.
  std::string tipped_cause() const;
  /// The sum of the excesses, each as a share of that element's error against the real truth.
  double error_against(const TruthAt& other_truth) const;

  std::span<const double> actual_;
  TruthAt truth_;
  ResultRounding rounding_;
  std::vector<std::int64_t> positions_;
};

/// "1.02", or "1 - 0.00012" for a factor so near to 1.
std::string factor_text(double factor);

}  // namespace strideguard::detail
