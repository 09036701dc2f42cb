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

detail::SumShape checked_shape(const ExactSums& sums) try {
  return detail::shape_of(sums);
} catch (const Refusal&) {
  throw InvalidArgument(concat("the shapes ", detail::shape_text(sums.x.shape()), " and ",
                               detail::shape_text(sums.y->shape()), " do not broadcast together"));
}

std::int64_t count_within_limits(const detail::SumShape& sums, const View& x, const View& y) {
  const std::int64_t count =
      View(x.data(), Dtype::uint8, sums.shape, contiguous_strides(sums.shape), x.device()).count();
  const auto stored = [](const View& view) {
    return view.byte_range().size() / view.element_size();
  };
  const auto require_at_most = [&](std::int64_t most, std::int64_t number, const char* things) {
    const std::int64_t limit = std::max({most, stored(x), stored(y)});
    if (number <= limit) return;
    throw InvalidArgument(
        concat("that would be ", number, " ", things, ", and the limit is ", limit));
  };
  require_at_most(max_sums, count, "sums");
  require_at_most(max_terms, count * sums.terms, "terms");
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

}  // namespace

DotReport compute_dot(const DotOptions& options) {
  Operands operands;
  const View x = operands.read(options.x);
  const View y = operands.read(options.y);
  const ExactSums sums =
      exact_dot(x, y, options.axes.empty() ? all_axes : ReducedAxes(options.axes));

  DotReport report;
  report.sums = checked_shape(sums);
  const std::int64_t count = count_within_limits(report.sums, x, y);
  if (options.against) {
    report.comparison = compare(operands.read(*options.against), sums, options.summation);
  }
  for (const View& input : {x, y}) report.inputs.push_back(concat(input.name(), "  ", input));
  report.conditions = condition_numbers(sums);
  for (const Method method : {Method::exact, Method::kahan, Method::pairwise}) {
    report.methods.push_back(run(method, sums, report.sums, count));
  }
  return report;
}

}  // namespace strideguard::audit
