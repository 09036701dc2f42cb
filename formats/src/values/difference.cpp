#include <algorithm>

#include <strideguard/difference.hpp>

#include "values/difference_tally.hpp"
#include "values/real_tensor.hpp"

namespace strideguard {
namespace {

using detail::DifferenceTally;
using detail::RealTensor;

/// Gives a tensor's numbers a block at a time, where they lie if it can.
class NumberBlocks {
 public:
  explicit NumberBlocks(const RealTensor& tensor)
      : elements_(tensor.elements()), bytes_(DifferenceTally::block * info(tensor.dtype()).size) {}

  std::string_view next() { return elements_.next(std::span(space_).first(bytes_), bytes_); }

 private:
  detail::Elements elements_;
  std::size_t bytes_;
  std::array<char, DifferenceTally::block * 8> space_;
};

bool have_same_bytes(const RealTensor& a, const RealTensor& b) {
  if (a.dtype() != b.dtype()) return false;
  NumberBlocks first(a);
  NumberBlocks second(b);
  for (std::string_view block; !(block = first.next()).empty();) {
    if (block != second.next()) return false;
  }
  return true;
}

/// Widens the range of indices on each axis to take in the marked elements from `start` on.
void widen_ranges(Difference& difference, const RealTensor& tensor, std::int64_t start,
                  std::span<const std::uint8_t> marks) {
  const Dims& shape = tensor.shape();
  if (shape.empty()) return;
  Dims index = tensor.index_at(start);
  const std::size_t last = shape.size() - 1;
  const auto take_in = [&](std::size_t axis, std::int64_t at) {
    difference.lowest[axis] = std::min(difference.lowest[axis], at);
    difference.highest[axis] = std::max(difference.highest[axis], at);
  };
  while (!marks.empty()) {
    const auto row = marks.first(std::min<std::size_t>(shape[last] - index[last], marks.size()));
    if (const auto first = std::ranges::find(row, 1); first != row.end()) {
      for (std::size_t axis = 0; axis < last; ++axis) take_in(axis, index[axis]);
      take_in(last, index[last] + (first - row.begin()));
      take_in(last, index[last] + (row.rend() - std::find(row.rbegin(), row.rend(), 1)) - 1);
    }
    marks = marks.subspan(row.size());
    index[last] = 0;
    for (std::size_t axis = last; axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

}  // namespace

bool has_numbers(const Dump& dump, const DumpTensor& tensor) {
  return detail::has_values(dump, tensor) && info(*tensor.dtype).is_number();
}

Difference compare_values(const StoredTensor& a, const StoredTensor& b) {
  const RealTensor first(a);
  const RealTensor second(b);
  if (first.shape() != second.shape()) throw InvalidArgument("the tensors have different shapes");
  Difference difference{.elements = first.count()};
  if (have_same_bytes(first, second)) return difference;

  difference.lowest = difference.highest = first.shape();
  for (std::size_t axis = 0; axis < first.shape().size(); ++axis) difference.highest[axis] = 0;
  DifferenceTally tally(first.dtype(), second.dtype());
  NumberBlocks first_blocks(first);
  NumberBlocks second_blocks(second);
  for (std::int64_t start = 0; start < first.count(); start += DifferenceTally::block) {
    const std::span<const std::uint8_t> marks =
        tally.add(first_blocks.next(), second_blocks.next());
    if (!marks.empty()) widen_ranges(difference, first, start, marks);
  }
  tally.finish(difference);
  if (difference.differing == 0) return {.elements = first.count()};
  difference.worst = first.index_at(tally.worst());
  difference.first_value = first.at(tally.worst());
  difference.second_value = second.at(tally.worst());
  return difference;
}

}  // namespace strideguard
