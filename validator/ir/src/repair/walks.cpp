#include "repair/walks.hpp"

#include <cstdlib>
#include <numeric>
#include <set>

#include <strideguard/layout.hpp>
#include <strideguard/overlap.hpp>

#include "checks/checks.hpp"
#include "prove/follow.hpp"

// Most of these look at the rest of an offset, which no stride argument scales, since that is where
// a kernel's own assumptions are. For example, x is [12, 40] with strides (1, 12):
//   x[40 * row + col]   steps by 40, as only a contiguous tensor does, so a copy repairs it
//   x[12 * col + row]   steps by 12, as only this tensor does, so a copy would break it
//   x[i]                shows neither, and is copied unless the kernel knows the number 12

namespace strideguard::ir {
namespace {

/// A tensor's accesses, without the shares of the arguments that are strides.
struct Rests {
  std::vector<bool> is_given;  ///< For each axis, whether a stride argument moves along it.
  std::vector<std::pair<const LinearAccess*, Affine>> of_each;
};

Rests rests_of(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  Rests rests{std::vector<bool>(view.rank()), {}};
  const std::vector<bool> moves = context.scalars_that_move(pointer);
  std::vector<bool> is_stride(context.summary.parameters.size());
  for (std::size_t i = 0; i < is_stride.size(); ++i) {
    const Origin origin = context.origin(i);
    if (!moves[i] || !origin.is_stride() || origin.tensors.empty() ||
        context.view(origin.tensors[0])->shape() != view.shape())
      continue;
    is_stride[i] = rests.is_given[detail::require_axis(origin.axis, view)] = true;
  }
  Splitter splitter(context.linearizer(), is_stride);
  for (const LinearAccess& each : context.accesses(pointer)) {
    const std::optional<Shares>& shares = splitter.split(each.access.offset);
    rests.of_each.emplace_back(&each, shares ? shares->rest : each.offset);
  }
  return rests;
}

/// The steps, in elements, of the indices that the kernel scales by itself. The bits of a thread's
/// id that double make one index, and so do terms that a mask compares as a whole.
std::set<std::int64_t> own_steps(LaunchContext& context, std::size_t pointer) {
  const Space& space = context.space();
  const std::int64_t element = context.view(pointer)->element_size();
  std::set<std::int64_t> steps;
  for (const auto& [each, rest] : rests_of(context, pointer).of_each) {
    IndexSteps masked = masked_steps(context, each->condition, rest);
    std::ranges::copy(open_steps(space, each->condition, rest), std::back_inserter(masked));
    for (const Term& term : rest.terms) {
      const Atom& atom = space[term.atom];
      const std::optional<std::int64_t> repeats = step_of(masked, term.atom);
      const std::int64_t before =
          atom.bit > 0 ? 2 * rest.factor_of(term.atom - 1) : each->access.width;
      if (repeats || atom.kind != Atom::Kind::thread_bit || before != term.factor)
        steps.insert(std::abs(term.factor) / repeats.value_or(1) / element);
    }
  }
  return steps;
}

/// The numbers by which the kernel divides the position of an element that it reaches flat.
std::set<std::int64_t> divisors_of_position(LaunchContext& context, std::size_t pointer) {
  const Space& space = context.space();
  const std::int64_t element = context.view(pointer)->element_size();
  std::set<std::int64_t> divisors;
  for (AtomId atom = 0; atom < space.size(); ++atom) {
    if (space[atom].kind != Atom::Kind::quotient) continue;
    for (const LinearAccess& each : context.accesses(pointer)) {
      // A division leaves out the terms that are too small to carry, and those that it divides.
      const std::int64_t unit = each.offset.multiple_of(space[atom].first);
      if (unit > 0 && unit % element == 0) divisors.insert(unit / element * space[atom].number);
    }
  }
  return divisors;
}

/// The view's axes in the order of their strides, the largest first.
std::vector<int> memory_order(const View& view) {
  std::vector<int> axes(view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase_if(axes,
                [&](int axis) { return view.shape()[axis] == 1 || view.strides()[axis] == 0; });
  std::ranges::stable_sort(axes, std::ranges::greater{},
                           [&](int axis) { return std::abs(view.strides()[axis]); });
  return axes;
}

/// Whether each rest can be shared out among the runs of `layout` that have no stride argument.
bool keeps_to_other_axes(LaunchContext& context, const Rests& rests, const View& layout,
                         const std::vector<bool>& is_given) {
  const Space& space = context.space();
  std::vector<Run> runs = runs_of(layout, is_given);
  const Run outermost = runs.front();
  std::erase_if(runs, [&](const Run& run) { return run.axis >= 0 && is_given[run.axis]; });
  for (Run& run : runs) run.contiguous = std::max<std::int64_t>(std::abs(run.stride), 1);
  return std::ranges::all_of(rests.of_each, [&](const auto& entry) {
    const auto& [each, rest] = entry;
    const auto fits = [&, each = each, rest = rest](const IndexSteps& steps) {
      const std::vector<Affine> indices = share_out(space, *each, rest, runs, steps);
      for (std::size_t i = 0; i < runs.size(); ++i) {
        const std::int64_t last = runs[i].size - (i + 1 == runs.size() ? each->access.width : 1);
        if (runs[i].axis != outermost.axis && !stays_within(*each, indices[i], last) &&
            !leaves_room(space, *each, indices[i], last))
          return false;
      }
      return true;
    };
    return fits(masked_steps(context, each->condition, rest)) || fits({});
  });
}

/// Whether the kernel walks a tensor that `is_chosen` at the same positions as this one.
template <class Predicate>
bool shares_walk(LaunchContext& context, std::size_t pointer, const Predicate& is_chosen) {
  const View& view = *context.view(pointer);
  const Space& space = context.space();
  const Affine& first = context.accesses(pointer).front().offset;
  for (std::size_t other = 0; other < context.summary.parameters.size(); ++other) {
    const View* twin = context.view(other);
    if (twin == nullptr || first.is_constant() || !is_chosen(*twin)) continue;
    const Affine mine = space.times(first, twin->element_size());
    const auto is_same = [&](const LinearAccess& each) {
      return space.times(each.offset, view.element_size()) == mine;
    };
    if (std::ranges::any_of(context.accesses(other), is_same)) return true;
  }
  return false;
}

/// Whether the axes lie as PyTorch's channels_last formats have them, which kernels are written
/// for.
bool is_channels_last(const std::vector<int>& order, const View& view) {
  return view.rank() >= 4 && order.back() == 1 && std::is_sorted(order.begin(), order.end() - 1);
}

/// The numbers by which a kernel could find its way in a tensor that it walks flat: its integers,
/// its divisors, the sizes of its other tensors, and the distances between its accesses to this
/// one.
std::set<std::int64_t> numbers_known_to(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  std::set<std::int64_t> numbers;
  for (std::size_t i = 0; i < context.launch.arguments.size(); ++i) {
    const Argument& each = context.launch.arguments[i];
    const Origin origin = context.origin(i);
    const bool stays =
        origin.is_stride() && contiguous_value(origin, context.launch.arguments, i) == each.integer;
    if (each.kind == Argument::Kind::integer && !stays) numbers.insert(each.integer);
    if (each.view != nullptr && !each.view->empty()) {
      numbers.insert({each.view->count(), view.count() % each.view->count() == 0
                                              ? view.count() / each.view->count()
                                              : 0});
    }
  }
  for (AtomId atom = 0; atom < context.space().size(); ++atom) {
    if (context.space()[atom].kind == Atom::Kind::quotient)
      numbers.insert(context.space()[atom].number);
  }
  for (const LinearAccess& each : context.accesses(pointer)) {
    const Affine& first = context.accesses(pointer).front().offset;
    numbers.insert(std::abs(each.offset.constant - first.constant) / view.element_size());
  }
  return numbers;
}

/// The smallest step of a loaded value in an offset, in bytes, or 0 if there is none.
std::int64_t finest_open_step(const Space& space, const Affine& offset) {
  std::int64_t finest = 0;
  for (const Term& term : offset.terms) {
    if (space[term.atom].kind == Atom::Kind::open) finest = std::gcd(finest, term.factor);
  }
  return finest;
}

}  // namespace

bool walks_all_of(LaunchContext& repaired, std::size_t pointer) {
  const Space& space = repaired.space();
  const View& view = *repaired.view(pointer);
  const Dims strides = contiguous_strides(view.shape());
  bool has_first = false;
  bool has_last = false;
  for (const LinearAccess& each : repaired.accesses(pointer)) {
    // Under a loaded index, only the terms within one of its steps can be followed.
    std::int64_t span = view.bytes();
    Affine known = each.offset;
    if (each.offset.is_open) {
      span = finest_open_step(space, each.offset);
      const auto is_span = [&](std::int64_t stride) {
        return stride * view.element_size() == span;
      };
      if (std::ranges::none_of(strides, is_span)) return false;
      for (const Term& term : each.offset.terms) {
        if (term.factor % span == 0) known = space.without(known, term.atom);
      }
      known = known.plus(-Wide{floor_divide(known.constant, span)} * span);
    }
    const std::int64_t last = span - each.access.width;
    const Inequalities& inequalities = each.condition.inequalities();
    has_first = has_first || (inequalities.lowest(known, 1) <= 0 &&
                              find_highest(repaired, each.access, space.times(known, -1), 0) == 0);
    has_last = has_last || (inequalities.highest(known, last - 1) >= last &&
                            find_highest(repaired, each.access, known, last) >= last);
  }
  return has_first && has_last;
}

bool bypasses_a_stride(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  const Rests rests = rests_of(context, pointer);
  return std::ranges::count(rests.is_given, true) > 0 &&
         !keeps_to_other_axes(context, rests, view, rests.is_given);
}

bool adds_loaded_value(LaunchContext& repaired, std::size_t pointer) {
  const std::int64_t element = repaired.view(pointer)->element_size();
  return std::ranges::any_of(rests_of(repaired, pointer).of_each, [&](const auto& entry) {
    return entry.second.is_open && finest_open_step(repaired.space(), entry.second) <= element;
  });
}

bool adds_loaded_offset(LaunchContext& repaired, std::size_t pointer) {
  const View& view = *repaired.view(pointer);
  const std::int64_t element = view.element_size();
  const std::vector<Run> runs = runs_of(view, std::vector<bool>(view.rank(), true));
  if (runs.size() < 3) return false;
  const std::int64_t row = runs[runs.size() - 3].contiguous;
  return std::ranges::any_of(repaired.accesses(pointer), [&](const LinearAccess& each) {
    if (!each.offset.is_open || finest_open_step(repaired.space(), each.offset) > element)
      return false;
    return std::ranges::none_of(each.offset.terms,
                                [&](const Term& term) { return term.factor % row == 0; });
  });
}

std::optional<std::int64_t> built_in_stride(LaunchContext& given, std::size_t pointer) {
  const View& view = *given.view(pointer);
  const Dims contiguous = contiguous_strides(view.shape());
  const std::set<std::int64_t> steps = own_steps(given, pointer);
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = std::abs(view.strides()[axis]);
    if (view.shape()[axis] > 1 && stride > 1 && stride != contiguous[axis] &&
        steps.contains(stride))
      return stride;
  }
  return std::nullopt;
}

bool may_be_written_for_overlap(LaunchContext& given, LaunchContext& repaired,
                                std::size_t pointer) {
  const View& view = *given.view(pointer);
  const auto stays_in_memory = [&](const LinearAccess& each) {
    const std::int64_t last = view.byte_range().end - each.access.width;
    return !each.offset.is_open && find_highest(given, each.access, each.offset, last + 1) <= last;
  };
  const bool has_no_stride = std::ranges::count(rests_of(given, pointer).is_given, true) == 0;
  return self_overlap(view) != Overlap::no && has_no_stride && !given.accesses(pointer).empty() &&
         std::ranges::all_of(given.accesses(pointer), stays_in_memory) &&
         !walks_all_of(repaired, pointer);
}

bool may_be_written_for_order(LaunchContext& given, LaunchContext& repaired, std::size_t pointer) {
  const View& view = *given.view(pointer);
  const std::vector<int> order = memory_order(view);
  if (std::ranges::is_sorted(order) || given.accesses(pointer).empty()) return false;

  // The kernel steps or divides by a stride that a contiguous tensor has, and that this order has
  // not.
  Dims shape;
  Dims strides;
  for (const int axis : order) {
    shape.push_back(view.shape()[axis]);
    strides.push_back(view.strides()[axis]);
  }
  std::set<std::int64_t> steps = own_steps(given, pointer);
  steps.merge(divisors_of_position(given, pointer));
  const auto shows_contiguous = [&](std::int64_t stride) {
    return stride > 1 && stride < view.count() && steps.contains(stride) &&
           std::ranges::count(strides, stride) == 0 &&
           std::ranges::count(contiguous_strides(shape), stride) == 0;
  };
  if (std::ranges::any_of(contiguous_strides(view.shape()), shows_contiguous)) return false;

  // In this order, it would walk an axis both with its stride argument and without.
  const Rests rests = rests_of(given, pointer);
  std::vector<bool> is_given;
  is_given.reserve(order.size());
  for (const int axis : order) is_given.push_back(rests.is_given[axis]);
  if (std::ranges::count(is_given, true) > 0 &&
      !keeps_to_other_axes(given, rests, view.as_strided(shape, strides), is_given))
    return false;

  // A flat copy into a tensor whose shape is this one's in memory order is a free transpose.
  const auto has_shape_in_memory = [&](const View& twin) {
    Dims sizes;
    std::ranges::copy_if(twin.shape(), std::back_inserter(sizes),
                         [](auto size) { return size > 1; });
    return twin.shape() != view.shape() && sizes == shape;
  };
  if (shares_walk(given, pointer, has_shape_in_memory)) return true;

  // A kernel that walks two orders alike cannot be written for both.
  const auto has_other_order = [&](const View& twin) {
    return twin.shape() == view.shape() && memory_order(twin) != order;
  };
  if (shares_walk(given, pointer, has_other_order) || is_elementwise(repaired)) return false;

  // A kernel that is written for an order has to know where the axes of that order end.
  std::set<std::int64_t> numbers = numbers_known_to(given, pointer);
  numbers.merge(steps);
  const auto is_known = [&](std::int64_t stride) { return stride > 1 && numbers.contains(stride); };
  return is_channels_last(order, view) || std::ranges::any_of(strides, is_known) ||
         std::ranges::any_of(contiguous_strides(shape), is_known);
}

}  // namespace strideguard::ir
