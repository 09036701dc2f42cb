#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "limits.hpp"
#include "prove/launch_context.hpp"

// Looks for evidence that an access disagrees with the strides, though no thread is known to be
// outside the view. A flat walk over a transposed tensor touches only its elements, but in the
// wrong order.
//
// The method is delinearisation, followed by a range check on each index. The evidence is two
// threads whose indices on one axis are further apart than the axis is long.
//
// For example, float32 [250, 8] with strides (1, 250) has runs of 1000 bytes along axis 0. The flat
// index of `x[i]` moves by 4 bytes, so it is an index on axis 0. Threads with i = 0 and i = 1024
// are 4096 bytes apart on that axis, so x is `suspect`.

namespace strideguard::ir {
namespace {

using detail::concat;

/// Whether two threads are found whose values of an affine expression are at least `distance`
/// apart. With a distance of 0, it asks only whether some thread may make the access.
bool spreads(LaunchContext& context, const LinearAccess& access, const Affine& affine,
             std::int64_t distance) {
  if (distance > 0 && affine.high() - affine.low() < distance) return false;
  Search search = context.search(access.access, Search::Doubt::passes);
  const auto toward = [&](int sign) -> Search::Score {
    return [&, sign]() -> std::optional<Wide> {
      const std::optional<std::int64_t> value = context.evaluator().value(context.space(), affine);
      return value ? std::optional(Wide{sign} * *value) : std::nullopt;
    };
  };
  const auto low = search.climb(toward(-1), -Wide{affine.low()});
  if (!low) return false;
  const Wide far = distance - low->score;
  return search.climb(toward(1), far)->score >= far;
}

/// The atoms that may be anything, or whose range a loaded value decides, with their index's step.
IndexSteps open_steps(const Space& space, const LinearAccess& access) {
  IndexSteps steps;
  for (const Term& term : access.offset.terms) {
    std::int64_t step = space[term.atom].kind == Atom::Kind::open ? 1 : 0;
    for (const Affine& limit : access.condition.open_limits()) {
      const std::int64_t factor = std::abs(limit.factor_of(term.atom));
      if (factor != 0) step = std::max(step, term.factor % factor == 0 ? factor : 1);
    }
    if (step != 0) steps.push_back({term.atom, step});
  }
  return steps;
}

std::string axis_text(const View& view, const Axes::Axis& axis) {
  if (axis.source < 0)
    return "it takes neighbouring elements to be adjacent in memory, and no axis has stride 1";
  const std::int64_t size = axis.stride == 1 ? axis.size / view.element_size() : axis.size;
  return concat("an index that moves by the stride of axis ", axis.source,
                " goes past that axis's ", size, " entries");
}

/// Whether an index is found to take values that are `room` or more apart.
bool outgrows(LaunchContext& context, const LinearAccess& access, const Affine& index,
              std::int64_t room, const IndexSteps& open) {
  std::vector<Term> known;
  std::int64_t finest = 0;
  for (const Term& term : index.terms) {
    const std::optional<std::int64_t> repeats = step_of(open, term.atom);
    const std::int64_t step = repeats ? std::abs(term.factor) / *repeats : 0;
    if (step == 0) known.push_back(term);
    if (step != 0 && (finest == 0 || step < finest)) finest = step;
  }
  // An index that cannot be known is taken to have two values in a row.
  return finest >= room ? spreads(context, access, {}, 0)
                        : spreads(context, access, context.space().from_terms(known, 0), room);
}

}  // namespace

IndexSteps masked_steps(LaunchContext& context, const LinearAccess& access) {
  IndexSteps steps;
  const auto add_if_walked = [&](const Affine& compared) {
    if (compared.is_constant()) return;
    const Affine index = context.space().shrunk(compared, compared.step());
    if (access.offset.multiple_of(index) == 0) return;
    for (const Term& term : index.terms) steps.push_back({term.atom, std::abs(term.factor)});
  };
  for (const Id id : access.condition.comparisons()) {
    const Node& node = context.summary.expressions[id];
    if (operand_count(node.op) != 2) continue;
    for (const Id side : std::span(node.operands).first(2))
      add_if_walked(context.linearizer().value(side));
  }
  std::ranges::for_each(access.condition.inequalities().affines(),
                        add_if_walked);  // These include the loops' tests.
  return steps;
}

std::optional<Ruling> find_overrun(LaunchContext& context, const LinearAccess& access,
                                   const Axes& axes, const IndexSteps& masked) {
  const Space& space = context.space();
  const auto is_select = [&](const Term& term) {
    return space[term.atom].kind == Atom::Kind::select;
  };
  if (!axes.is_nested() || std::ranges::any_of(access.offset.terms, is_select)) return std::nullopt;
  if (context.summary.expressions.is_obscure(access.access.offset)) return std::nullopt;
  const IndexSteps open = open_steps(space, access);
  IndexSteps steps = open;
  steps.insert(steps.end(), masked.begin(), masked.end());

  const auto overrun_axis = [&](const Affine& offset) -> const Axes::Axis* {
    const std::vector<Affine> indices = axes.delinearize(space, offset, steps);
    for (std::size_t i = indices.size(); i-- > 0;) {
      const Axes::Axis& axis = axes.all()[i];
      const std::int64_t room = axis.size - (i + 1 == indices.size() ? access.access.width - 1 : 0);
      if (outgrows(context, access, indices[i], room, open)) return &axis;
    }
    return nullptr;
  };
  const Axes::Axis* axis = overrun_axis(access.offset);
  if (axis == nullptr) return std::nullopt;
  const Affine digits = space.in_digits(access.offset, space.atoms_in(access.offset));
  if (digits != access.offset && overrun_axis(digits) == nullptr) return std::nullopt;
  return ruling_on(access.access, Verdict::suspect, Rule::layout,
                   concat("the kernel ", verb_for(access.access), " it against its strides: ",
                          axis_text(*context.view(access.access.pointer), *axis)));
}

std::optional<Ruling> find_short_pitch(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  if (view.rank() < 2) return std::nullopt;
  int searches = limits::searches;
  for (const Wide bytes : pitches_of(context, pointer)) {
    if (bytes <= 0 || bytes >= view.bytes()) continue;
    const auto pitch = static_cast<std::int64_t>(bytes);
    for (const LinearAccess& each : context.accesses(pointer)) {
      const IndexSteps open = open_steps(context.space(), each);
      const IndexSteps masked = masked_steps(context, each);
      std::vector<Term> within;
      std::ranges::copy_if(each.offset.terms, std::back_inserter(within), [&](const Term& term) {
        return std::abs(term.factor) / step_of(masked, term.atom).value_or(1) < pitch &&
               !step_of(open, term.atom);
      });
      const Affine row = context.space().from_terms(within, 0);
      const std::int64_t room = pitch - each.access.width;
      if (each.condition.inequalities().highest(row, row.low() + room) <= row.low() + room)
        continue;
      if (--searches < 0) return std::nullopt;
      if (!spreads(context, each, row, room + 1)) continue;
      const Axes axes(view, true);
      if (!find_overrun(context, each, axes, {}) || !find_overrun(context, each, axes, masked))
        continue;
      return ruling_on(
          each.access, Verdict::suspect, Rule::layout,
          concat("the kernel ", verb_for(each.access), " rows that are longer than the pitch of ",
                 pitch / view.element_size(), " elements that it was given"));
    }
  }
  return std::nullopt;
}

}  // namespace strideguard::ir
