#include "prove/path_condition.hpp"

#include "limits.hpp"

// Collects a path condition's inequalities, and proves claims by case splitting: first on each
// `or`, and then on each select or minimum. For example, with i in 0..199, the ranges alone put
// `i < 100 ? i : i - 100` in -100..199. Each of its two cases puts it in 0..99.
//
// Last, it splits on each quotient that has just two values. That is the shape of an unrolled
// loop's trip count: in `for (i = t; i < 600; i += 128)`, a thread goes round either four or five
// times.

namespace strideguard::ir {

PathCondition::PathCondition(Linearizer& linearizer, Id condition)
    : linearizer_(linearizer), inequalities_(linearizer.space()) {
  for (const Affine& limit : linearizer.grid_limits()) inequalities_.add(limit);
  assume_node(condition, true);
}

/// Adds what is known of each minimum in an expression; a maximum is a negated minimum. Loops often
/// end at one, and the test before the loop has often decided which side it takes.
void PathCondition::explain_extremes(const Affine& affine) {
  const Space& space = linearizer_.space();
  for (const Term& term : affine.terms) {
    const Atom& own = space[term.atom];
    if (own.kind != Atom::Kind::least || ++assumed_ > limits::conditions) continue;
    for (const auto& [side, other] : {std::pair(own.first, own.second), {own.second, own.first}}) {
      explain_extremes(side);
      const Affine excess = space.sum(side, space.affine_of(term.atom), -1);
      inequalities_.add(excess);
      if (inequalities_.implies(space.sum(other, side, -1)))
        inequalities_.add(space.times(excess, -1));
    }
    const std::int64_t floor =
        std::min(inequalities_.lowest(own.first), inequalities_.lowest(own.second));
    inequalities_.add(space.affine_of(term.atom).plus(-floor));
  }
}

void PathCondition::assume(const Premise& premise) {
  if (!premise.inequality) return assume_node(premise.node, premise.holds);
  is_never_met_ |= premise.inequality->high() < 0;
  inequalities_.add(*premise.inequality);
}

void PathCondition::assume_node(Id id, bool holds) {
  may_run_away_ |= ++assumed_ > limits::conditions;
  // Past a loop that may run away, the range of its counter settles nothing.
  if (is_never_met_ || may_run_away_) return;
  const Node& node = linearizer_.expressions()[id];
  const auto [left, right, unused] = node.operands;
  const bool is_logical = node.op == Op::bit_and || node.op == Op::bit_or;
  if (is_logical && holds == (node.op == Op::bit_and)) {
    assume_node(left, holds);
    assume_node(right, holds);
  } else if (linearizer_.truth(id) == !holds) {
    is_never_met_ = true;
  } else if (node.op == Op::runs) {
    assume_running(node.value);
  } else if (node.op == Op::bit_xor && linearizer_.truth(right)) {
    assume_node(left, holds != *linearizer_.truth(right));
  } else if (!is_logical) {
    assume_comparison(id, holds);
  } else if (linearizer_.truth(left) == !holds) {
    assume_node(right, holds);
  } else if (linearizer_.truth(right) == !holds) {
    assume_node(left, holds);
  } else if (!linearizer_.truth(id)) {
    choices_.push_back(
        {Premise{.node = left, .holds = holds}, Premise{.node = right, .holds = holds}});
  }
}

void PathCondition::assume_comparison(Id id, bool holds) {
  const Comparison& test = linearizer_.comparison(id);
  const Space& space = linearizer_.space();
  comparisons_.push_back(id);
  if (test.is_open) {
    if (!linearizer_.expressions().is_open(id)) linearizer_.require_one_launch();
    open_limits_.push_back(test.inequalities[0]);
  } else if (holds != test.is_negated) {
    for (std::size_t i = 0; i < test.count; ++i) inequalities_.add(test.inequalities[i]);
  } else if (test.count == 1) {
    inequalities_.add(space.negation(test.inequalities[0]));
  } else if (test.count == 2) {
    choices_.push_back({Premise{space.negation(test.inequalities[0])},
                        Premise{space.negation(test.inequalities[1])}});
  }
}

/// Assumes that a loop gets as far as its counter. What has been assumed so far holds on entry to
/// the loop, so it can be used to prove what the loop needs.
void PathCondition::assume_running(std::size_t number) {
  const Iterations& loop = linearizer_.iterations(number);
  const Space& space = linearizer_.space();
  for (const Affine& inequality : loop.inequalities) explain_extremes(inequality);
  if (loop.may_end_sooner) open_limits_.push_back(loop.counter);
  if (!std::ranges::all_of(loop.needs, [&](const Affine& need) { return implies(need); }))
    may_run_away_ = true;
  for (const Affine& inequality : loop.inequalities) {
    const Affine at_first =
        space.sum(inequality, loop.counter, -inequality.factor_of(loop.counter.terms[0].atom));
    if (implies(at_first)) {
      inequalities_.add(inequality);
    } else {
      choices_.push_back({Premise{space.times(loop.counter, -1)}, Premise{inequality}});
    }
  }
}

bool PathCondition::implies(const Affine& inequality) const {
  if (inequalities_.implies(inequality)) return true;
  // What a loop needs is asked before its own range is used, so no doubt about that matters here.
  PathCondition copy = *this;
  int cases = limits::cases;
  return copy.proves_in_cases(inequality, &Inequalities::implies, cases);
}

bool PathCondition::proves(const Affine& offset, const Claim& claim) const {
  if (is_never_met_) return true;
  if (may_run_away_ || offset.is_open) return false;
  try {
    int cases = limits::cases;
    return claim(inequalities_, offset) ||
           PathCondition(*this).proves_in_cases(offset, claim, cases);
  } catch (const TooLarge&) {
    return false;
  }
}

bool PathCondition::proves_in_cases(const Affine& offset, const Claim& claim, int& cases) {
  if (is_never_met_ || !inequalities_.deepen(offset)) return true;
  const Space& space = linearizer_.space();
  const Affine plain = inequalities_.settled(offset);
  if (claim(inequalities_, plain)) return true;
  const Affine digits =
      inequalities_.settled(space.in_digits(offset, inequalities_.atoms_with(offset)));
  if (digits != plain && claim(inequalities_, digits)) return true;
  if (std::ranges::any_of(inequalities_.affines(), [&](const Affine& inequality) {
        return inequalities_.highest(inequality, -1) < 0;
      }))
    return true;
  if (--cases < 0) return false;

  if (!choices_.empty()) return proves_for_each_choice(offset, claim, cases);
  const std::vector<AtomId> atoms = inequalities_.atoms_with(offset);
  const auto last = std::find_if(atoms.rbegin(), atoms.rend(), [&](AtomId atom) {
    const bool is_choice =
        space[atom].kind == Atom::Kind::select || space[atom].kind == Atom::Kind::least;
    return is_choice && std::ranges::count(chosen_, atom) == 0;
  });
  if (last != atoms.rend()) return proves_for_each_value(*last, offset, claim, cases);
  const auto quotient = std::ranges::find_if(atoms, [&](AtomId atom) {
    const Range values = inequalities_.range(atom);
    return space[atom].kind == Atom::Kind::quotient && values.high == values.low + 1;
  });
  if (quotient == atoms.end()) {
    return inequalities_.narrow_counters(atoms) && proves_in_cases(offset, claim, cases);
  }
  const Affine is_higher = space.affine_of(*quotient).plus(-inequalities_.range(*quotient).high);
  choices_.push_back({Premise{space.negation(is_higher)}, Premise{is_higher}});
  return proves_for_each_choice(offset, claim, cases);
}

bool PathCondition::proves_for_each_choice(const Affine& offset, const Claim& claim, int& cases) {
  const Either either = choices_.back();
  choices_.pop_back();
  return std::ranges::all_of(either, [&](const Premise& premise) {
    PathCondition one = *this;
    one.assume(premise);
    return !one.may_run_away_ && one.proves_in_cases(offset, claim, cases);
  });
}

bool PathCondition::proves_for_each_value(AtomId atom, const Affine& offset, const Claim& claim,
                                          int& cases) {
  const Space& space = linearizer_.space();
  const Atom own = space[atom];  // Assuming a condition may add atoms.
  chosen_.push_back(atom);
  return std::ranges::all_of(std::array{true, false}, [&](bool is_first) {
    PathCondition one = *this;
    const Affine& value = is_first ? own.first : own.second;
    if (own.kind == Atom::Kind::select) {
      one.assume_node(own.node, is_first);
    } else {
      one.assume({space.sum(is_first ? own.second : own.first, value, -1)});
    }
    const Affine zero = space.sum(value, space.affine_of(atom), -1);
    one.assume({zero});
    one.assume({space.times(zero, -1)});
    return !one.may_run_away_ &&
           one.proves_in_cases(space.sum(offset, zero, offset.factor_of(atom)), claim, cases);
  });
}

}  // namespace strideguard::ir
