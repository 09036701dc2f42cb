#include "prove/follow.hpp"

#include <cstdlib>
#include <numeric>

#include "checks/checks.hpp"

// The judge does not know an index that the kernel loads. It takes one to stay within the run that
// it is on, provided that the kernel has another index for the next run outwards. So
// `x[row * pitch + loaded]` follows the strides of a slice, and `x[loaded]` does not.

namespace strideguard::ir {
namespace {

std::vector<bool> marks_of(const std::map<std::size_t, StrideValues>& strides, std::size_t count) {
  std::vector<bool> is_stride(count);
  for (const auto& [position, values] : strides) is_stride[position] = true;
  return is_stride;
}

/// The largest power of two, up to a vector's 16 bytes, that divides a stride in both launches. The
/// kernel may divide the stride by that.
std::int64_t unit_of(StrideValues values) {
  constexpr std::int64_t widest = 16;
  return std::gcd(std::gcd(values.given, values.contiguous), widest);
}

bool is_zero(const Affine& affine) { return affine.is_constant() && affine.constant == 0; }

}  // namespace

std::vector<Run> runs_of(const View& view, const std::vector<bool>& is_apart) {
  std::vector<Run> runs{{view.element_size(), 1, 1, -1}};
  bool may_go_on = true;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    const std::int64_t size = view.shape()[axis];
    if (size == 1) continue;
    const bool is_alone = !is_apart.empty() && is_apart[axis];
    const std::int64_t stride = view.strides()[axis] * view.element_size();
    Run& inner = runs.back();
    if (may_go_on && !is_alone && stride == Wide{inner.stride} * inner.size) {
      inner.size = narrowed(Wide{inner.size} * size);
      if (inner.axis < 0) inner.axis = axis;
    } else {
      runs.push_back({size, stride, narrowed(Wide{inner.contiguous} * inner.size), axis});
    }
    may_go_on = !is_alone;
  }
  std::ranges::reverse(runs);
  return runs;
}

View contiguous_like(const View& view) {
  return {reinterpret_cast<void*>(known_alignment), view.dtype(), view.shape(),
          contiguous_strides(view.shape()), view.device()};
}

std::vector<Affine> share_out(const Space& space, const LinearAccess& each, const Affine& rest,
                              std::span<const Run> runs, const IndexSteps& steps) {
  std::vector<Affine> indices;
  Affine left = rest;
  for (const Run& run : runs) {
    std::vector<Term> taken;
    for (const Term& term : left.terms) {
      const std::int64_t repeats = step_of(steps, term.atom).value_or(1);
      const std::int64_t factor = term.factor / repeats / run.contiguous * repeats;
      if (factor != 0) taken.push_back({term.atom, factor});
    }
    const Affine index = space.from_terms(taken, 0);
    left = space.sum(left, index, -run.contiguous);
    // The constant goes where it lets the runs within this one start at their beginnings.
    const std::int64_t start =
        left.is_open ? left.constant / run.contiguous
                     : floor_divide(each.condition.inequalities().lowest(left), run.contiguous);
    indices.push_back(index.plus(start));
    left = left.plus(-Wide{start} * run.contiguous);
  }
  indices.push_back(left);
  return indices;
}

bool stays_within(const LinearAccess& each, const Affine& index, std::int64_t last) {
  return each.condition.proves(index, [last](const Inequalities& known, const Affine& value) {
    return known.lowest(value, 0) >= 0 && known.highest(value, last) <= last;
  });
}

bool leaves_room(const Space& space, const LinearAccess& each, const Affine& index,
                 std::int64_t last) {
  const IndexSteps open = open_steps(space, each.condition, index);
  const auto fits = [&](const Term& step) {
    return std::abs(index.factor_of(step.atom)) / step.factor <= last;
  };
  // `slot % 16` is slot - 16 * (slot / 16), whose second step only takes the first back.
  const auto fits_or_takes_back = [&](const Term& step) {
    return fits(step) || index.factor_of(step.atom) < 0;
  };
  if (std::ranges::none_of(open, fits) || !std::ranges::all_of(open, fits_or_takes_back))
    return false;
  const Affine known = without(space, index, open);
  const std::int64_t start = index.is_open ? each.condition.inequalities().lowest(known) : 0;
  return stays_within(each, known.plus(-start), last) ||
         stays_within(each, known.plus(-known.constant), last);
}

StrideProof::StrideProof(LaunchContext& context, const View& view,
                         std::map<std::size_t, StrideValues> strides)
    : context_(context),
      element_(view.element_size()),
      runs_(runs_of(view)),
      strides_(std::move(strides)),
      splitter_(context.linearizer(), marks_of(strides_, context.summary.parameters.size())) {
  for (const auto& [position, values] : strides_) splitter_.count_in(position, unit_of(values));
}

/// Adds a stride's share to the index of the run that suits it. False if none does.
bool StrideProof::place(const LinearAccess& each, const Affine& share, StrideValues values,
                        std::vector<Index>& indices) const {
  const Space& space = context_.space();
  if (values.contiguous == 0) return true;
  const Affine moved = space.times(share, values.contiguous / unit_of(values));
  std::optional<std::size_t> chosen;
  for (std::size_t i = runs_.size(); i-- > 0;) {
    const Run& run = runs_[i];
    if (Wide{values.given} * run.contiguous != Wide{values.contiguous} * run.stride ||
        moved.divisor() % run.contiguous != 0)
      continue;
    if (!chosen || run.contiguous <= Wide{values.contiguous} * element_) chosen = i;
  }
  if (!chosen) return stays_within(each, share, 0);
  Index& index = indices[*chosen];
  index.value = space.sum(index.value, space.shrunk(moved, runs_[*chosen].contiguous));
  index.is_given = true;
  return true;
}

/// The mismatch of an index that does not stay on its run. The likely cause is the nearest run
/// whose stride the kernel needs, and is not given.
Mismatch StrideProof::blame(Mismatch::Kind kind, std::span<const Index> indices,
                            std::size_t run) const {
  for (std::size_t outer = run; outer-- > 0 && kind != Mismatch::Kind::open_index;) {
    if (!indices[outer].is_given && runs_[outer].stride != runs_[outer].contiguous)
      return {Mismatch::Kind::not_given, runs_[outer]};
  }
  return {kind, runs_[run]};
}

std::optional<Mismatch> StrideProof::check(const LinearAccess& each, std::span<const Index> indices,
                                           std::size_t run) const {
  const Space& space = context_.space();
  const Index& index = indices[run];
  const std::int64_t last = runs_[run].size - (run + 1 == runs_.size() ? each.access.width : 1);
  if (stays_within(each, index.value, last)) return std::nullopt;

  const Index& outer = indices[run - 1];
  const bool has_outer_index = outer.is_given || !outer.value.is_constant();
  if (leaves_room(space, each, index.value, last)) {
    if (has_outer_index) return std::nullopt;
    return blame(Mismatch::Kind::open_index, indices, run);
  }
  // An index that has its own stride, under another that has one too, cannot be meant to go on into
  // the next run. Unless a thread is found to do so, only its bounds are in doubt.
  if (has_outer_index && !index.has_rest && last >= 0) {
    const Affine known =
        without(space, index.value, open_steps(space, each.condition, index.value));
    if (index.value.is_open ||
        (find_highest(context_, each.access, known, last + 1) <= last &&
         find_highest(context_, each.access, space.times(known, -1), 1) <= 0))
      return std::nullopt;
  }
  return blame(Mismatch::Kind::overrun, indices, run);
}

/// An index past the end of the outermost run is out of bounds in the contiguous launch. In a
/// transpose or a broadcast it may land on another element, which the bounds do not show.
std::optional<Mismatch> StrideProof::check_outermost(const LinearAccess& each,
                                                     const Affine& index) {
  Wide inner_span = 0;
  for (const Run& run : std::span(runs_).subspan(1))
    inner_span += Wide{std::abs(run.stride)} * (run.size - 1);
  const std::int64_t last = runs_[0].size - 1;
  if (runs_.size() == 1 || std::abs(runs_[0].stride) > inner_span ||
      stays_within(each, index, last))
    return std::nullopt;
  const auto reaches = [&](const Affine& affine, std::int64_t enough) {
    const auto value = [&] { return context_.evaluator().value(context_.space(), affine); };
    const auto best = context_.search(each.access).climb(value, enough);
    return best && best->score >= enough;
  };
  if (!index.is_open && (reaches(index, last + 1) || reaches(context_.space().times(index, -1), 1)))
    return Mismatch{Mismatch::Kind::overrun, runs_[0]};
  is_outermost_open_ = true;
  return std::nullopt;
}

std::optional<Mismatch> StrideProof::place_rest(const LinearAccess& each, const Affine& rest,
                                                const IndexSteps& steps,
                                                std::vector<Index> indices) {
  const auto is_unchanged = [](const Run& run) { return run.stride == run.contiguous; };
  std::vector<Run> unchanged;
  std::ranges::copy_if(runs_, std::back_inserter(unchanged), is_unchanged);
  // The last run counts bytes, and so takes all that the others leave.
  const std::vector<Affine> parts = share_out(context_.space(), each, rest, unchanged, steps);
  for (std::size_t run = 0, next = 0; run < runs_.size(); ++run) {
    if (!is_unchanged(runs_[run])) continue;
    indices[run].has_rest = !is_zero(parts[next]);
    indices[run].value = context_.space().sum(indices[run].value, parts[next++]);
  }
  for (std::size_t run = runs_.size(); run-- > 1;) {
    if (std::optional<Mismatch> mismatch = check(each, indices, run)) return mismatch;
  }
  return check_outermost(each, indices[0].value);
}

std::optional<Mismatch> StrideProof::find_mismatch(const LinearAccess& each) {
  const auto unless_never_made = [&](const Mismatch& mismatch) {
    return each.is_never_made() ? std::nullopt : std::optional(mismatch);
  };
  const std::optional<Shares>& shares = splitter_.split(each.access.offset);
  if (!shares) return unless_never_made({Mismatch::Kind::not_linear});
  std::vector<Index> indices(runs_.size());
  for (const auto& [stride, share] : shares->by_stride) {
    if (!place(each, share, strides_.at(stride), indices))
      return unless_never_made({.kind = Mismatch::Kind::wrong_stride, .stride = stride});
  }
  // Any way of sharing the rest out that keeps each index on its run is a proof.
  const Space& space = context_.space();
  const Affine& rest = shares->rest;
  IndexSteps steps = masked_steps(context_, each.condition, rest);
  std::ranges::copy(open_steps(space, each.condition, rest), std::back_inserter(steps));
  const std::optional<Mismatch> mismatch = place_rest(each, rest, steps, indices);
  if (!mismatch || (!steps.empty() && !place_rest(each, rest, {}, indices))) return std::nullopt;
  const Affine digits = space.in_digits(rest, space.atoms_in(rest));
  if (digits != rest && !place_rest(each, digits, {}, indices)) return std::nullopt;
  return unless_never_made(*mismatch);
}

}  // namespace strideguard::ir
