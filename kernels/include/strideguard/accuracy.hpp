#pragma once

#include <cstdint>
#include <string>

#include <strideguard/precision.hpp>

// Whether any kernel's result is about as accurate as a plain implementation's. docs/precision.md
// shows the use, and docs/precision-model.md has the rules. Views on a GPU are copied to the host.

namespace strideguard {

/// Two runs of a reference implementation, on the inputs that the kernel had.
struct Reference {
  View truth;     ///< From a run in float64.
  View baseline;  ///< From a run in the kernel's own precision. Its errors are those to expect.
  /// The most terms of any sum in the kernel. If it is 0, the result's rows or columns are taken,
  /// whichever are more.
  std::int64_t terms = 0;
  /// The most terms of a matrix product in the kernel, which tensor cores may truncate.
  std::int64_t matmul_terms = 0;
  Stream stream = nullptr;  ///< On which the three views become ready.
};

struct Accuracy {
  struct Element {
    Dims index;
    double actual = 0;
    double truth = 0;
    double limit = 0;  ///< The most that it may be off by, before it is rounded to its dtype.
  };

  Dtype dtype{};  ///< The result's.
  Explanation verdict = Explanation::rounding_only;
  std::int64_t elements = 0;
  std::int64_t not_explained = 0;  ///< The elements that fail alone, or with their row or tile.
  /// The root mean square of the result's errors and of the baseline's, each over the truth's.
  double error = 0;
  double baseline_error = 0;
  Element worst;
  Diagnosis diagnosis;
};

/// The three views have floating dtypes, and one shape but for axes of size 1. Throws
/// InvalidArgument if they do not, or if the truth's dtype is no finer than the result's.
Accuracy compare_accuracy(const View& result, const Reference& reference);

/// The verdict, the worst element, and for a failure its diagnosis.
std::string to_string(const Accuracy& accuracy);

}  // namespace strideguard
