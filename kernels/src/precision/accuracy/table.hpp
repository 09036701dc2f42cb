#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include <strideguard/accuracy.hpp>

#include "precision/results.hpp"

namespace strideguard::detail {

/// Some neighbouring rows and columns of a table.
struct Block {
  std::int64_t top;
  std::int64_t left;
  std::int64_t rows;
  std::int64_t columns;
};

/// A result and its reference on the host, as rows and columns. The columns are the last axis, or
/// the last few if that is short.
struct ResultTable {
  /// It checks the views.
  ResultTable(const View& result, const Reference& reference);

  Block whole() const { return {0, 0, rows, columns}; }
  std::int64_t count() const { return std::ssize(actual); }
  /// Whether the result or the baseline has fewer bits than the arithmetic inside a kernel.
  bool is_narrow() const { return roundoff > inner_roundoff; }
  bool is_finite_at(std::int64_t i) const {
    return std::isfinite(actual[i]) && std::isfinite(truth[i]);
  }

  // These three are in units of the largest true value, so that their squares are in range. Each is
  // 0 where a value that it reads is not finite.
  double size(std::int64_t i) const { return std::isfinite(truth[i]) ? truth[i] / unit : 0; }
  double baseline_error(std::int64_t i) const {
    const double error = (baseline[i] - truth[i]) / unit;
    return std::isfinite(error) ? error : 0;
  }
  /// The result's error before its last rounding.
  double excess(std::int64_t i) const { return excesses[i]; }

  std::vector<double> actual;
  std::vector<double> truth;
  std::vector<double> baseline;
  std::vector<double> excesses;
  ResultRounding rounding;
  /// The unit roundoff of the result or of the baseline, whichever is coarser.
  double roundoff;
  /// That of the arithmetic inside a kernel: float32's, or float64's.
  double inner_roundoff;
  bool is_flat;  ///< Whether the result has no rows of its own: it is a vector, or one column.
  double unit = 0;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  std::int64_t terms;
  std::int64_t matmul_terms;
};

/// The relative error that any kernel may have, however exact the baseline is. It comes from one
/// rounding, from approximate functions such as exp, and from a sum in any order.
double least_relative_error(const ResultTable& table);

/// The share of its size by which tensor cores may move an element, all one way.
double tensor_core_drift(const ResultTable& table);

}  // namespace strideguard::detail
