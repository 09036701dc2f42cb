#include "precision/accuracy/causes.hpp"

#include <strideguard/detail/text.hpp>

#include "precision/accuracy/bias.hpp"
#include "precision/value_causes.hpp"

namespace strideguard::detail {
namespace {

/// Names a small factor about the mean of each column, if it is most of the error.
std::string norm_cause(const ResultTable& table, const ExpectedError& expected,
                       std::int64_t row_length) {
  if (table.rows < min_centred_rows) return "";
  const Bias bias = centred_scale_bias(table, expected);
  const double slope = bias.found;
  const double in_counts = std::abs(slope) * 2 * static_cast<double>(row_length);
  const bool is_off_by_one = std::abs(in_counts - 1) < 0.2;
  if (!bias.is_too_large() || bias.noise > 0.6 * std::abs(slope)) return "";
  if (std::abs(slope) > 0.01 && !is_off_by_one) return "";
  const std::string factor = concat("The result is ", factor_text(1 + slope), " times the truth. ");
  if (!is_off_by_one) return concat(factor, "Check an epsilon, a scale or a divisor.");
  return concat(factor, "That is what a variance over ",
                slope < 0 ? "n - 1 in place of n" : "n in place of n - 1",
                " gives, for n = ", row_length, ", or a sum of squares that is off by one term.");
}

/// A guess from the size of the errors alone.
std::string tf32_cause(const Accuracy& accuracy, const ResultTable& table) {
  if (table.roundoff != unit_roundoff(Dtype::float32) || table.matmul_terms == 0) return "";
  if (accuracy.error < 0x1p-18 || accuracy.error > 0x1p-8) return "";
  return "The factors of a matrix product may be cut to TF32, as Triton's tl.dot does by default. "
         "If that is meant, set `products` to tf32.";
}

}  // namespace

std::string accuracy_cause(const Accuracy& accuracy, const ResultTable& table,
                           const ExpectedError& expected, const Dims& shape,
                           std::span<const std::uint8_t> failed) {
  const Suspects suspects(
      table.actual, [&](std::int64_t i) { return table.truth[i]; }, table.rounding, failed, 1024);
  const std::int64_t row_length = shape.empty() ? 1 : shape[shape.size() - 1];
  const bool is_widespread =
      accuracy.not_explained == 0 || 2 * accuracy.not_explained > accuracy.elements;
  std::string cause = suspects.gross_cause(shape);
  // TF32 is asked for first, since factors that are truncated also scale a result down.
  if (cause.empty() && is_widespread) cause = tf32_cause(accuracy, table);
  if (cause.empty() && table.matmul_terms == 0) cause = norm_cause(table, expected, row_length);
  if (cause.empty()) cause = suspects.uniform_cause();
  if (cause.empty()) cause = suspects.line_cause(row_length);
  if (!cause.empty() || !is_widespread || accuracy.error > 0x1p-4) return cause;
  return "No one cause fits. Small errors in every part of a result come from a value that is kept "
         "in a narrower dtype, from a wrong constant, or from a small term that is missing.";
}

}  // namespace strideguard::detail
