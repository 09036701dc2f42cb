#include "dot.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

#include "operand.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

/// Broadcasting lets a file of a few bytes ask for years of work, and each sum takes 64 bytes. So
/// these hold, unless an input stores more elements.
constexpr std::int64_t max_terms = std::int64_t{1} << 30;
constexpr std::int64_t max_sums = std::int64_t{1} << 22;
/// A matrix product uses each element many times. Its sums are limited by the stored result.
constexpr std::int64_t max_matmul_terms = std::int64_t{1} << 38;

std::int64_t stored_elements(const View& view) {
  return view.byte_range().size() / view.element_size();
}

void require_at_most(std::int64_t limit, std::int64_t number, const char* things) {
  if (number <= limit) return;
  throw InvalidArgument(
      concat("that would be ", number, " ", things, ", and the limit is ", limit));
}

std::int64_t terms_in_all(std::int64_t sums, std::int64_t terms) {
  std::int64_t all = 0;
  return __builtin_mul_overflow(sums, terms, &all) ? INT64_MAX : all;
}

detail::SumShape checked_shape(const ExactSums& sums) try {
  return detail::shape_of(sums);
} catch (const Refusal&) {
  throw InvalidArgument(concat("the shapes ", detail::shape_text(sums.x.shape()), " and ",
                               detail::shape_text(sums.y->shape()), " do not broadcast together"));
}

std::int64_t count_within_limits(const detail::SumShape& sums, const View& x, const View& y) {
  const std::int64_t count =
      View(x.data(), Dtype::uint8, sums.shape, contiguous_strides(sums.shape), x.device()).count();
  const std::int64_t stored = std::max(stored_elements(x), stored_elements(y));
  require_at_most(std::max(max_sums, stored), count, "sums");
  require_at_most(std::max(max_terms, stored), terms_in_all(count, sums.terms), "terms");
  return count;
}

DotReport::MethodResults run(Method method, const ExactSums& sums, const detail::SumShape& shape,
                             std::int64_t count) {
  DotReport::MethodResults results{method, {}, std::vector<double>(count)};
  const Buffer buffer(count * info(shape.dtype).size, Device::host());
  const View values = buffer.view(shape.dtype, shape.shape);
  dot_into({values, View(results.bounds.data(), shape.shape, Device::host())}, sums.x, *sums.y,
           sums.axes, {.method = method});
  results.values = detail::as_doubles(values);
  return results;
}

ExactSums product_of(Product product, const View& x, const View& y, const Epilogue& epilogue = {}) {
  const bool is_transposed = product == Product::linear && y.rank() > 1;
  return exact_matmul(x, is_transposed ? y.transposed() : y, epilogue);
}

/// The matrix product that gives a result of this shape, if one does.
std::optional<Product> product_by_shapes(const View& x, const View& y, const View& result) {
  const auto fits = [&](Product product) {
    try {
      return detail::shape_of(product_of(product, x, y)).shape == result.shape();
    } catch (const InvalidArgument&) {
      return false;
    }
  };
  const bool is_matmul = fits(Product::matmul);
  const bool is_linear = y.rank() > 1 && fits(Product::linear);
  // Trying both would pass a kernel that transposes its weight by mistake.
  if (is_matmul && is_linear) {
    throw InvalidArgument(
        "the shapes fit both X @ Y and a Linear layer's X @ Y.T; add --matmul or --linear");
  }
  if (!is_matmul && !is_linear) return std::nullopt;
  return is_matmul ? Product::matmul : Product::linear;
}

std::optional<Product> choose_product(const DotOptions& options, const View& x, const View& y,
                                      const std::optional<View>& result) {
  if (options.product != Product::by_shapes) return options.product;
  const bool has_epilogue = options.bias || options.scale_x || options.scale_y;
  const bool may_be_dot = !result || !options.axes.empty() || result->count() == 1;
  if (may_be_dot && !has_epilogue) return std::nullopt;
  const std::optional<Product> product = product_by_shapes(x, y, *result);
  if (product) return product;
  throw InvalidArgument(concat("the result has shape ", detail::shape_text(result->shape()),
                               ", which no matrix product of ", detail::shape_text(x.shape()),
                               " and ", detail::shape_text(y.shape()),
                               " has. For a sum along an axis, add --axis"));
}

void judge_matmul(DotReport& report, const DotOptions& options, Operands& operands, const View& x,
                  const View& y, const View& result) {
  const auto read = [&](const std::optional<std::string>& argument) -> std::optional<View> {
    if (!argument) return std::nullopt;
    View view = operands.read(*argument);
    require_at_most(std::max(max_sums, stored_elements(view)), view.count(), "values");
    report.inputs.push_back(concat(view.name(), "  ", view));
    return view;
  };
  Epilogue epilogue{read(options.bias), read(options.scale_x), read(options.scale_y)};
  // A Linear layer keeps the scale of each output in a column, beside its rows of weights.
  std::optional<View>& by_output = epilogue.scale_b;
  if (report.product == Product::linear && by_output && by_output->rank() > 1 &&
      by_output->shape()[by_output->rank() - 1] == 1) {
    by_output = by_output->transposed();
  }
  const ExactSums sums = product_of(*report.product, x, y, epilogue);
  report.sums = detail::shape_of(sums);
  require_at_most(std::max(max_sums, stored_elements(result)), result.count(), "sums");
  const bool is_stored = stored_elements(x) >= x.count() && stored_elements(y) >= y.count();
  require_at_most(is_stored ? max_matmul_terms : max_terms,
                  terms_in_all(result.count(), report.sums.terms), "terms");
  report.comparison = compare(result, sums, options.summation);
}

void require_floats(const View& view) {
  if (detail::reducible_dtypes.contains(view.dtype())) return;
  throw InvalidArgument(
      concat(view.name(), ": it is ", view.dtype(), ", and must be ", detail::reducible_dtypes));
}

}  // namespace

DotReport compute_dot(const DotOptions& options) {
  Operands operands;
  const View x = operands.read(options.x);
  const View y = operands.read(options.y);
  std::optional<View> result;
  if (options.against) result = operands.read(*options.against);

  DotReport report;
  for (const View& input : {x, y}) report.inputs.push_back(concat(input.name(), "  ", input));
  report.product = choose_product(options, x, y, result);
  if (report.product) {
    judge_matmul(report, options, operands, x, y, *result);
    return report;
  }

  require_floats(x);
  require_floats(y);
  const ExactSums sums =
      exact_dot(x, y, options.axes.empty() ? all_axes : ReducedAxes(options.axes));
  report.sums = checked_shape(sums);
  const std::int64_t count = count_within_limits(report.sums, x, y);
  if (result) report.comparison = compare(*result, sums, options.summation);
  report.conditions = condition_numbers(sums);
  for (const Method method : {Method::exact, Method::kahan, Method::pairwise}) {
    report.methods.push_back(run(method, sums, report.sums, count));
  }
  return report;
}

}  // namespace strideguard::audit
