#include "flat_read.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace strideguard::audit {
namespace {

__extension__ using Wide = __int128;

/// With each step along an axis, the right element moves `drift` further than a flat read does. So
/// a read is right where the drifts cancel.
struct Axis {
  std::int64_t size;
  std::int64_t drift;
};

Wide floor_quotient(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }
Wide modulo(Wide a, Wide b) { return a - b * floor_quotient(a, b); }

/// The x with a * x = 1 modulo m, by Euclid's algorithm.
Wide inverse(Wide a, Wide m) {
  Wide x = 1;
  for (Wide next = 0; m != 0;) {
    std::tie(x, next) = std::pair(next, x - a / m * next);
    std::tie(a, m) = std::pair(m, a % m);
  }
  return x;
}

/// Counts the pairs of indices whose drifts come to a sum. Both drifts are positive.
class TwoAxes {
 public:
  TwoAxes(Axis a, Axis b)
      : a_(a),
        b_(b),
        divisor_(std::gcd(a.drift, b.drift)),
        period_(b.drift / divisor_),
        inverse_(inverse(a.drift / divisor_, period_)) {}

  std::int64_t count(Wide sum) const {
    if (sum % divisor_ != 0) return 0;
    // The first index must leave the second a multiple of its drift, and one in its range.
    const Wide residue = modulo(sum / divisor_ % period_ * inverse_, period_);
    const Wide least =
        std::max<Wide>(0, -floor_quotient(Wide{b_.size - 1} * b_.drift - sum, a_.drift));
    const Wide most = std::min<Wide>(a_.size - 1, floor_quotient(sum, a_.drift));
    if (most < least) return 0;
    return static_cast<std::int64_t>(floor_quotient(most - residue, period_) -
                                     floor_quotient(least - 1 - residue, period_));
  }

 private:
  Axis a_;
  Axis b_;
  Wide divisor_;
  Wide period_;
  Wide inverse_;
};

std::int64_t count_solutions(std::span<const Axis> axes, const TwoAxes& last, Wide sum) {
  if (axes.empty()) return last.count(sum);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < axes.front().size; ++i, sum -= axes.front().drift) {
    count += count_solutions(axes.subspan(1), last, sum);
  }
  return count;
}

void count_wrong(const View& view, const Dims& flat_strides, std::int64_t max_steps,
                 FlatRead& flat) {
  std::vector<Axis> axes;
  std::int64_t drifting = 1;
  Wide sum = 0;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t size = view.shape()[axis];
    const std::int64_t drift = size == 1 ? 0 : view.strides()[axis] - flat_strides[axis];
    if (drift == 0) continue;
    if (drift < 0) sum -= Wide{size - 1} * drift;  // Count this axis from its other end.
    axes.push_back({size, std::abs(drift)});
    drifting *= size;
  }
  while (axes.size() < 2) axes.push_back({1, 1});
  std::ranges::sort(axes, std::greater(), &Axis::size);

  flat.is_exact = drifting / axes[0].size / axes[1].size <= max_steps;
  // No two reads along one drifting axis are both right.
  const std::int64_t right =
      flat.is_exact ? count_solutions(std::span(axes).subspan(2), TwoAxes(axes[0], axes[1]), sum)
                    : drifting / axes[0].size;
  flat.wrong = view.count() - view.count() / drifting * right;
}

/// The last axis before `end` that is longer than 1 and that `qualifies`.
template <class Predicate>
std::optional<int> last_axis(const View& view, int end, const Predicate& qualifies) {
  for (int axis = end; axis-- > 0;) {
    if (view.shape()[axis] > 1 && qualifies(axis)) return axis;
  }
  return std::nullopt;
}

std::optional<Number> value_at(const Dump& dump, DumpTensor tensor, std::int64_t position) {
  tensor.shape = {};
  tensor.strides = Dims{};
  tensor.offset = position;
  return first_value(dump, tensor);
}

}  // namespace

FlatRead trace_flat_read(const Dump& dump, const DumpTensor& tensor, bool with_values,
                         std::size_t traced) {
  const View view = paper_view(dump, tensor);
  if (view.empty()) return {};
  const Dims flat_strides = contiguous_strides(view.shape());
  FlatRead flat{.reads = view.count(),
                .end = view.storage()
                           ? view.storage()->bytes / view.element_size()
                           : tensor.offset + view.byte_range().end / view.element_size()};
  const std::int64_t inside =
      std::min(tensor.offset + flat.reads, flat.end) - std::max<std::int64_t>(tensor.offset, 0);
  flat.out_of_bounds = flat.reads - std::max<std::int64_t>(inside, 0);
  count_wrong(view, flat_strides,
              std::max<std::int64_t>((1 << 22) / static_cast<std::int64_t>(traced), 1), flat);

  const auto element = [&](std::initializer_list<std::pair<std::optional<int>, int>> steps) {
    FlatRead::Element found{view.shape(), tensor.offset, tensor.offset};
    for (int axis = 0; axis < view.rank(); ++axis) found.index[axis] = 0;
    for (const auto& [axis, index] : steps) {
      if (!axis) continue;
      found.index[*axis] = index;
      found.should_read += index * view.strides()[*axis];
      found.reads += index * flat_strides[*axis];
    }
    return found;
  };
  const auto any = [](int) { return true; };
  const std::optional<int> drifts = last_axis(
      view, view.rank(), [&](int axis) { return view.strides()[axis] != flat_strides[axis]; });
  const std::optional<int> across = last_axis(view, view.rank(), any);
  // The corner lies where it shows the fault.
  const std::optional<int> down =
      drifts && drifts != across ? drifts : last_axis(view, across.value_or(0), any);
  const std::int64_t rows = down ? std::min<std::int64_t>(view.shape()[*down], 4) : 1;
  flat.columns = across ? std::min<std::int64_t>(view.shape()[*across], 8) : 1;
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < flat.columns; ++column) {
      flat.corner.push_back(element({{down, row}, {across, column}}));
    }
  }

  if (!drifts) return flat;
  const FlatRead::Element& first = flat.first_wrong.emplace(element({{drifts, 1}}));
  if (with_values) {
    DumpTensor as_stored = tensor;
    as_stored.neg = false;
    flat.right_value = value_at(dump, tensor, first.should_read);
    flat.read_value = value_at(dump, as_stored, first.reads);
  }
  return flat;
}

}  // namespace strideguard::audit
