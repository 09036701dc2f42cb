#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "checks/checks.hpp"
#include "limits.hpp"

// Looks for rows of a contiguous tensor that are longer than the distance between them. Such a walk
// may stay inside the tensor, or its bounds may be open, so there need be no witness.
//
// The distance is a pitch that may be a stride, or the step of a loaded index. The terms of the
// offset that move by less than that make up a row, and a search finds how long it is.
//
// For example, x is [10, 60], and a kernel reads `x[60 * row + lane]` for a loaded row and 64 lanes
// with no mask. Each row runs 4 elements into the next, and the last one out of the tensor.

namespace strideguard::ir {
namespace {

using detail::concat;

class RowSearch {
 public:
  RowSearch(LaunchContext& context, std::size_t pointer)
      : context_(context),
        view_(*context.view(pointer)),
        bytes_(context.space()
                   .times(context.linearizer().shortfall(pointer), -1)
                   .plus(view_.bytes())) {}

  /// The bytes in a row of this access, if they are found to be more than `pitch`. That is a
  /// constant, except in a size range.
  std::optional<std::int64_t> longer_row(const LinearAccess& each, const Affine& pitch) {
    const Space& space = context_.space();
    // A condition that cannot be followed may be the mask that ends the row.
    if (pitch.high() <= 0 || space.sum(pitch, bytes_, -1).low() >= 0 ||
        context_.summary.expressions.is_obscure(each.access.condition))
      return std::nullopt;
    // A flat index that is divided into a row and a column is no row itself.
    const Affine offset = space.in_digits(each.offset, space.atoms_in(each.offset));
    IndexSteps masked = masked_steps(context_, each.condition, offset);
    add_block_strides(offset, masked);
    const Affine known = without(space, offset, open_steps(space, each.condition, offset));
    std::vector<Term> within;
    std::ranges::copy_if(known.terms, std::back_inserter(within), [&](const Term& term) {
      const Atom& atom = space[term.atom];
      const Affine unit = atom.kind == Atom::Kind::product ? atom.second : Affine::of(1);
      const std::int64_t step = std::abs(term.factor) / step_of(masked, term.atom).value_or(1);
      return space.sum(pitch, unit, -step).high() > 0;
    });
    const Affine row = space.from_terms(within, 0);
    if (is_proved_short(each, row, pitch) || is_cut_at(each, pitch) || --searches_ < 0)
      return std::nullopt;
    const auto high = find_highest(context_, each.access, row);
    const auto low = find_highest(context_, each.access, space.times(row, -1));
    if (!high || !low || *high + *low + each.access.width <= pitch.constant) return std::nullopt;
    return *high + *low + each.access.width;
  }

  /// Whether the step is that of an axis which has others within it.
  bool is_outer_stride(std::int64_t bytes) const {
    const std::int64_t element = view_.element_size();
    return bytes > element && bytes % element == 0 &&
           std::ranges::count(contiguous_strides(view_.shape()), bytes / element) > 0;
  }

  bool has_run_out() const { return searches_ < 0; }

 private:
  bool is_proved_short(const LinearAccess& each, const Affine& row, const Affine& pitch) const {
    const auto ends_in_time = [&](const Inequalities& known, const Affine& at, std::int64_t start) {
      const std::int64_t last = start - each.access.width;
      return known.highest(context_.space().sum(at, pitch, -1), last) <= last;
    };
    // The ranges of the atoms alone may put the start of a row too low.
    return ends_in_time(each.condition.inequalities(), row, row.low()) ||
           each.condition.proves(row, [&](const Inequalities& known, const Affine& at) {
             return known.implies(at) && ends_in_time(known, at, 0);
           });
  }

  /// Whether the access walks a flat index that the kernel divides into rows of just this length.
  /// With a power of two, `i / n * n + i % n` is `i` again, and the offset shows no rows.
  bool is_cut_at(const LinearAccess& each, const Affine& pitch) const {
    const Expressions& expressions = context_.summary.expressions;
    return std::ranges::any_of(expressions.cone({each.access.offset}), [&](Id id) {
      const Node& node = expressions[id];
      if (node.op != Op::divide && node.op != Op::signed_divide) return false;
      const Affine index = context_.linearizer().value(node.operands[0]);
      const Affine length = context_.linearizer().value(node.operands[1]);
      return !index.is_constant() && length.is_constant() && pitch.is_constant() &&
             Wide{each.offset.multiple_of(index)} * length.constant == pitch.constant;
    });
  }

  /// Adds the loops that go on along the threads' own index, a block at a time. Once such a loop is
  /// unrolled, it counts its trips beforehand, and no condition compares that index.
  void add_block_strides(const Affine& offset, IndexSteps& steps) const {
    const Space& space = context_.space();
    const Expressions& expressions = context_.summary.expressions;
    const std::int64_t threads = context_.launch.block[0];
    for (const Term& term : offset.terms) {
      const Atom& atom = space[term.atom];
      const std::int64_t loop = atom.number - static_cast<std::int64_t>(first_counter);
      if (atom.kind != Atom::Kind::variable || loop < 0) continue;
      for (const LoopTest& test : context_.summary.loops[loop].tests) {
        for (const Id id : expressions.cone({test.first, test.limit})) {
          if (expressions[id].op != Op::thread || expressions[id].value != 0) continue;
          const Affine index =
              space.sum(context_.linearizer().value(id), space.affine_of(term.atom), threads);
          if (offset.multiple_of(index) != 0) steps.push_back({term.atom, threads});
        }
      }
    }
  }

  LaunchContext& context_;
  const View& view_;
  Affine bytes_;
  int searches_ = limits::searches;
};

/// The pitches that the kernel is given for a pointer, in bytes. An integer that is known to be no
/// stride is left out, since it may be the step of a sliding window. An odd stride of an axis of
/// size 1 is for unit_axis.cpp.
std::vector<Affine> given_pitches(LaunchContext& context, std::size_t pointer) {
  std::vector<Affine> values;
  for (const Pitch& pitch : context.summary.pitches) {
    const Argument& given = context.launch.arguments[pitch.scalar];
    const Origin origin = context.origin(pitch.scalar);
    if (pitch.pointer == pointer && given.kind == Argument::Kind::integer &&
        context.summary.parameters[pitch.scalar].only_addresses &&
        origin.kind != Origin::Kind::no_stride &&
        !is_odd_unit_stride(origin, context.launch.arguments)) {
      values.push_back(
          context.space().times(context.linearizer().integer(pitch.scalar), pitch.unit));
    }
  }
  return values;
}

}  // namespace

std::optional<Ruling> find_long_rows(LaunchContext& context, std::size_t pointer) {
  const View& view = *context.view(pointer);
  if (view.rank() < 2 || !view.is_contiguous()) return std::nullopt;
  const std::vector<Affine> given = given_pitches(context, pointer);
  RowSearch search(context, pointer);
  for (const LinearAccess& each : context.accesses(pointer)) {
    const auto suspect = [&](const auto&... words) {
      return ruling_on(each.access, Verdict::suspect, Rule::layout,
                       concat("the kernel ", verb_for(each.access), " rows that are ", words...));
    };
    for (const Affine& distance : each.offset.is_open ? std::span<const Affine>() : given) {
      // If neither number is one of the tensor's own, the rows may be overlapping windows.
      const std::optional<std::int64_t> length = search.longer_row(each, distance);
      const std::int64_t pitch = distance.constant;
      if (length &&
          (search.is_outer_stride(pitch) ? *length % pitch != 0 : search.is_outer_stride(*length)))
        return suspect("longer than the pitch of ", pitch / view.element_size(),
                       " elements that it was given");
    }
    for (const Term& term : each.offset.terms) {
      const std::int64_t step = std::abs(term.factor);
      if (context.space()[term.atom].kind != Atom::Kind::open || !search.is_outer_stride(step))
        continue;
      // A kernel may well take several whole rows from the one that a loaded index picks.
      if (const auto length = search.longer_row(each, Affine::of(step));
          length && *length % step != 0)
        return suspect(*length / view.element_size(), " elements long, from a loaded index that ",
                       "moves by ", step / view.element_size());
    }
    if (search.has_run_out()) {
      return ruling_on(each.access, Verdict::undecided, Rule::layout,
                       "its rows are not proved to be as short as the distance between them");
    }
  }
  return std::nullopt;
}

}  // namespace strideguard::ir
