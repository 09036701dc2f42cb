#include "precision/text.hpp"

#include <cmath>

#include <strideguard/detail/text.hpp>

namespace strideguard {
namespace {

using detail::concat;
using detail::real_text;
using detail::rough_text;

std::string model_text(const Comparison& comparison) {
  const auto& [accumulator, depth, products, partials] = comparison.summation;
  return concat("Summing ", comparison.terms,
                products ? concat(" ", *products, " products") : " terms", " in ", *accumulator,
                depth ? concat(" at depth ", *depth) : " in any order",
                comparison.on_tensor_cores ? " on tensor cores" : "",
                partials ? concat(" with ", *partials, " partial sums") : "");
}

std::string reason_text(const ElementError& element, const Comparison& comparison) {
  const std::string model = model_text(comparison);
  const bool is_inconclusive = element.explanation == Explanation::inconclusive;
  if (element.ulps == 0 && !std::isfinite(element.actual)) return "That is what IEEE 754 gives.";
  if (!std::isfinite(element.error) || (is_inconclusive && !std::isfinite(element.allowed))) {
    return is_inconclusive
               ? concat(model,
                        " may overflow on the way, which hides any fault. Use smaller inputs.")
               : "No rounding of these terms gives that.";
  }
  if (is_inconclusive) {
    return concat(model, " can be so far off, but so would a sum without a typical term, of ",
                  rough_text(element.typical_term),
                  ". Random inputs of mean 0 would tell the two apart, and so would fewer terms",
                  comparison.summation.depth ? "." : ", or a stated depth.");
  }
  if (element.error > element.allowed || element.excess <= element.limit) {
    return concat(model, " can be off by ", rough_text(element.allowed), " at most.");
  }
  return concat("Apart from the roundings that are known, such as the last, the error is at least ",
                rough_text(element.excess), ". ", model, " exceeds ", rough_text(element.limit),
                " in one test of a million.");
}

/// The lines about one element.
std::string element_text(const ElementError& element, const Comparison& comparison) {
  const auto number = [&](double value) {
    return info(comparison.dtype).is_integral() && std::isfinite(value)
               ? concat(std::llround(value))
               : real_text(value, comparison.dtype);
  };
  return concat("  ", detail::element_name(element.index), " is ", number(element.actual),
                ", and the exact ", comparison.dtype, " sum is ", number(element.expected),
                ".\n  The error is ", rough_text(element.error), ", or ",
                element.ulps < 1e6 ? real_text(element.ulps) : rough_text(element.ulps),
                element.ulps == 1 ? " ulp" : " ulps", ". The condition number is ",
                rough_text(element.condition), ".\n",
                detail::wrapped("  ", reason_text(element, comparison)));
}

}  // namespace

std::string detail::most_ulps_text(const Comparison& comparison) {
  return concat("worst element is ", comparison.most_ulps.explanation, ":\n",
                element_text(comparison.most_ulps, comparison),
                diagnosis_text(comparison.diagnosis));
}

std::string to_string(const Comparison& comparison) {
  const Explanation verdict = comparison.verdict;
  const std::int64_t count = verdict == Explanation::not_explained  ? comparison.not_explained
                             : verdict == Explanation::inconclusive ? comparison.inconclusive
                                                                    : comparison.elements;
  std::string text = detail::verdict_line(verdict, count, comparison.elements);
  if (comparison.elements == 0) return text;
  text += concat("\n", element_text(comparison.worst, comparison),
                 detail::diagnosis_text(comparison.diagnosis));
  if (!comparison.caveat.empty()) text += concat("\n", detail::wrapped("  ", comparison.caveat));
  return text;
}

}  // namespace strideguard
