#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

#include "checks/checks.hpp"
#include "limits.hpp"
#include "sizes/largest_launch.hpp"

// The order in which the judge works on each pointer:
//   1. Try to prove the bounds of each access (prove/).
//   2. For an access with no proof, search for a faulty thread (checks/out_of_view.cpp). If
//      the tensors may be read, replay it with the indices that it loads (checks/indices.cpp).
//   3. Weigh all the pointer's accesses together, for long rows, narrow indices and races.
//   4. Try to prove its layout (checks/layout.cpp).
// The worst verdict counts: a pointer with 3 proved accesses and 1 undecided one is `undecided`.
//
// A size range takes the same steps, but only their proofs. The first search ends it with no
// result.

namespace strideguard::ir {
namespace {

using detail::concat;

void keep_worse(Ruling& ruling, std::optional<Ruling> other) {
  if (!other) return;
  if (other->verdict > ruling.verdict) {
    ruling = std::move(*other);
  } else if (ruling.rule == Rule::layout && ruling.advice.empty() && other->is_error()) {
    ruling.advice = std::move(other->advice);
  }
}

/// Judges all but the layout of one pointer.
class BoundsJudge {
 public:
  BoundsJudge(LaunchContext& context, Replay& replay, std::size_t pointer)
      : context_(context), replay_(replay), pointer_(pointer), view_(context.view(pointer)) {
    if (view_ == nullptr || view_->empty()) return;
    // The order of a dense view's axes does not matter to its bounds.
    const bool is_flat = detail::is_dense(*view_) && view_->byte_range().begin == 0;
    axes_.emplace(is_flat && !view_->is_contiguous() ? view_->as_strided({view_->count()}, {1})
                                                     : *view_);
    axes_->shorten(context.linearizer().shortfall(pointer));
  }

  Ruling rule() {
    Ruling ruling{.argument = pointer_};
    const std::span<const LinearAccess> accesses = context_.accesses(pointer_);
    for (const LinearAccess& access : accesses) {
      if (!is_proved(access)) {
        keep_worse(ruling, look_closer(access));
      } else if (may_have_wrapped(access) && fault_searches_++ < limits::searches) {
        keep_worse(ruling, find_fault(context_, access.access));
      }
      if (ruling.verdict == Verdict::wrong) return ruling;
    }
    if (!axes_ || accesses.empty()) return ruling;
    for (const auto find : {find_long_rows, find_narrow_index, find_race}) {
      if (!ruling.is_error()) keep_worse(ruling, find(context_, pointer_));
    }
    return ruling;
  }

 private:
  /// Whether the access is proved to be aligned, not to wrap, and to stay within the view's axes.
  bool is_proved(const LinearAccess& access) {
    // The offsets in an unrolled loop may be too large to follow when no thread enters it.
    if (access.offset.is_open && !context_.summary.expressions.is_open(access.access.offset))
      return access.is_never_made();
    const Space& space = context_.space();
    const IndexSteps steps = axes_ && axes_->all().size() > 1
                                 ? masked_steps(context_, access.condition, access.offset)
                                 : IndexSteps{};
    const auto is_inside = [&](const Inequalities& inequalities, const Affine& offset) {
      const std::int64_t misalignment = access.access.align - 1;
      const auto is_unsound = [&](const Term& term) {
        return (term.factor & misalignment) != 0 || space[term.atom].kind == Atom::Kind::laps;
      };
      if (!axes_ || ((view_->address() + offset.constant) & misalignment) != 0 ||
          std::ranges::any_of(offset.terms, is_unsound))
        return false;
      const auto hold = [&](const IndexSteps& reading) {
        const auto is_whole = [&](const Term& step) {
          return offset.factor_of(step.atom) % step.factor == 0;
        };
        return std::ranges::all_of(reading, is_whole) &&
               axes_->hold(space, inequalities, offset, access.access.width, reading);
      };
      return hold(steps) || (!steps.empty() && hold({}));
    };
    return access.condition.proves(access.offset, std::cref(is_inside));
  }

  /// The proof takes a number that is the same in every thread as the machine has it, even if that
  /// has wrapped, as `int pitch = stride` may. It then shows in the offset of the last thread. Only
  /// a launch with a number past 32 bits is looked at.
  bool may_have_wrapped(const LinearAccess& access) {
    const auto is_large = [](const Argument& each) {
      return each.view != nullptr ? each.view->byte_range().size() > INT32_MAX
                                  : each.kind == Argument::Kind::integer &&
                                        each.integer != wrapped(each.integer, 32);
    };
    if (std::ranges::none_of(context_.launch.arguments, is_large)) return false;
    Point last(first_counter + context_.summary.loops.size(), 1);
    for (std::size_t axis = 0; axis < first_thread; ++axis) {
      last[first_block + axis] = context_.launch.grid[axis] - 1;
      last[first_thread + axis] = context_.launch.block[axis] - 1;
    }
    Evaluator& evaluator = context_.evaluator();
    evaluator.move_to(last);
    return evaluator.intended(access.access.offset) != evaluator.value(access.access.offset);
  }

  /// Whether it is at a loaded index, and neither its offset nor its tensor's strides depend on a
  /// size. Each launch would then leave its bounds open, and find the same rows in it.
  bool is_open_at_any_size(const LinearAccess& access) {
    Linearizer& linearizer = context_.linearizer();
    return access.offset.is_open && context_.summary.expressions.is_open(access.access.offset) &&
           !context_.launch.read && axes_ && !linearizer.has_varying_strides(pointer_) &&
           !linearizer.depends_on_sizes(access.access.offset);
  }

  /// The ruling on an access with no proof.
  Ruling look_closer(const LinearAccess& access) {
    if (!is_open_at_any_size(access)) context_.require_one_launch();
    if (!context_.summary.expressions.is_open(access.access.offset) &&
        fault_searches_++ < limits::searches) {
      if (std::optional<Ruling> fault = find_fault(context_, access.access)) return *fault;
    }
    if (std::optional<Ruling> settled = replay_.rule_on(access.access)) return *settled;
    return ruling_on(access.access, Verdict::undecided, Rule::out_of_bounds,
                     concat("its bounds are open, since ", why_not(access)));
  }

  std::string_view why_not(const LinearAccess& access) const {
    if (access.offset.is_open) {
      return context_.summary.parameters[pointer_].is_gathered
                 ? "an offset depends on an integer that the kernel loads"
                 : "an offset depends on a value that cannot be followed";
    }
    if (access.condition.may_run_away()) return "a loop may wrap around or miss its end";
    if (!access.condition.open_limits().empty())
      return "they depend on a condition that cannot be followed";
    return "no thread was found outside it, but neither was a proof that there is none";
  }

  LaunchContext& context_;
  Replay& replay_;
  std::size_t pointer_;
  const View* view_;
  std::optional<Axes> axes_;
  int fault_searches_ = 0;
};

Ruling undecided(std::size_t pointer, std::string reason) {
  return {.argument = pointer,
          .verdict = Verdict::undecided,
          .rule = Rule::out_of_bounds,
          .reason = std::move(reason)};
}

constexpr Footprint any_footprint{.is_bounded = false, .has_stores = true, .has_atomics = true};

Footprint footprint_of(const LaunchContext& context, const Ruling& ruling) {
  if (!context.summary.parameters[ruling.argument].escape.empty()) return any_footprint;
  Footprint footprint;
  for (const LinearAccess& each : context.accesses(ruling.argument)) {
    footprint.has_stores |= each.access.kind == Access::Kind::store;
    footprint.has_atomics |= each.access.kind == Access::Kind::atomic;
    footprint.is_bounded &= !each.offset.is_open && !each.condition.may_run_away();
    if (!footprint.is_bounded) continue;
    const Inequalities& known = each.condition.inequalities();
    const ByteRange own{known.lowest(each.offset), known.highest(each.offset) + each.access.width};
    const ByteRange& all = footprint.bytes.size() > 0 ? footprint.bytes : own;
    footprint.bytes = {std::min(all.begin, own.begin), std::max(all.end, own.end)};
  }
  return footprint;
}

Judgement judgement_in(LaunchContext& context) {
  Judgement judgement{
      .verdict = context.summary.has_hidden_pointers ? Verdict::undecided : Verdict::safe,
      .rulings = {}};
  const std::vector<Ruling> layouts =
      context.launch.wants_layouts ? judge_layouts(context) : std::vector<Ruling>{};
  Replay replay(context);
  for (std::size_t pointer = 0; pointer < context.summary.parameters.size(); ++pointer) {
    const Formal& formal = context.summary.parameters[pointer];
    if (formal.kind != Formal::Kind::pointer) continue;
    const bool is_opaque = context.launch.arguments[pointer].kind == Argument::Kind::opaque;
    Ruling& ruling = judgement.rulings.emplace_back(
        is_opaque                     ? undecided(pointer, "its shape and strides are not known")
        : context.launch.wants_bounds ? BoundsJudge(context, replay, pointer).rule()
                                      : Ruling{.argument = pointer});
    if (!formal.escape.empty())
      keep_worse(ruling, undecided(pointer, concat("its bounds are open, since ", formal.escape)));
    const auto layout = std::ranges::find(layouts, pointer, &Ruling::argument);
    // A race that comes of misreading the layout is gone once that is repaired.
    if (layout != layouts.end() && ruling.rule == Rule::aliasing && layout->is_error())
      ruling = *layout;
    if (layout != layouts.end()) keep_worse(ruling, *layout);
    if (context.launch.wants_layouts && context.trust(pointer) != Trust::layout)
      keep_worse(ruling, find_walk_on_unit_axis(context, pointer));
    judgement.footprints.push_back(context.launch.wants_footprints ? footprint_of(context, ruling)
                                                                   : any_footprint);
    judgement.verdict = std::max(judgement.verdict, ruling.verdict);
  }
  judgement.depends_on_values = replay.has_asked_for_values();
  return judgement;
}

/// The judgement on a launch whose numbers are too large to reason about.
Judgement give_up(const Summary& summary, const Launch& launch) {
  Judgement judgement{.verdict = Verdict::undecided, .rulings = {}};
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    if (summary.parameters[i].kind != Formal::Kind::pointer) continue;
    Ruling& ruling =
        judgement.rulings.emplace_back(undecided(i, "the launch has numbers past 2^61"));
    const View* view = launch.arguments[i].view;
    if (view != nullptr && !view->is_contiguous() &&
        (launch.trust.empty() || launch.trust[i] != Trust::layout)) {
      ruling = {.argument = i,
                .verdict = Verdict::suspect,
                .reason = concat("its layout cannot be judged, since ", ruling.reason)};
      judgement.verdict = Verdict::suspect;
    }
    judgement.footprints.push_back(any_footprint);
  }
  return judgement;
}

void require_fitting(const Summary& summary, const Launch& launch) {
  using Kind = Argument::Kind;
  const auto kernel = [&] { return detail::printable(summary.kernel); };
  if (launch.arguments.size() != summary.parameters.size() + launch.constants) {
    throw InvalidArgument(concat(kernel(), " takes ", summary.parameters.size(), " arguments, not ",
                                 launch.arguments.size() - launch.constants));
  }
  for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
    const Formal::Kind wanted = summary.parameters[i].kind;
    const Kind given = launch.arguments[i].kind;
    if (given == Kind::absent || given == Kind::opaque) continue;
    if ((wanted == Formal::Kind::pointer) != (given == Kind::tensor) ||
        (wanted == Formal::Kind::integer && given == Kind::real)) {
      throw InvalidArgument(concat("argument ", i + 1, " of ", kernel(), " must be ", wanted));
    }
  }
  constexpr Triple max_threads{1024, 1024, 64};
  for (std::size_t axis = 0; axis < max_blocks.size(); ++axis) {
    for (const auto& [what, size, most] : {std::tuple("grid", launch.grid[axis], max_blocks[axis]),
                                           {"block", launch.block[axis], max_threads[axis]}}) {
      if (size < 0 || size > most)
        throw InvalidArgument(
            concat("axis ", axis, " of a ", what, " must be 0 to ", most, ", not ", size));
    }
  }
  if (summary.threads && launch.block != Triple{*summary.threads, 1, 1}) {
    throw InvalidArgument(
        concat(kernel(), " was compiled for blocks of ", *summary.threads, " threads"));
  }
}

}  // namespace

Judgement judge(const Summary& summary, const Launch& launch) {
  require_fitting(summary, launch);
  try {
    LaunchContext context(summary, launch);
    return judgement_in(context);
  } catch (const TooLarge&) {
    return give_up(summary, launch);
  }
}

std::optional<Judgement> judge_throughout(const Summary& summary, const Launch& launch,
                                          const SizeRange& range) try {
  const LargestLaunch largest_launch(launch, range);
  if (largest_launch.get() == nullptr) return std::nullopt;
  require_fitting(summary, *largest_launch.get());
  LaunchContext context(summary, *largest_launch.get(), &range);
  Judgement judgement = judgement_in(context);
  return judgement.verdict < Verdict::suspect ? std::optional(std::move(judgement)) : std::nullopt;
} catch (const NeedsOneLaunch&) {
  return std::nullopt;
} catch (const TooLarge&) {
  return std::nullopt;
} catch (const InvalidArgument&) {
  return std::nullopt;  // The largest launch has a tensor or a grid that cannot exist.
}

std::uint64_t relevant_bits_of(const Formal& formal) {
  if (formal.kind != Formal::Kind::pointer) return formal.matters ? ~std::uint64_t{0} : 0;
  return (formal.matters ? known_alignment : formal.align) - 1;
}

}  // namespace strideguard::ir
