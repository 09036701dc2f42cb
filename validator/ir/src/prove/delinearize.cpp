#include "prove/delinearize.hpp"

#include <cstdlib>
#include <ranges>

#include <strideguard/overlap.hpp>

// Besides the terms, this shares an offset's constant out among the axes, as the digits of a
// mixed-radix number. With 4 rows that are 32 bytes apart, `32 r + 4 c + 36` starts at byte 4 of
// row 1, so r may be at most 2. is_within() reads one concrete offset in the same way, and asks
// overlap() if the axes interleave.

namespace strideguard::ir {

Axes::Axes(const View& view, bool keep_apart) : origin_(-view.byte_range().begin) {
  const std::int64_t element = view.element_size();
  if (view.is_contiguous() && !keep_apart) {
    axes_ = {{1, view.bytes(), view.rank() - 1}};
    return;
  }
  std::int64_t dense_stride = 0;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    const std::int64_t size = view.shape()[axis];
    if (size == 1) continue;
    const std::int64_t stride = view.strides()[axis] * element;
    if (stride != 0 && stride == dense_stride && !keep_apart) {
      axes_.back().size *= size;
    } else if (stride != 0) {
      axes_.push_back({std::abs(stride), size, axis});
    }
    dense_stride = stride * size;
  }
  std::ranges::stable_sort(axes_, std::ranges::greater{}, &Axis::stride);
  if (!axes_.empty() && axes_.back().stride == element) {
    axes_.back() = {1, axes_.back().size * element, axes_.back().source};
  } else {
    axes_.push_back({1, element, -1});
  }
  std::int64_t extent = 1;
  for (const Axis& axis : std::views::reverse(axes_)) {
    is_nested_ &= axis.stride >= extent;
    extent += axis.stride * (axis.size - 1);
  }
}

std::vector<Affine> Axes::delinearize(const Space& space, const Affine& offset,
                                      const IndexSteps& steps) const {
  std::vector<Affine> affines;
  std::vector<Term> left(offset.terms.begin(), offset.terms.end());
  std::vector<Term> taken;
  for (const Axis& axis : axes_) {
    taken.clear();
    for (Term& term : left) {
      const std::int64_t repeats = step_of(steps, term.atom).value_or(1);
      const std::int64_t factor = term.factor / repeats / axis.stride * repeats;
      if (factor != 0) taken.push_back({term.atom, factor});
      term.factor -= factor * axis.stride;
    }
    affines.push_back(space.from_terms(taken, 0));
  }
  return affines;
}

bool Axes::hold(const Space& space, const Inequalities& inequalities, const Affine& offset,
                std::int64_t width, const IndexSteps& steps) const {
  if (axes_.size() == 1) {
    const std::int64_t last = axes_[0].size - width - origin_;
    return inequalities.lowest(offset, -origin_) >= -origin_ &&
           inequalities.highest(space.sum(offset, shortfall_), last) <= last;
  }
  const std::vector<Affine> affines = delinearize(space, offset, steps);
  // The constant is shared out so that each index starts within its axis.
  const auto hold_from = [&](const auto& lowest) {
    Dims lows;
    Wide rest = Wide{offset.constant} + origin_;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      lows.push_back(lowest(affines[i]));
      rest += Wide{lows[i]} * axes_[i].stride;
    }
    if (rest < 0) return false;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const std::int64_t start = narrowed(rest) / axes_[i].stride;
      rest -= Wide{start} * axes_[i].stride;
      const std::int64_t last =
          lows[i] + axes_[i].size - (i + 1 == axes_.size() ? width : 1) - start;
      const Affine missing = i == 0 ? space.shrunk(shortfall_, axes_[0].stride) : Affine{};
      if (inequalities.highest(space.sum(affines[i], missing), last) > last) return false;
    }
    return true;
  };
  return hold_from([&](const Affine& index) { return inequalities.box(index).low; }) ||
         hold_from([&](const Affine& index) { return inequalities.lowest(index); });
}

std::optional<bool> is_within(const View& view, std::int64_t offset, std::int64_t width) {
  const ByteRange range = view.byte_range();
  if (view.empty() || offset < range.begin || offset > range.end - width) return false;
  if (view.is_contiguous()) return true;
  const Axes axes(view);
  constexpr std::int64_t max_runs = 64;
  for (std::int64_t byte = offset, runs = 0; byte < offset + width; ++runs) {
    if (runs == max_runs) return std::nullopt;
    if (!axes.is_nested()) {
      const View one(reinterpret_cast<const void*>(view.address() + byte++), Dtype::uint8, {}, {},
                     view.device());
      if (const Overlap found = overlap(view, one); found != Overlap::yes)
        return found == Overlap::no ? std::optional(false) : std::nullopt;
      continue;
    }
    std::int64_t rest = byte - range.begin;
    for (const Axes::Axis& axis : axes.all()) {
      if (rest / axis.stride >= axis.size) return false;
      if (axis.stride == 1) byte += axis.size - rest;
      rest %= axis.stride;
    }
  }
  return true;
}

}  // namespace strideguard::ir
