// The usual causes of a difference between two tensors. Each is tried on a sample of the elements.

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include <strideguard/detail/text.hpp>
#include <strideguard/difference.hpp>

#include "values/real_tensor.hpp"

namespace strideguard {
namespace {

using detail::as_double;
using detail::concat;

std::vector<std::int64_t> sampled_positions(std::int64_t count) {
  constexpr std::int64_t size = 256;
  std::mt19937_64 random;
  std::vector<std::int64_t> positions(std::min(count, size));
  for (std::int64_t i = 0; i < std::ssize(positions); ++i) {
    positions[i] = count <= size ? i : static_cast<std::int64_t>(random() % count);
  }
  return positions;
}

/// The squared difference over a sample, in row-major order whatever the shapes.
double sampled_distance(const StoredTensor& a, const StoredTensor& b) {
  const detail::RealTensor first(a);
  const detail::RealTensor second(b);
  double squares = 0;
  for (const std::int64_t i : sampled_positions(first.count())) {
    const double x = as_double(first.at(i));
    const double y = as_double(second.at(i));
    if (x != y && !(std::isnan(x) && std::isnan(y))) squares += (x - y) * (x - y);
  }
  return squares;
}

/// The ways in which a kernel may misread a tensor, each with its words.
std::vector<std::pair<DumpTensor, const char*>> misreadings(const StoredTensor& stored) {
  const DumpTensor& tensor = stored.tensor;
  const auto laid_out = [&](const Dims& shape, const Dims& strides) {
    DumpTensor other = tensor;
    other.shape = shape;
    other.strides = strides;
    return other;
  };
  const View view = paper_view(stored.dump, tensor);
  std::vector<std::pair<DumpTensor, const char*>> all;
  for (int axis = view.rank(); axis-- > 1;) {
    for (int other = axis; other-- > std::max(view.rank() - 5, 0);) {
      const View swapped = view.transposed(other, axis);
      all.emplace_back(laid_out(swapped.shape(), swapped.strides()), "transposed");
    }
  }
  if (!view.is_contiguous()) {
    all.emplace(all.begin(), laid_out(view.shape(), contiguous_strides(view.shape())),
                "read flat, as if it were contiguous");
  }
  std::erase_if(all,
                [&](const auto& each) { return !detail::has_values(stored.dump, each.first); });
  return all;
}

/// "B is A transposed", if some misreading of one comes within this distance of the other.
std::string misreading_cause(const StoredTensor& a, const StoredTensor& b, double distance) {
  for (const bool of_a : {true, false}) {
    const StoredTensor& source = of_a ? a : b;
    for (const auto& [tensor, words] : misreadings(source)) {
      if (!(sampled_distance({source.dump, tensor, source.storage}, of_a ? b : a) < distance))
        continue;
      return concat(of_a ? "B is A " : "A is B ", words);
    }
  }
  return "";
}

using ValuePairs = std::vector<std::pair<double, double>>;

/// The values of A and B at the worst element and at a sample of the others.
ValuePairs sampled_pairs(const Difference& difference, const StoredTensor& a,
                         const StoredTensor& b) {
  const detail::RealTensor first(a);
  const detail::RealTensor second(b);
  ValuePairs pairs{{as_double(difference.first_value), as_double(difference.second_value)}};
  for (const std::int64_t i : sampled_positions(first.count())) {
    pairs.emplace_back(as_double(first.at(i)), as_double(second.at(i)));
  }
  return pairs;
}

/// Whether each pair's second value is its first, rounded to a dtype. Any value near 0 or 1 rounds
/// to it, so there must be several different results, unless they are stored in that dtype.
bool shows_rounding(const ValuePairs& pairs, Dtype dtype, bool is_stored_so) {
  const detail::FloatFormat format = info(dtype).format;
  std::set<double> results;
  for (const auto& [wide, narrow] : pairs) {
    const double rounded = detail::decode(detail::encode(wide, format), format);
    if (rounded != narrow && !(std::isnan(rounded) && std::isnan(narrow))) return false;
    if (wide != narrow && std::isfinite(narrow)) results.insert(narrow);
  }
  return is_stored_so || results.size() >= 8;
}

/// The narrowest format to which one tensor rounds to give the other.
std::string cast_cause(const ValuePairs& pairs, Dtype of_a, Dtype of_b) {
  ValuePairs swapped = pairs;
  for (auto& [first, second] : swapped) std::swap(first, second);
  for (const Dtype dtype : {Dtype::float8_e5m2, Dtype::float8_e4m3fn, Dtype::bfloat16,
                            Dtype::float16, Dtype::float32}) {
    if (shows_rounding(pairs, dtype, of_b == dtype)) return concat("B is A rounded to ", dtype);
    if (shows_rounding(swapped, dtype, of_a == dtype)) return concat("A is B rounded to ", dtype);
  }
  return "";
}

/// Whether most elements have roughly this ratio. The best fit may be a mean that none of them has.
bool shows_factor(const ValuePairs& pairs, double factor) {
  const auto agreeing = std::ranges::count_if(pairs, [&](auto pair) {
    return std::abs(pair.second - factor * pair.first) <= std::abs(factor * pair.first) / 4;
  });
  return agreeing >= std::ssize(pairs) * 9 / 10;
}

std::string factor_cause(double factor) {
  if (factor == 0) return "B is all zeros";
  if (std::abs(factor - 1) < 0.001) {
    return concat("B is A times 1 ", factor < 1 ? "- " : "+ ",
                  detail::rough_text(std::abs(factor - 1)));
  }
  const double unit = std::pow(10.0, 3 - std::floor(std::log10(std::abs(factor))));
  return concat(
      "B is A times ",
      detail::real_text(static_cast<float>(std::round(factor * unit) / unit), Dtype::float32));
}

}  // namespace

std::string cause_of(const Difference& difference, const StoredTensor& a, const StoredTensor& b) {
  const ValuePairs pairs = sampled_pairs(difference, a, b);
  std::string cast = difference.ulps ? cast_cause(pairs, *a.tensor.dtype, *b.tensor.dtype) : "";
  if (difference.new_specials + difference.lost_specials > 0) {
    const bool is_new = difference.new_specials > 0;
    return concat(cast, cast.empty() ? "" : ", and ", is_new ? "B" : "A", " has ",
                  is_new ? difference.new_specials : difference.lost_specials,
                  " NaN or infinite values that ", is_new ? "A" : "B", " lacks");
  }
  if (!cast.empty()) return cast;
  if (difference.factor && shows_factor(pairs, *difference.factor)) {
    return factor_cause(*difference.factor);
  }
  // A misreading that was also rounded still removes nearly all of the distance.
  return difference.differing < 2 ? "" : misreading_cause(a, b, sampled_distance(a, b) / 1000);
}

std::string cause_of_other_shape(const StoredTensor& a, const StoredTensor& b) {
  const std::int64_t count = detail::RealTensor(a).count();
  if (count == 0 || count != detail::RealTensor(b).count()) return "";
  const double distance = sampled_distance(a, b);
  return distance == 0 ? "B is A reshaped" : misreading_cause(a, b, distance / 1000);
}

}  // namespace strideguard
