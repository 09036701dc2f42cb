#include "precision/text.hpp"

#include <cmath>

#include <strideguard/accuracy.hpp>
#include <strideguard/detail/text.hpp>

namespace strideguard {

std::string to_string(const Accuracy& accuracy) {
  using detail::concat;
  using detail::rough_text;
  const bool is_wrong = accuracy.verdict == Explanation::not_explained;
  std::string text = detail::verdict_line(
      accuracy.verdict, is_wrong ? accuracy.not_explained : accuracy.elements, accuracy.elements);
  if (accuracy.elements == 0) return text;

  const auto& [index, actual, truth, limit] = accuracy.worst;
  const Dtype shown = accuracy.dtype == Dtype::float64 ? Dtype::float64 : Dtype::float32;
  text += concat(
      "\n  ", detail::element_name(index), " is ", detail::real_text(actual, accuracy.dtype),
      ", and the truth is ",
      detail::real_text(
          detail::decode(detail::encode(truth, info(shown).format), info(shown).format), shown),
      ".");
  if (const double error = std::abs(actual - truth); std::isfinite(error)) {
    text += concat("\n  The error is ", rough_text(error), ", and the limit for one element is ",
                   rough_text(limit), ".");
    if (error <= limit && accuracy.not_explained > 0)
      text += " It fails with the rest of its tile.";
  }
  text += concat("\n  Over all finite elements the relative error is ", rough_text(accuracy.error),
                 ", and the baseline's is ", rough_text(accuracy.baseline_error), ".");
  if (accuracy.verdict == Explanation::inconclusive) {
    text += '\n';
    text += detail::wrapped(
        "  ",
        "The reference is so far off that it would excuse any fault. Use inputs "
        "for which the reference neither overflows nor cancels, such as random ones of mean 0.");
  }
  return text + detail::diagnosis_text(accuracy.diagnosis);
}

}  // namespace strideguard
