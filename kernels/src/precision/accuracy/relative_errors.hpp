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
  std::vector<std::uint8_t> failed() const;
  /// Why the errors are too large as a whole. It is empty if they are not.
  std::string spread_fault() const;
  Accuracy::Element worst(const Dims& shape) const;

 private:
  double spread_of(const Block& block) const;
  double spread_limit(const Block& block) const;

  const ResultTable& table_;
  const ExpectedError& expected_;
  std::vector<double> errors_;
  double limit_ = 0;  ///< Of one element.
};

}  // namespace strideguard::detail
