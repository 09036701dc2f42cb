#pragma once

#include <string>
#include <vector>

#include "precision/accuracy/expected_error.hpp"

namespace strideguard::detail {

/// The errors of a result, each over the error that is expected of its element.
class RelativeErrors {
 public:
  RelativeErrors(const ResultTable& table, const ExpectedError& expected);

  /// A 1 for each element that is too far off by itself, or with the rest of its tile.
  const std::vector<std::uint8_t>& failed() const { return failed_; }
  /// Why the errors are too large as a whole. It is empty if they are not.
  std::string spread_fault() const;
  Accuracy::Element worst(const Dims& shape) const;

 private:
  /// The most that one element may be off by, if this error is expected of it.
  double limit_for(double deviation) const;
  void mark_tiles();
  /// The root mean square of the errors, of which none counts as more than `cap`.
  double spread_of(const Block& block, double cap) const;
  double spread_limit(const Block& block) const;

  const ResultTable& table_;
  const ExpectedError& expected_;
  std::vector<double> errors_;
  std::vector<std::uint8_t> failed_;
  double deviations_;
  double largest_of_baseline_ = 0;
  std::int64_t worst_ = 0;
};

}  // namespace strideguard::detail
