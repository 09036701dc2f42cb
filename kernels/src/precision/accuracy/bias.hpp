#pragma once

#include "precision/accuracy/expected_error.hpp"

// The test for an error that is small but systematic, such as a variance over n - 1. It may be far
// below one step of the result's dtype, and then only tips many roundings the same way.

namespace strideguard::detail {

/// Fewer rows than this say too little of a column's mean.
inline constexpr std::int64_t min_centred_rows = 4;

struct Bias {
  double found = 0;
  double limit = 0;  ///< For a bias of that sign.
  double noise = 0;  ///< The error that the bias does not account for, in the same units.
  /// The root mean square of the biases of single rows, which may differ in sign.
  double by_row = 0;
  double row_limit = HUGE_VAL;

  bool is_too_large() const { return std::abs(found) > limit; }
};

/// The factor by which a block of the result exceeds the truth, less 1.
Bias scale_bias(const ResultTable& table, const ExpectedError& expected, const Block& block);
/// The same for the whole result, about the mean of each column. A norm with a wrong variance
/// scales its result, but not the bias that it adds afterwards.
Bias centred_scale_bias(const ResultTable& table, const ExpectedError& expected);
/// The mean error, as a share of the size of the truth's rows.
Bias offset_bias(const ResultTable& table, const ExpectedError& expected);

}  // namespace strideguard::detail
