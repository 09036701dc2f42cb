#include "precision/results.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>

#include "common/operands.hpp"
#include "common/parallel.hpp"
#include "reduce/exact/destination.hpp"

namespace strideguard::detail {

View HostCopies::of(const View& view) {
  if (view.device() == Device::host() || view.empty()) return view.on(Device::host());
  const ByteRange range = view.byte_range();
  auto* const bytes =
      static_cast<std::byte*>(buffers_.emplace_back(range.size(), Device::host()).data());
  fetch(current_gpu(), bytes, static_cast<const std::byte*>(view.data()) + range.begin,
        range.size(), stream_);
  const View copy(bytes - range.begin, view.dtype(), view.shape(), view.strides(), Device::host());
  return view.is_neg() ? copy.negated() : copy;
}

std::vector<double> as_doubles(const View& view, Stream stream) {
  HostCopies copies(stream);
  std::vector<double> values(view.count());
  if (view.dtype() == Dtype::float64 && view.is_contiguous() && !view.is_neg() && !view.empty()) {
    const Device device = view.device() == Device::host() ? Device::host() : current_gpu();
    fetch(device, values.data(), view.data(), view.bytes(), stream);
    return values;
  }
  const View from = copies.of(view);
  const View to(values.data(), view.shape(), Device::host());
  const int threads = count_threads(0, 4 * view.count());
  if (threads == 1) {
    copy_on(Device::host(), to, from, nullptr);
    return values;
  }
  const auto axis = static_cast<int>(std::ranges::max_element(view.shape()) - view.shape().begin());
  in_parallel(threads, view.shape()[axis], [&](std::int64_t begin, std::int64_t end) {
    copy_on(Device::host(), to.sliced(axis, begin, end), from.sliced(axis, begin, end), nullptr);
  });
  return values;
}

Dims index_at(std::int64_t position, const Dims& shape) {
  Dims index = shape;
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = position % shape[axis];
  }
  return index;
}

void require_values(const View& view, std::string_view name, DtypeSet dtypes, const Dims& shape,
                    std::string_view owner) {
  if (!dtypes.contains(view.dtype())) {
    throw InvalidArgument(concat(name, " is ", view.dtype(), ", and must be ", dtypes));
  }
  if (without_ones(view.shape()) != without_ones(shape)) {
    throw InvalidArgument(concat(name, " has shape ", shape_text(view.shape()), ", and ", owner,
                                 " ", shape_text(shape)));
  }
  if (!view.empty() && (view.data() == nullptr || !view.is_in_bounds())) {
    throw InvalidArgument(concat(name, " does not lie within its storage"));
  }
}

double ResultRounding::nearest(double value) const {
  if (type_->is_integral()) return std::nearbyint(value);
  return decode(encode(value, type_->format), type_->format);
}

double ResultRounding::half_step(double value) const {
  if (type_->is_integral()) return 0.5;
  // Some float8 formats have numbers in their top exponent, where half_ulp() expects none.
  FloatFormat wider = type_->format;
  if (wider.specials != Specials::ieee) wider = {8, wider.mantissa_bits, wider.bias};
  return half_ulp(encode(value, wider), wider);
}

double ResultRounding::next_toward(double value, double target) const {
  if (type_->is_integral()) return value + (target > value ? 1 : -1);
  const double sign = value != 0 ? value : target;
  const std::uint64_t code = encode(std::abs(value), type_->format);
  const bool is_outward = value == 0 || (target > value) == (value > 0);
  return std::copysign(decode(is_outward ? code + 1 : code - 1, type_->format), sign);
}

double ResultRounding::steps_between(double a, double b) const {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b) ? 0 : HUGE_VAL;
  if (type_->is_integral()) return std::abs(a - b);
  const std::uint64_t from = encode(std::abs(a), type_->format);
  const std::uint64_t to = encode(std::abs(b), type_->format);
  const bool same_side = std::signbit(a) == std::signbit(b);
  return static_cast<double>(same_side ? std::max(from, to) - std::min(from, to) : from + to);
}

bool ResultRounding::is_rounding_of(double actual, double truth) const {
  const double expected = nearest(truth);
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return true;
  const bool saturates = type_->size == 1 && !type_->is_integral();
  return saturates && truth / actual > 1 && std::abs(actual) == largest_finite(type_->format);
}

double ResultRounding::excess(double actual, double truth) const {
  if (actual == truth) return 0;
  const double neighbour = next_toward(actual, truth);
  const double half =
      std::isfinite(neighbour) ? std::abs(neighbour - actual) / 2 : half_step(actual);
  const double beyond = std::abs(actual - truth) - half;
  if (!(beyond > 0) || (type_->size == 1 && is_rounding_of(actual, truth))) return 0;
  return std::copysign(beyond, actual - truth);
}

std::vector<std::int64_t> sample_positions(std::int64_t count, std::int64_t size) {
  std::vector<std::int64_t> positions(std::min(count, size));
  std::mt19937_64 random;
  // One position is drawn from each of equal stretches, so that none comes twice.
  const std::int64_t drawn = std::ssize(positions);
  for (std::int64_t i = 0, begin = 0; i < drawn; ++i) {
    const std::int64_t length = count / drawn + (i < count % drawn ? 1 : 0);
    positions[i] = begin + static_cast<std::int64_t>(random() % length);
    begin += length;
    std::swap(positions[i], positions[random() % (i + 1)]);
  }
  return positions;
}

std::vector<std::int64_t> sample_of_marked(std::span<const std::uint8_t> marks, std::int64_t size) {
  // At first they count the marked positions alone.
  std::vector<std::int64_t> positions = sample_positions(std::ranges::count(marks, 1), size);
  std::ranges::sort(positions);
  std::int64_t seen = 0;
  auto next = positions.begin();
  for (std::int64_t i = 0; next != positions.end(); ++i) {
    if (marks[i] != 0 && seen++ == *next) *next++ = i;
  }
  return positions;
}

double quantile(std::vector<double> values, double share) {
  const auto at = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

}  // namespace strideguard::detail
