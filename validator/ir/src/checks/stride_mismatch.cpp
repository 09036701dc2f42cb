#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "prove/launch_context.hpp"

// Looks for evidence that a kernel assumes other strides than a tensor has, even where each access
// fits the view's axes. Accesses can fit by chance, so these checks weigh all the accesses to one
// pointer together, with the scalars that the kernel was given.
//
// They are heuristics on access patterns, with no counterpart among the standard analyses, and they
// give `suspect` at worst. They look for a walk that suits a contiguous tensor, a stride that
// belongs to another tensor, and a stride of 0 for an axis that is not broadcast.
//
// For example, a kernel reads `x[8 * r + c]` of a transposed [8, 8] tensor, with strides (1, 8).
// Both indices stay within an axis. But the kernel was given no stride, and its steps of 8 and 1
// suit a contiguous tensor just as well, so x is `suspect`.

namespace strideguard::ir {
namespace {

using detail::concat;

/// Whether a scalar that multiplies an index holds this axis's stride. A scalar that may also be a
/// size counts only if no contiguous tensor of this shape has that stride.
bool is_given(const LaunchContext& context, std::size_t pointer, int axis) {
  const View& view = *context.view(pointer);
  const std::int64_t stride = view.strides()[axis];
  const bool is_telling = std::ranges::count(contiguous_strides(view.shape()), stride) == 0;
  return std::ranges::count(pitches_of(context, pointer, is_telling),
                            Wide{stride} * view.element_size()) > 0;
}

/// The byte steps by which accesses move. Bits of a thread's id that double make one step.
std::vector<std::int64_t> walked_steps(LaunchContext& context, std::size_t pointer) {
  const Space& space = context.space();
  const std::int64_t element = context.view(pointer)->element_size();
  std::vector<std::int64_t> steps;
  const Affine* before = nullptr;
  for (const LinearAccess& each : context.accesses(pointer)) {
    if (each.access.width > element) steps.push_back(element);
    for (const Term& term : each.offset.terms) {
      const Atom& atom = space[term.atom];
      const bool is_bit = atom.kind == Atom::Kind::thread_bit;
      const bool goes_on =
          is_bit &&
          (atom.bit > 0 ? 2 * each.offset.factor_of(term.atom - 1) == term.factor
                        : each.access.width > element && term.factor == each.access.width);
      if (!goes_on) steps.push_back(std::abs(term.factor));
    }
    // An unrolled loop has its step between one access and the next.
    if (before != nullptr && std::ranges::equal(before->terms, each.offset.terms) &&
        before->constant != each.offset.constant) {
      steps.push_back(std::abs(each.offset.constant - before->constant));
    }
    before = &each.offset;
  }
  return steps;
}

/// Whether a contiguous tensor of the same shape is walked at the very same offsets.
bool shares_walk(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  const Space& space = context.space();
  const Affine& first = context.accesses(pointer).front().offset;
  for (std::size_t other = 0; other < context.summary.parameters.size() && !first.is_constant();
       ++other) {
    const View* twin = context.view(other);
    if (twin == nullptr || !twin->is_contiguous() || twin->shape() != view.shape()) continue;
    const Affine mine = space.times(first, twin->element_size());
    const auto is_same = [&](const LinearAccess& each) {
      return space.times(each.offset, view.element_size()) == mine;
    };
    if (std::ranges::any_of(context.accesses(other), is_same)) return true;
  }
  return false;
}

/// Whether the kernel is given the stride of an axis that is faster than a later one.
bool is_given_the_order(const LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  for (int axis = 0; axis < view.rank(); ++axis) {
    for (int later = axis + 1; later < view.rank() && view.shape()[axis] > 1; ++later) {
      if (view.shape()[later] > 1 && view.strides()[later] > view.strides()[axis] &&
          is_given(context, pointer, axis))
        return true;
    }
  }
  return false;
}

/// Whether the outermost index of every access is open, and is not on the outermost axis. It then
/// probably runs on across axes, as the slot of a paged cache runs from one page into the next.
bool loaded_index_spans_axes(LaunchContext& context, std::size_t pointer) {
  const Axes axes(*context.view(pointer));
  return std::ranges::all_of(context.accesses(pointer), [&](const LinearAccess& each) {
    const std::vector<Affine> indices = axes.delinearize(context.space(), each.offset);
    const auto outermost = std::ranges::find_if_not(indices, &Affine::is_constant);
    return outermost != indices.begin() && outermost != indices.end() && outermost->is_open;
  });
}

}  // namespace

bool is_permuted(const View& view) {
  const Axes axes(view, true);
  const auto is_inverted = [](const Axes::Axis& outer, const Axes::Axis& inner) {
    return inner.source >= 0 && inner.source < outer.source;
  };
  return std::ranges::adjacent_find(axes.all(), is_inverted) != axes.all().end();
}

bool knows_strides(const LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  bool has_pitch = false;
  bool needs_constant = false;
  bool lacks_unit = false;
  std::int64_t dense = 1;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (view.shape()[axis] == 1) continue;
    const std::int64_t stride = view.strides()[axis];
    const bool is_pitch = is_given(context, pointer, axis);
    has_pitch |= is_pitch;
    if (stride != dense && !is_pitch) {
      const bool is_constant = std::ranges::count(context.launch.constants, stride) > 0;
      if (!is_constant && stride != 1) return false;
      (is_constant ? needs_constant : lacks_unit) = true;
    }
    dense = stride * view.shape()[axis];
  }
  // A kernel may take a stride of 1 for granted, but then a constant may as well be a size.
  return !lacks_unit || (has_pitch && !needs_constant);
}

std::optional<Ruling> find_contiguous_reading(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  const std::span<const LinearAccess> accesses = context.accesses(pointer);
  const auto is_obscure = [&](const LinearAccess& each) {
    return context.summary.expressions.is_obscure(each.access.offset);
  };
  if (std::ranges::any_of(accesses, is_obscure)) return std::nullopt;
  const std::vector<std::int64_t> steps = walked_steps(context, pointer);
  const auto axes_walked = [&](const Dims& strides) {
    int count = 0;
    for (int axis = 0; axis < view.rank(); ++axis) {
      count += view.shape()[axis] > 1 &&
               std::ranges::count(steps, std::abs(strides[axis]) * view.element_size()) > 0;
    }
    return count;
  };
  const int as_contiguous = axes_walked(contiguous_strides(view.shape()));
  const int as_it_is = axes_walked(view.strides());
  const bool is_tie =
      as_contiguous == as_it_is && !steps.empty() && !is_given_the_order(context, pointer);
  if (as_contiguous <= as_it_is &&
      !(is_permuted(view) && (is_tie || shares_walk(context, pointer))) &&
      !loaded_index_spans_axes(context, pointer)) {
    return std::nullopt;
  }
  const Access& access = accesses.front().access;
  Ruling ruling = ruling_on(access, Verdict::suspect, Rule::layout,
                            concat("the kernel is not given all its strides, and ",
                                   verb_for(access), " it as it would a contiguous tensor"));
  ruling.is_ambiguous = true;
  return ruling;
}

std::optional<Ruling> find_borrowed_stride(LaunchContext& context, std::size_t pointer) {
  const auto is_stride_of = [&](const Pitch& pitch) {
    return !axes_matching(context.summary, context.launch, pitch).empty();
  };
  for (const Pitch& own : context.summary.pitches) {
    const bool is_given = context.launch.arguments[own.scalar].kind == Argument::Kind::integer;
    if (own.pointer != pointer || !is_given ||
        !context.summary.parameters[own.scalar].only_addresses || is_stride_of(own))
      continue;
    for (const Pitch& other : context.summary.pitches) {
      const View* twin = context.view(other.pointer);
      if (other.scalar != own.scalar || twin == nullptr ||
          twin->shape() != context.view(pointer)->shape() || !is_stride_of(other))
        continue;
      if (own.unit * twin->element_size() != other.unit * context.view(pointer)->element_size())
        continue;
      return ruling_on(
          context.accesses(pointer).front().access, Verdict::suspect, Rule::layout,
          concat("the kernel walks it by the stride ", context.launch.arguments[own.scalar].integer,
                 " of another tensor of its shape, which is none of its own"));
    }
  }
  return std::nullopt;
}

std::optional<Ruling> find_lost_axis(LaunchContext& context, std::size_t pointer) {
  const std::vector<Wide> pitches = pitches_of(context, pointer);
  if (std::ranges::count(pitches, 0) == 0) return std::nullopt;
  const View& view = *context.view(pointer);
  const Axes axes(view, true);
  for (std::size_t i = 0; i + 1 < axes.all().size(); ++i) {
    const Axes::Axis& axis = axes.all()[i];
    const auto stays_at_first = [&](const LinearAccess& each) {
      const IndexSteps steps = masked_steps(context, each);
      return !each.offset.is_open &&
             (each.offset.constant - view.byte_range().begin) / axis.stride % axis.size == 0 &&
             axes.delinearize(context.space(), each.offset, steps)[i].is_constant() &&
             axes.hold(context.space(), each.condition.inequalities(), each.offset,
                       each.access.width, steps);
    };
    if (is_given(context, pointer, axis.source) ||
        !std::ranges::all_of(context.accesses(pointer), stays_at_first))
      continue;
    return ruling_on(context.accesses(pointer).front().access, Verdict::suspect, Rule::layout,
                     concat("the kernel is given a stride of 0 and not that of axis ", axis.source,
                            ", along which it never moves"));
  }
  return std::nullopt;
}

}  // namespace strideguard::ir
