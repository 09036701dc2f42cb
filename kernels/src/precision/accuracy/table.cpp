#include "precision/accuracy/table.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "common/parallel.hpp"

namespace strideguard::detail {
namespace {

/// A shorter row would not show the size of its own errors.
constexpr std::int64_t min_columns = 16;

std::vector<double> table_values(const View& view, std::string_view name, const View& result,
                                 Stream stream) {
  require_values(view, name, float_dtypes, result.shape(), "the result");
  return as_doubles(view, stream);
}

}  // namespace

ResultTable::ResultTable(const View& result, const Reference& reference)
    : actual(table_values(result, "the result", result, reference.stream)),
      truth(table_values(reference.truth, "the truth", result, reference.stream)),
      baseline(table_values(reference.baseline, "the baseline", result, reference.stream)),
      excesses(actual.size()),
      rounding(result.dtype()),
      roundoff(std::max(unit_roundoff(result.dtype()), unit_roundoff(reference.baseline.dtype()))),
      inner_roundoff(std::min(roundoff, unit_roundoff(Dtype::float32))),
      is_flat(result.rank() < 2 || result.shape()[result.rank() - 1] == 1),
      terms(reference.terms),
      matmul_terms(reference.matmul_terms) {
  const Dtype finest = reference.truth.dtype();
  if (finest != Dtype::float64 && info(finest).size <= result.element_size()) {
    throw InvalidArgument(concat("the truth is ", finest, ", which is no finer than the result's ",
                                 result.dtype(), ". Compute it in float64"));
  }
  if (terms < 0 || matmul_terms < 0) throw InvalidArgument("a count of terms is negative");
  if (actual.empty()) return;
  for (int axis = result.rank(); axis-- > 0 && columns < min_columns;) {
    columns *= result.shape()[axis];
  }
  rows = count() / columns;
  terms = std::max(terms > 0 ? terms : std::max(rows, columns), matmul_terms);

  for (const double value : truth)
    unit = std::isfinite(value) ? std::max(unit, std::abs(value)) : unit;
  if (unit == 0) unit = 1;
  in_parallel(count_threads(0, 16 * count()), count(), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      excesses[i] = is_finite_at(i) ? rounding.excess(actual[i], truth[i]) / unit : 0;
    }
  });
}

double least_relative_error(const ResultTable& table) {
  const double summing = std::sqrt(static_cast<double>(table.terms)) / 8;
  return std::max(0.4 * table.roundoff, table.inner_roundoff * std::max(2.0, summing));
}

double tensor_core_drift(const ResultTable& table) {
  if (table.matmul_terms == 0) return 0;
  return table.inner_roundoff * (16 + static_cast<double>(table.matmul_terms) / 4);
}

}  // namespace strideguard::detail
