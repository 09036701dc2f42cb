#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/reduce.hpp>

// Whether rounding alone explains someone else's sums or matrix product. docs/precision.md shows
// the use, and docs/precision-model.md has the model. The terms of a matrix product are summed
// where its inputs are. All other work is done on the host, and views on a GPU are copied there.

namespace strideguard {

/// What a matrix product's sums go through: `scale * scale_a * scale_b * sum + bias`.
struct Epilogue {
  std::optional<View> bias{};  ///< It broadcasts to the result.
  /// One value, or one for each row of the result.
  std::optional<View> scale_a{};
  /// One value, or one for each column of the result.
  std::optional<View> scale_b{};
  double scale = 1;
};

/// The true sums that a result is held to. It refers to the views' memory.
struct ExactSums {
  View x;
  std::optional<View> y;
  ReducedAxes axes;
  Stream stream = nullptr;             ///< On which the inputs and the result become ready.
  std::optional<Epilogue> epilogue{};  ///< A matrix product has one, and nothing else does.
};

inline ExactSums exact_dot(const View& x, const View& y, const ReducedAxes& axes = all_axes) {
  return {x, y, axes};
}
inline ExactSums exact_sum(const View& x, const ReducedAxes& axes = all_axes) {
  return {x, std::nullopt, axes};
}

/// `a @ b`, by NumPy's rules for batches and vectors. The inputs are floats, float8 among them, or
/// 8-bit integers. Throws InvalidArgument for shapes that do not fit.
ExactSums exact_matmul(const View& a, const View& b, const Epilogue& epilogue = {});

/// What products are rounded to: a dtype, or `tf32`.
struct Products {
  constexpr Products(Dtype given, bool as_tf32 = false) : dtype(given), is_tf32(as_tf32) {}
  bool operator==(const Products&) const = default;

  Dtype dtype;
  bool is_tf32;
};

/// Each float32 factor is cut to 10 fraction bits, and their product is exact.
inline constexpr Products tf32(Dtype::float32, true);

std::string_view to_string(Products products);

/// Throws InvalidArgument unless the name is "tf32" or that of a dtype.
Products parse_products(std::string_view name);

/// What is known of how a result was computed. The less is said, the more is allowed.
struct Summation {
  /// What sums are rounded to. If not given: the inputs' dtype, or float32 if that is wider.
  std::optional<Dtype> accumulator{};
  /// The most additions between a term and the result. If not given, any order of them. One that no
  /// tree of these terms can have is raised to the least that one can.
  std::optional<std::int64_t> depth{};
  /// What products may be rounded to. If not given: the stated accumulator. With neither, it is the
  /// inputs' dtype in a dot product, and TF32 in a matrix product of float32.
  std::optional<Products> products{};
  /// The dtype in which a split sum stores its parts, of which it has 64 at most.
  std::optional<Dtype> partials{};
};

/// From best to worst.
enum class Explanation : std::uint8_t {
  rounding_only,
  inconclusive,  ///< Rounding could explain the errors, but a fault would look the same.
  not_explained,
};

/// "rounding only", "inconclusive" or "not explained by rounding".
std::string_view to_string(Explanation explanation);

/// One element of a result, beside the truth.
struct ElementError {
  Dims index;
  double actual = 0;
  double expected = 0;  ///< The true sum, rounded once to the result's dtype.
  double ulps = 0;      ///< Steps of that dtype between the two; infinite if just one is NaN.
  double error = 0;     ///< |actual - the true sum|
  double allowed = 0;   ///< The proven bound: the most error that rounding could cause.
  /// The part of the error that arose before the result was rounded to its dtype.
  double excess = 0;
  double limit = 0;         ///< The statistical limit of `excess`.
  double typical_term = 0;  ///< The mean of the nonzero |term|.
  double condition = 1;     ///< The sum of |term| over |the true sum|.
  Explanation explanation = Explanation::rounding_only;
};

/// What a failure shows beyond its worst element. Each is whole sentences, or empty.
struct Diagnosis {
  std::string together;  ///< Why the elements fail together, if none does by itself.
  std::string cause;     ///< The likely cause.
  std::string map;       ///< Where the errors lie, in words and as a picture.
};

struct Comparison {
  Dtype dtype{};           ///< The result's.
  std::int64_t terms = 0;  ///< Of each element.
  /// As it was judged. `accumulator` is always set, and `products` if they are something else.
  Summation summation;
  bool on_tensor_cores = false;  ///< Whether the sums were allowed to be truncated.

  Explanation verdict = Explanation::rounding_only;
  std::int64_t elements = 0;
  std::int64_t inconclusive = 0;
  std::int64_t not_explained = 0;
  /// Of the elements with the worst explanation, the one furthest beyond its limit.
  ElementError worst;
  ElementError most_ulps;
  Diagnosis diagnosis;
  /// If the result is not explained: a narrower summation that would explain it.
  std::optional<Summation> alternative;
  /// If the result passes only as the work of coarse hardware that was not stated: which that is.
  std::string caveat;

  Explanation explanation() const { return verdict; }
};

/// `result` has the shape of the sums, but for axes of size 1. Throws a Refusal for inputs that
/// dot() would refuse, and InvalidArgument for a result or summation that does not fit them.
Comparison compare(const View& result, const ExactSums& sums, const Summation& summation = {});

/// For each sum, in row-major order: the sum of |term| over |the true sum|, or 1 if both are 0.
std::vector<double> condition_numbers(const ExactSums& sums);

/// The verdict, the element that decides it, and for a failure its diagnosis.
std::string to_string(const Comparison& comparison);

namespace detail {

inline constexpr DtypeSet float_dtypes{
    Dtype::float16,       Dtype::bfloat16,        Dtype::float32,     Dtype::float64,
    Dtype::float8_e4m3fn, Dtype::float8_e4m3fnuz, Dtype::float8_e5m2, Dtype::float8_e5m2fnuz};

/// "worst element is ...", and the lines about the one that is most ulps off.
std::string most_ulps_text(const Comparison& comparison);

/// The shape of the sums, and the terms of each. It checks the inputs.
struct SumShape {
  Dims shape;
  std::int64_t terms;
  Dtype dtype;  ///< The inputs', promoted. It is float32 if both have 8 bits.
};
SumShape shape_of(const ExactSums& sums);

/// The values of a view in row-major order. One on a GPU is fetched on this stream.
std::vector<double> as_doubles(const View& view, Stream stream = nullptr);

/// The indices of the element at a row-major position.
Dims index_at(std::int64_t position, const Dims& shape);

}  // namespace detail
}  // namespace strideguard
