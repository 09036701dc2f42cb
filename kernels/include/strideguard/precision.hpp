#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/reduce.hpp>

// Whether rounding alone explains someone else's sum. docs/precision.md has the model.
// The work is done on the host; views on a GPU are copied there first.

namespace strideguard {

/// The true sums that a result is held to. It refers to the views' memory.
struct ExactSums {
  View x;
  std::optional<View> y;
  ReducedAxes axes;
  Stream stream = nullptr;  ///< On which the inputs and the result become ready.
};

inline ExactSums exact_dot(const View& x, const View& y, const ReducedAxes& axes = all_axes) {
  return {x, y, axes};
}
inline ExactSums exact_sum(const View& x, const ReducedAxes& axes = all_axes) {
  return {x, std::nullopt, axes};
}

/// What is known of how a result was computed. The less is said, the more is allowed.
struct Summation {
  /// What sums are rounded to. If not given: the inputs' dtype, or float32 if that is wider.
  std::optional<Dtype> accumulator{};
  /// The most additions between a term and the result. If not given, any order of them. One that no
  /// tree of these terms can have is raised to the least that one can.
  std::optional<std::int64_t> depth{};
  /// What products may be rounded to. If not given: the stated accumulator, or else the inputs'
  /// dtype.
  std::optional<Dtype> products{};
};

/// From best to worst.
enum class Explanation : std::uint8_t {
  rounding_only,
  inconclusive,  ///< Rounding could explain it, but could hide a missing term too.
  not_explained,
};

/// "rounding only", "inconclusive" or "not explained by rounding".
std::string_view to_string(Explanation explanation);

/// One element of a result, beside the truth.
struct ElementError {
  Dims index;
  double actual = 0;
  double expected = 0;      ///< The true sum, rounded once to the result's dtype.
  double ulps = 0;          ///< Steps of that dtype between the two; infinite if just one is NaN.
  double error = 0;         ///< |actual - the true sum|
  double allowed = 0;       ///< The most error that rounding could cause.
  double typical_term = 0;  ///< The median of the nonzero |term|; see docs/precision.md.
  double condition = 1;     ///< The sum of |term| over |the true sum|.
  Explanation explanation = Explanation::rounding_only;
};

struct Comparison {
  Dtype dtype{};           ///< The result's.
  std::int64_t terms = 0;  ///< Of each element.
  /// As it was judged. `accumulator` is always set, and `products` if it is another dtype.
  Summation summation;

  std::int64_t elements = 0;
  std::int64_t inconclusive = 0;
  std::int64_t not_explained = 0;
  /// Of the elements with the worst explanation, the one furthest beyond what is allowed.
  ElementError worst;
  ElementError most_ulps;
  /// If some element is not explained: a summation in the inputs' own dtype that could be so far
  /// off.
  std::optional<Summation> alternative;

  Explanation explanation() const { return worst.explanation; }
};

/// `result` has the shape of the sums, but for axes of size 1. Throws a Refusal for inputs that
/// dot() would refuse, and InvalidArgument for a result or summation that does not fit them.
Comparison compare(const View& result, const ExactSums& sums, const Summation& summation = {});

/// For each sum, in row-major order: the sum of |term| over |the true sum|, or 1 if both are 0.
std::vector<double> condition_numbers(const ExactSums& sums);

/// The verdict, and the element that decides it, in a few lines.
std::string to_string(const Comparison& comparison);

namespace detail {

/// "worst element is ...", and the lines about the one that is most ulps off.
std::string most_ulps_text(const Comparison& comparison);

/// The shape of the sums, and the terms of each. It checks the inputs.
struct SumShape {
  Dims shape;
  std::int64_t terms;
  Dtype dtype;
};
SumShape shape_of(const ExactSums& sums);

/// The values of a view on the host, in row-major order.
std::vector<double> as_doubles(const View& view);

/// The indices of the element at a row-major position.
Dims index_at(std::int64_t position, const Dims& shape);

}  // namespace detail
}  // namespace strideguard
