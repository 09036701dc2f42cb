#include <strideguard/detail/text.hpp>

#include "limits.hpp"
#include "prove/launch_context.hpp"

// The order in which the judge works on each pointer:
//   1. Try to prove each access (prove/).
//   2. For an access with no proof, search for a faulty thread (checks/out_of_view.cpp).
//   3. If there is none, search for an index that outgrows its axis (checks/axis_overrun.cpp).
//   4. Weigh all the pointer's accesses together, for wrong strides and for races.
// The worst verdict counts: a pointer with 3 proved accesses and 1 undecided one is `undecided`.
//
// If a tensor that is not contiguous is left in doubt and the kernel is elementwise
// (checks/elementwise.cpp), the pointers are judged again with their dense views taken as flat.

namespace strideguard::ir {
namespace {

using detail::concat;

void keep_worse(Ruling& ruling, std::optional<Ruling> other) {
  if (!other) return;
  const bool agrees = ruling.agrees && other->agrees;
  if (other->verdict > ruling.verdict) ruling = std::move(*other);
  ruling.agrees = agrees;
}

class PointerJudge {
 public:
  /// A judge of one pointer. With `in_any_order`, it takes a dense view for a contiguous one.
  PointerJudge(LaunchContext& context, std::size_t pointer, bool in_any_order)
      : context_(context), pointer_(pointer), view_(context.view(pointer)) {
    if (view_ == nullptr || view_->empty()) return;
    is_flat_ = in_any_order || view_->is_contiguous();
    axes_.emplace(in_any_order ? view_->as_strided({view_->count()}, {1}) : *view_);
    knows_strides_ = is_flat_ || knows_strides(context, pointer);
    // The terms of a flat index can happen to fit the axes of a permuted tensor one by one.
    must_follow_masks_ = !knows_strides_ && is_permuted(*view_);
  }

  Ruling rule() {
    Ruling ruling{.argument = pointer_};
    const std::span<const LinearAccess> accesses = context_.accesses(pointer_);
    for (const LinearAccess& access : accesses) {
      if (!is_proved(access)) keep_worse(ruling, look_closer(access, ruling.verdict));
      if (ruling.verdict == Verdict::wrong) return ruling;
    }
    if (!axes_ || accesses.empty()) return ruling;
    for (const auto find : {knows_strides_ ? nullptr : find_contiguous_reading,
                            view_->is_contiguous() ? find_short_pitch : nullptr,
                            find_borrowed_stride, find_lost_axis, find_race}) {
      if (find != nullptr && !ruling.is_error()) keep_worse(ruling, find(context_, pointer_));
    }
    return ruling;
  }

 private:
  /// Whether the access is proved to be aligned, not to wrap, and to stay within the view's axes.
  bool is_proved(const LinearAccess& access) {
    const Space& space = context_.space();
    const IndexSteps steps = is_flat_ || !axes_ ? IndexSteps{} : masked_steps(context_, access);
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
      return hold(steps) || (!steps.empty() && !must_follow_masks_ && hold({}));
    };
    return access.condition.proves(access.offset, std::cref(is_inside));
  }

  /// The ruling on an access with no proof. Nothing if it cannot be worse than `so_far`.
  std::optional<Ruling> look_closer(const LinearAccess& access, Verdict so_far) {
    if (!context_.summary.expressions.is_open(access.access.offset) &&
        fault_searches_++ < limits::searches) {
      if (std::optional<Ruling> fault = find_fault(context_, access.access)) return fault;
    }
    if (so_far == Verdict::suspect) return std::nullopt;
    if (axes_ && !is_flat_ && overrun_searches_++ < limits::searches) {
      std::optional<Ruling> overrun =
          find_overrun(context_, access, *axes_, masked_steps(context_, access));
      if (overrun && (must_follow_masks_ || find_overrun(context_, access, *axes_, {})))
        return overrun;
    }
    const bool is_open = access.offset.is_open || !access.condition.open_limits().empty();
    Ruling doubt = ruling_on(access.access, Verdict::undecided, Rule::out_of_bounds,
                             std::string(why_not(access)));
    doubt.agrees = is_open && !context_.summary.expressions.is_obscure(access.access.offset);
    return doubt;
  }

  std::string_view why_not(const LinearAccess& access) const {
    if (access.offset.is_open) {
      return context_.summary.parameters[pointer_].is_gathered
                 ? "an offset depends on an integer that the kernel loads"
                 : "an offset depends on a value that cannot be followed";
    }
    if (access.condition.may_run_away()) return "a loop may wrap around or miss its end";
    if (!access.condition.open_limits().empty())
      return "whether it stays inside depends on a condition that cannot be followed";
    return "no thread was found outside it, but neither was a proof that there is none";
  }

  LaunchContext& context_;
  std::size_t pointer_;
  const View* view_;
  std::optional<Axes> axes_;
  bool is_flat_ = false;
  bool knows_strides_ = false;
  bool must_follow_masks_ = false;
  int fault_searches_ = 0;
  int overrun_searches_ = 0;
};

Ruling undecided(std::size_t pointer, std::string reason) {
  return {.argument = pointer,
          .verdict = Verdict::undecided,
          .rule = Rule::out_of_bounds,
          .reason = std::move(reason),
          .agrees = false};
}

std::vector<Ruling> rule_on_each(LaunchContext& context, bool in_any_order) {
  std::vector<Ruling> rulings;
  for (std::size_t pointer = 0; pointer < context.summary.parameters.size(); ++pointer) {
    const Formal& formal = context.summary.parameters[pointer];
    if (formal.kind != Formal::Kind::pointer) continue;
    if (context.launch.arguments[pointer].kind == Argument::Kind::opaque) {
      rulings.push_back(undecided(pointer, "its shape and strides are not known"));
      continue;
    }
    const bool is_walked = !context.accesses(pointer).empty();
    Ruling& ruling =
        rulings.emplace_back(PointerJudge(context, pointer, in_any_order && is_walked).rule());
    if (!formal.escape.empty())
      keep_worse(ruling,
                 undecided(pointer, concat("it cannot be followed, since ", formal.escape)));
  }
  return rulings;
}

void require_fitting(const Summary& summary, const Launch& launch) {
  using Kind = Argument::Kind;
  const auto kernel = [&] { return detail::printable(summary.kernel); };
  if (launch.arguments.size() != summary.parameters.size()) {
    throw InvalidArgument(concat(kernel(), " takes ", summary.parameters.size(), " arguments, not ",
                                 launch.arguments.size()));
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
  Judgement judgement{.verdict = summary.has_hidden_pointers ? Verdict::undecided : Verdict::safe,
                      .rulings = {}};
  try {
    LaunchContext context(summary, launch);
    judgement.rulings = rule_on_each(context, false);
    const auto doubts_order = [&](const Ruling& each) {
      const View* view = context.view(each.argument);
      return each.verdict != Verdict::safe && view != nullptr && !view->is_contiguous();
    };
    if (std::ranges::any_of(judgement.rulings, doubts_order) && is_order_free(context))
      judgement.rulings = rule_on_each(context, true);
  } catch (const TooLarge&) {
    judgement.rulings.clear();
    for (std::size_t i = 0; i < summary.parameters.size(); ++i) {
      if (summary.parameters[i].kind == Formal::Kind::pointer)
        judgement.rulings.push_back(undecided(i, "the launch has numbers past 2^61"));
    }
  }
  for (const Ruling& ruling : judgement.rulings)
    judgement.verdict = std::max(judgement.verdict, ruling.verdict);
  return judgement;
}

std::uint64_t relevant_bits_of(const Formal& formal) {
  if (formal.kind != Formal::Kind::pointer) return formal.matters ? ~std::uint64_t{0} : 0;
  return (formal.matters ? known_alignment : formal.align) - 1;
}

}  // namespace strideguard::ir
