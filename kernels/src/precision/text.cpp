#include "precision/text.hpp"

#include <array>

#include <strideguard/detail/text.hpp>

namespace strideguard {

std::string_view to_string(Explanation explanation) {
  constexpr auto names = std::to_array<std::string_view>(
      {"rounding only", "inconclusive", "not explained by rounding"});
  return names[static_cast<std::size_t>(explanation)];
}

std::string_view to_string(Products products) {
  return products.is_tf32 ? "tf32" : to_string(products.dtype);
}

Products parse_products(std::string_view name) {
  if (name == to_string(tf32)) return tf32;
  const std::optional<Dtype> dtype = parse_dtype(name);
  if (dtype && detail::reducible_dtypes.contains(*dtype)) return *dtype;
  throw InvalidArgument(detail::concat("products are tf32, ", detail::reducible_dtypes, ", not ",
                                       detail::excerpt(name)));
}

namespace detail {

std::string element_name(const Dims& index) {
  return index.empty() ? "The result" : concat("Element ", shape_text(index));
}

std::string verdict_line(Explanation verdict, std::int64_t count, std::int64_t elements) {
  if (elements == 0) return concat(verdict, ": there are no elements");
  if (elements == 1) return concat(verdict);
  if (count == 0) return concat(verdict, ": the ", elements, " elements together. The worst:");
  return concat(verdict, ": ", count, " of ", elements, " elements. The worst:");
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  std::string text;
  if (!diagnosis.together.empty()) text += concat("\n", wrapped("  ", diagnosis.together));
  if (!diagnosis.cause.empty()) {
    text += concat("\n", wrapped("  ", concat("Likely cause: ", diagnosis.cause)));
  }
  if (!diagnosis.map.empty()) text += concat("\n", diagnosis.map);
  return text;
}

}  // namespace detail
}  // namespace strideguard
