#include <algorithm>
#include <ranges>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/precision.hpp>

#include "common/default_float_mode.hpp"
#include "common/operands.hpp"
#include "precision/rounding_model.hpp"
#include "precision/typical_term.hpp"
#include "reduce/exact/host/exact.hpp"

namespace strideguard {
namespace {

using detail::as_doubles;
using detail::concat;
using detail::Reduction;

Reduction check(const ExactSums& sums, const View* values = nullptr) {
  return detail::check_reduction({&sums.x, sums.y ? &*sums.y : nullptr, values}, sums.axes,
                                 sums.stream);
}

/// Views, and the host memory that they were copied to if they were elsewhere.
class HostCopies {
 public:
  explicit HostCopies(Stream stream) : stream_(stream) {}

  /// For a view that lies within its storage.
  View of(const View& view) {
    if (view.device() == Device::host() || view.empty()) return view.on(Device::host());
    const ByteRange range = view.byte_range();
    auto* const bytes =
        static_cast<std::byte*>(buffers_.emplace_back(range.size(), Device::host()).data());
    detail::fetch(current_gpu(), bytes, static_cast<const std::byte*>(view.data()) + range.begin,
                  range.size(), stream_);
    const View copy(bytes - range.begin, view.dtype(), view.shape(), view.strides(),
                    Device::host());
    return view.is_neg() ? copy.negated() : copy;
  }

  ExactSums of(const ExactSums& sums) {
    return {of(sums.x), sums.y ? std::optional(of(*sums.y)) : std::nullopt, sums.axes};
  }

 private:
  Stream stream_;
  std::vector<Buffer> buffers_;
};

std::vector<double> rounded_sums(const ExactSums& sums, Dtype dtype, bool of_magnitudes = false) {
  const Dims shape = check(sums).output_shape;
  const View paper(static_cast<void*>(nullptr), dtype, shape, contiguous_strides(shape),
                   Device::host());
  if (paper.empty()) return {};
  const Buffer buffer(paper.bytes(), Device::host());
  const View values = buffer.view(dtype, shape);
  detail::exact_on_host(check(sums, &values), {.of_magnitudes = of_magnitudes});
  return as_doubles(values);
}

/// The Truth of each of some sums on the host, in row-major order.
class Truths {
 public:
  Truths(const ExactSums& sums, Dtype result, bool needs_factors)
      : expected_(rounded_sums(sums, result)),
        sums_(result == Dtype::float64 ? expected_ : rounded_sums(sums, Dtype::float64)),
        magnitudes_(rounded_sums(sums, Dtype::float64, true)) {
    const Reduction reduction = check(sums);
    const View magnitudes(magnitudes_.data(), reduction.output_shape, Device::host());
    typical_share_ = detail::typical_share(check(sums, &magnitudes));
    if (!needs_factors || !sums.y) return;
    const auto sums_of = [&](const View& input) {
      return rounded_sums(exact_sum(input.expanded(reduction.shape), sums.axes), Dtype::float64,
                          true);
    };
    factors_ = sums_of(sums.x);
    std::ranges::transform(factors_, sums_of(*sums.y), factors_.begin(), std::plus());
  }

  detail::Truth operator[](std::int64_t i) const {
    return {expected_[i], sums_[i], magnitudes_[i], typical_share_ * magnitudes_[i],
            factors_.empty() ? 0 : factors_[i]};
  }

 private:
  std::vector<double> expected_;
  std::vector<double> sums_;
  std::vector<double> magnitudes_;
  std::vector<double> factors_;
  double typical_share_ = 0;
};

/// What kernels commonly do, and a user may not know of: keep products, or sums too, in the inputs'
/// dtype.
std::vector<Summation> narrower_than(const Summation& judged, const Reduction& reduction) {
  const Dtype narrow = reduction.dtype;
  if (info(narrow).size >= info(*judged.accumulator).size) return {};
  std::vector<Summation> summations;
  if (reduction.is_dot && !judged.products) {
    summations.push_back({judged.accumulator, judged.depth, narrow});
  }
  summations.push_back({narrow, judged.depth});
  return summations;
}

void require_comparable(const View& result, const Reduction& reduction,
                        const Summation& summation) {
  if (!detail::reducible_dtypes.contains(result.dtype())) {
    throw InvalidArgument(
        concat("the result is ", result.dtype(), ", and must be ", detail::reducible_dtypes));
  }
  if (detail::without_ones(result.shape()) != detail::without_ones(reduction.output_shape)) {
    throw InvalidArgument(concat("the result has shape ", detail::shape_text(result.shape()),
                                 ", and the sums ", detail::shape_text(reduction.output_shape)));
  }
  if (!result.empty() && (result.data() == nullptr || !result.is_in_bounds())) {
    throw InvalidArgument("the result does not lie within its storage");
  }
  if (summation.depth && *summation.depth < 0) {
    throw InvalidArgument(concat("a sum cannot have a depth of ", *summation.depth));
  }
}

/// How bad an element is, for finding the worst.
std::pair<Explanation, double> rank(const ElementError& element) {
  const bool is_beyond_measure = std::isinf(element.error) || element.allowed == 0;
  return {element.explanation, element.error == 0  ? 0
                               : is_beyond_measure ? HUGE_VAL
                                                   : element.error / element.allowed};
}

}  // namespace

detail::SumShape detail::shape_of(const ExactSums& sums) {
  const Reduction reduction = check(sums);
  return {reduction.output_shape, reduction.terms(), reduction.dtype};
}

std::vector<double> detail::as_doubles(const View& view) {
  std::vector<double> values(view.count());
  copy_on(Device::host(), View(values.data(), view.shape(), Device::host()), view, nullptr);
  return values;
}

Dims detail::index_at(std::int64_t position, const Dims& shape) {
  Dims index = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

Comparison compare(const View& result, const ExactSums& sums, const Summation& summation) {
  const detail::DefaultFloatMode mode;
  const Reduction reduction = check(sums);
  require_comparable(result, reduction, summation);
  const detail::RoundingModel model(reduction, result.dtype(), summation);

  HostCopies copies(sums.stream);
  const Truths truths(copies.of(sums), result.dtype(), model.narrows_inputs());
  const std::vector<double> actual = as_doubles(copies.of(result));

  Comparison comparison;
  comparison.dtype = result.dtype();
  comparison.terms = reduction.terms();
  comparison.summation = model.summation();
  comparison.elements = result.count();
  for (std::int64_t i = 0; i < comparison.elements; ++i) {
    const ElementError element = model.judge(actual[i], truths[i]);
    comparison.inconclusive += element.explanation == Explanation::inconclusive ? 1 : 0;
    comparison.not_explained += element.explanation == Explanation::not_explained ? 1 : 0;
    const auto keep_as = [&](ElementError& kept) {
      kept = element;
      kept.index = detail::index_at(i, result.shape());
    };
    if (i == 0 || rank(element) > rank(comparison.worst)) keep_as(comparison.worst);
    if (i == 0 || element.ulps > comparison.most_ulps.ulps) keep_as(comparison.most_ulps);
  }
  if (comparison.not_explained == 0) return comparison;

  for (const Summation& narrower : narrower_than(comparison.summation, reduction)) {
    const detail::RoundingModel other(reduction, result.dtype(), narrower);
    const auto is_unexplained = [&](std::int64_t i) {
      return other.judge(actual[i], truths[i]).explanation == Explanation::not_explained;
    };
    if (std::ranges::none_of(std::views::iota(std::int64_t{0}, comparison.elements),
                             is_unexplained)) {
      comparison.alternative = narrower;
      break;
    }
  }
  return comparison;
}

std::vector<double> condition_numbers(const ExactSums& sums) {
  const detail::DefaultFloatMode mode;
  check(sums);
  HostCopies copies(sums.stream);
  const ExactSums on_host = copies.of(sums);
  const std::vector<double> precise = rounded_sums(on_host, Dtype::float64);
  std::vector<double> numbers = rounded_sums(on_host, Dtype::float64, true);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = detail::condition_number(precise[i], numbers[i]);
  }
  return numbers;
}

}  // namespace strideguard
