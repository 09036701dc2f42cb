#include <array>
#include <cmath>

#include <strideguard/detail/text.hpp>
#include <strideguard/precision.hpp>

namespace strideguard {
namespace {

using detail::concat;
using detail::real_text;
using detail::rough_text;

std::string model_text(const Comparison& comparison) {
  const auto& [accumulator, depth, products] = comparison.summation;
  return concat("Summing ", comparison.terms,
                products ? concat(" ", *products, " products") : " terms", " in ", *accumulator,
                depth ? concat(" at depth ", *depth) : " in any order");
}

std::string reason_text(const ElementError& element, const Comparison& comparison) {
  if (!std::isfinite(element.actual) || !std::isfinite(element.error)) {
    if (element.ulps == 0) return "That is what IEEE 754 gives.";
    return element.explanation == Explanation::inconclusive
               ? concat(model_text(comparison), " may overflow on the way, which hides any fault.")
               : "No rounding of these terms gives that.";
  }
  std::string limit =
      concat(model_text(comparison), " can be off by ", rough_text(element.allowed), " at most.");
  if (element.explanation != Explanation::inconclusive) return limit;
  return concat(limit, "\n  That would hide a typical term, of ", rough_text(element.typical_term),
                comparison.summation.depth
                    ? ". Use fewer terms, or a wider accumulator and result."
                    : ". State the accumulator and depth, or use fewer terms.");
}

/// The lines about one element.
std::string element_text(const ElementError& element, const Comparison& comparison) {
  const auto number = [&](double value) { return real_text(value, comparison.dtype); };
  return concat(
      "  ", element.index.empty() ? "The result" : "Element " + detail::shape_text(element.index),
      " is ", number(element.actual), ", and the exact ", comparison.dtype, " sum is ",
      number(element.expected), ".\n  The error is ", rough_text(element.error), ", or ",
      element.ulps < 1e6 ? real_text(element.ulps) : rough_text(element.ulps),
      element.ulps == 1 ? " ulp" : " ulps", ". The condition number is ",
      rough_text(element.condition), ".\n  ", reason_text(element, comparison));
}

/// The line about the alternative; empty if there is none.
std::string alternative_text(const Comparison& comparison) {
  if (!comparison.alternative) return "";
  const auto& [accumulator, depth, products] = *comparison.alternative;
  return concat("\n  A kernel that rounds its ", products ? "products" : "sums", " to ",
                products.value_or(*accumulator), " could be this far off: see the `",
                products ? "products" : "accumulator", "` option.");
}

}  // namespace

std::string_view to_string(Explanation explanation) {
  constexpr auto names = std::to_array<std::string_view>(
      {"rounding only", "inconclusive", "not explained by rounding"});
  return names[static_cast<std::size_t>(explanation)];
}

std::string detail::most_ulps_text(const Comparison& comparison) {
  return concat("worst element is ", comparison.most_ulps.explanation, ":\n",
                element_text(comparison.most_ulps, comparison), alternative_text(comparison));
}

std::string to_string(const Comparison& comparison) {
  const Explanation explanation = comparison.explanation();
  if (comparison.elements == 0) return concat(explanation, ": there are no elements");
  const std::int64_t count = explanation == Explanation::not_explained  ? comparison.not_explained
                             : explanation == Explanation::inconclusive ? comparison.inconclusive
                                                                        : comparison.elements;
  const std::string share =
      concat(": ", count, " of ", comparison.elements, " elements. The worst:");
  return concat(explanation, comparison.elements > 1 ? share : "", "\n",
                element_text(comparison.worst, comparison), alternative_text(comparison));
}

}  // namespace strideguard
