#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>
#include <span>
#include <utility>

#include <strideguard/detail/text.hpp>

#include "dot.hpp"
#include "text.hpp"

namespace strideguard::audit {
namespace {

using detail::concat;

std::int64_t count_differences(std::span<const double> a, std::span<const double> b) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    count += a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i])) ? 0 : 1;
  }
  return count;
}

/// The table is about the sum that is worst conditioned.
void write_methods(std::ostream& out, const DotReport& report) {
  const auto nan_last = [](double number) { return std::pair(std::isnan(number), number); };
  const std::int64_t at =
      std::ranges::max_element(report.conditions, {}, nan_last) - report.conditions.begin();
  const bool are_many = report.conditions.size() > 1;
  out << (are_many ? " The worst condition number is " : " The condition number is ")
      << detail::rough_text(report.conditions[at]);
  if (are_many) out << ", at " << detail::shape_text(detail::index_at(at, report.sums.shape));
  out << ":\n\n";

  const auto row = [&](std::string_view method, const std::string& value, const std::string& bound,
                       const std::string& misrounded) {
    out << "  " << std::left << std::setw(10) << method << std::setw(26) << value
        << std::setw(are_many ? 11 : 0) << bound << (are_many ? misrounded : "") << '\n';
  };
  row("method", "value", "bound", "sums that differ from exact");
  for (const auto& [method, values, bounds] : report.methods) {
    row(to_string(method), detail::real_text(values[at], report.sums.dtype),
        detail::rough_text(bounds[at]),
        concat(count_differences(values, report.methods[0].values)));
  }
}

/// It reads back as this double, and as a float even where it is whole.
std::string json_number(double number) {
  if (std::isnan(number)) return R"("nan")";
  const std::string text = detail::real_text(number);
  if (std::isinf(number)) return concat("\"", text, "\"");
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

/// Nested by the shape from `axis` on; a bare number if there are no more axes.
void write_array(std::ostream& out, std::span<const double> numbers, const Dims& shape,
                 std::size_t axis = 0) {
  if (axis == shape.size()) {
    out << json_number(numbers.front());
    return;
  }
  out << '[';
  for (std::int64_t i = 0; i < shape[axis] && !numbers.empty(); ++i) {
    const std::size_t size = numbers.size() / shape[axis];
    write_array(out << (i > 0 ? "," : ""), numbers.subspan(i * size, size), shape, axis + 1);
  }
  out << ']';
}

void write_methods_as_json(std::ostream& out, const DotReport& report) {
  const Dims& shape = report.sums.shape;
  write_array(out << R"("condition":)", report.conditions, shape);
  const char* separator = ",\n \"methods\":{\n  \"";
  for (const auto& [method, values, bounds] : report.methods) {
    out << std::exchange(separator, ",\n  \"") << to_string(method) << R"(":{"value":)";
    write_array(out, values, shape);
    write_array(out << R"(,"bound":)", bounds, shape);
    out << '}';
  }
  out << '}';
}

void write_element(std::ostream& out, const ElementError& element) {
  out << R"({"index":)" << detail::shape_text(element.index);
  for (const auto& [key, number] : {std::pair{"value", element.actual},
                                    {"exact", element.expected},
                                    {"ulps", element.ulps},
                                    {"error", element.error},
                                    {"bound", element.allowed},
                                    {"excess", element.excess},
                                    {"limit", element.limit},
                                    {"typical_term", element.typical_term},
                                    {"condition", element.condition}}) {
    out << ",\"" << key << "\":" << json_number(number);
  }
  out << '}';
}

void write_comparison(std::ostream& out, const Comparison& comparison) {
  const auto& [accumulator, depth, products, partials] = comparison.summation;
  out << R"({"verdict":")" << to_string(comparison.explanation()) << R"(","accumulator":")"
      << to_string(*accumulator) << R"(","products":")"
      << to_string(products.value_or(*accumulator)) << R"(","depth":)"
      << (depth ? concat(*depth) : "null") << R"(,"elements":)" << comparison.elements
      << R"(,"inconclusive":)" << comparison.inconclusive << R"(,"not_explained":)"
      << comparison.not_explained << R"(,"worst":)";
  comparison.elements > 0 ? write_element(out, comparison.worst) : void(out << "null");
  // These are our own sentences, and have nothing in them that JSON would escape.
  for (const auto& [key, text] : {std::pair{"together", comparison.diagnosis.together},
                                  {"cause", comparison.diagnosis.cause},
                                  {"caveat", comparison.caveat}}) {
    if (!text.empty()) out << ",\"" << key << "\":\"" << text << '"';
  }
  out << '}';
}

}  // namespace

void write_text(std::ostream& out, const DotReport& report) {
  for (const std::string& input : report.inputs) out << detail::printable(input) << '\n';
  if (report.product) {
    out << '\n'
        << (report.product == Product::linear ? "A Linear layer, X @ Y.T" : "A matmul, X @ Y")
        << ", of shape " << detail::shape_text(report.sums.shape) << " with "
        << counted(report.sums.terms, "product") << " in each element.\n\n"
        << to_string(*report.comparison) << '\n';
    return;
  }
  const std::size_t count = report.conditions.size();
  out << '\n'
      << counted(count, "sum") << " of " << counted(report.sums.terms, "product") << ", in "
      << to_string(report.sums.dtype) << '.';
  count > 0 ? write_methods(out, report) : void(out << '\n');
  if (report.comparison) out << '\n' << to_string(*report.comparison) << '\n';
}

void write_json(std::ostream& out, const DotReport& report) {
  out << R"({"version":1,"dtype":")" << to_string(report.sums.dtype) << R"(","shape":)"
      << detail::shape_text(report.sums.shape) << R"(,"terms":)" << report.sums.terms << ",\n ";
  if (report.product) {
    out << R"("product":")" << (report.product == Product::linear ? "linear" : "matmul") << '"';
  } else {
    write_methods_as_json(out, report);
  }
  if (report.comparison) write_comparison(out << ",\n \"against\":", *report.comparison);
  out << "}\n";
}

}  // namespace strideguard::audit
