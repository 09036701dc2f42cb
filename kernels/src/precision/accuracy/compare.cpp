#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include <strideguard/accuracy.hpp>
#include <strideguard/detail/text.hpp>

#include "common/default_float_mode.hpp"
#include "common/parallel.hpp"
#include "precision/accuracy/bias.hpp"
#include "precision/accuracy/causes.hpp"
#include "precision/accuracy/relative_errors.hpp"
#include "precision/error_map.hpp"

namespace strideguard {
namespace {

using detail::concat;
using detail::ResultTable;
using detail::rough_text;

void measure_errors(Accuracy& accuracy, const ResultTable& table) {
  double errors = 0;
  double baseline_errors = 0;
  double sizes = 0;
  for (std::int64_t i = 0; i < table.count(); ++i) {
    if (table.is_finite_at(i))
      errors += std::pow((table.actual[i] - table.truth[i]) / table.unit, 2);
    baseline_errors += std::pow(table.baseline_error(i), 2);
    sizes += std::pow(table.size(i), 2);
  }
  accuracy.error = errors > 0 ? std::sqrt(errors / sizes) : 0;
  accuracy.baseline_error = baseline_errors > 0 ? std::sqrt(baseline_errors / sizes) : 0;
}

std::string bias_fault(const detail::Bias& bias, std::string_view kind) {
  const auto text = [&](std::string_view subject, double found, double limit) {
    return concat(subject, " have a ", kind, " of ", rough_text(found),
                  " of the truth's size, and the limit is ", rough_text(limit), ".");
  };
  if (bias.is_too_large()) return text("Together the errors", bias.found, bias.limit);
  if (bias.by_row <= bias.row_limit) return "";
  return text("The errors of a typical row", bias.by_row, bias.row_limit);
}

/// Why the result is biased. It is empty if it is not.
std::string any_bias_fault(const ResultTable& table, const detail::ExpectedError& expected) {
  std::string fault =
      bias_fault(detail::scale_bias(table, expected, table.whole()), "bias in scale");
  // A matrix product can spread one rounding over every row and column, all with one sign.
  if (fault.empty() && table.matmul_terms == 0) {
    fault = bias_fault(detail::offset_bias(table, expected), "mean");
  }
  if (fault.empty() && table.matmul_terms == 0 && table.rows >= detail::min_centred_rows) {
    detail::Bias centred = detail::centred_scale_bias(table, expected);
    centred.by_row = 0;  // Rows that are much alike have little left to measure a factor by.
    fault = bias_fault(centred, "bias in scale");
  }
  return fault;
}

/// Whether the result has passed only because the reference is useless. A baseline that errs by far
/// more than the truth's size shows a truth of 0, against which any real value would stand out.
bool is_blind(const Accuracy& accuracy, const ResultTable& table) {
  if (std::ranges::all_of(table.truth, [](double value) { return std::isnan(value); })) return true;
  return accuracy.baseline_error > 0.5 && accuracy.baseline_error < 1000 &&
         accuracy.error > 3 * detail::least_relative_error(table) &&
         std::ranges::count(table.excesses, 0) < table.count();
}

}  // namespace

Accuracy compare_accuracy(const View& result, const Reference& reference) {
  const detail::DefaultFloatMode mode;
  const ResultTable table(result, reference);
  Accuracy accuracy;
  accuracy.dtype = result.dtype();
  accuracy.elements = table.count();
  if (table.count() == 0) return accuracy;

  const detail::ExpectedError expected(table);
  std::optional<detail::RelativeErrors> relative;
  std::string bias;
  const std::array<std::function<void()>, 3> passes{[&] { relative.emplace(table, expected); },
                                                    [&] { bias = any_bias_fault(table, expected); },
                                                    [&] { measure_errors(accuracy, table); }};
  detail::in_parallel(detail::count_threads(0, 4 * table.count()), std::ssize(passes),
                      [&](std::int64_t begin, std::int64_t end) {
                        for (std::int64_t i = begin; i < end; ++i) passes[i]();
                      });
  const detail::RelativeErrors& errors = *relative;
  const std::vector<std::uint8_t>& failed = errors.failed();
  accuracy.worst = errors.worst(result.shape());
  accuracy.not_explained = std::ranges::count(failed, 1);
  std::string& together = accuracy.diagnosis.together;
  if (accuracy.not_explained == 0) together = bias.empty() ? errors.spread_fault() : bias;

  if (accuracy.not_explained > 0 || !together.empty()) {
    accuracy.verdict = Explanation::not_explained;
    accuracy.diagnosis.cause =
        detail::accuracy_cause(accuracy, table, expected, result.shape(), failed);
    accuracy.diagnosis.map = detail::error_map(result.shape(), failed);
  } else if (is_blind(accuracy, table)) {
    accuracy.verdict = Explanation::inconclusive;
  }
  return accuracy;
}

}  // namespace strideguard
