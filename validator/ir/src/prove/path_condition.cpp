#include "prove/path_condition.hpp"

#include "limits.hpp"

namespace strideguard::ir {
namespace {

Form negation(const Space& space, const Form& fact) { return space.times(fact, -1).plus(-1); }

}  // namespace

Guard::Guard(Lowering& lowering, Id condition) : lowering_(lowering), facts_(lowering.space()) {
  assume_node(condition, true);
}

/// Loops often end at a min or a max, of which the test before the loop has already chosen a side.
void Guard::explain_extremes(const Form& form) {
  const Space& space = lowering_.space();
  for (const Term& term : form.terms) {
    const Atom& own = space[term.atom];
    if (own.kind != Atom::Kind::least || ++assumed_ > limits::conditions) continue;
    for (const auto& [side, other] : {std::pair(own.first, own.second), {own.second, own.first}}) {
      explain_extremes(side);
      const Form excess = space.sum(side, space.form_of(term.atom), -1);
      facts_.add(excess);
      if (facts_.implies(space.sum(other, side, -1))) facts_.add(space.times(excess, -1));
    }
    const std::int64_t floor = std::min(facts_.lowest(own.first), facts_.lowest(own.second));
    facts_.add(space.form_of(term.atom).plus(-floor));
  }
}

void Guard::assume(const Premise& premise) {
  if (!premise.fact) return assume_node(premise.node, premise.holds);
  is_never_met_ |= premise.fact->high() < 0;
  facts_.add(*premise.fact);
}

void Guard::assume_node(Id id, bool holds) {
  may_run_away_ |= ++assumed_ > limits::conditions;
  // Past a loop that may run away, the range of its counter settles nothing.
  if (is_never_met_ || may_run_away_) return;
  const Node& node = lowering_.expressions()[id];
  const auto [left, right, unused] = node.operands;
  const bool is_logical = node.op == Op::bit_and || node.op == Op::bit_or;
  if (is_logical && holds == (node.op == Op::bit_and)) {
    assume_node(left, holds);
    assume_node(right, holds);
  } else if (lowering_.truth(id) == !holds) {
    is_never_met_ = true;
  } else if (node.op == Op::runs) {
    assume_running(node.value);
  } else if (node.op == Op::bit_xor && lowering_.truth(right)) {
    assume_node(left, holds != *lowering_.truth(right));
  } else if (!is_logical) {
    assume_comparison(id, holds);
  } else if (lowering_.truth(left) == !holds) {
    assume_node(right, holds);
  } else if (lowering_.truth(right) == !holds) {
    assume_node(left, holds);
  } else if (!lowering_.truth(id)) {
    choices_.push_back(
        {Premise{.node = left, .holds = holds}, Premise{.node = right, .holds = holds}});
  }
}

void Guard::assume_comparison(Id id, bool holds) {
  const Comparison& test = lowering_.comparison(id);
  const Space& space = lowering_.space();
  comparisons_.push_back(id);
  if (test.is_open) {
    open_limits_.push_back(test.facts[0]);
  } else if (holds != test.is_negated) {
    for (std::size_t i = 0; i < test.count; ++i) facts_.add(test.facts[i]);
  } else if (test.count == 1) {
    facts_.add(negation(space, test.facts[0]));
  } else if (test.count == 2) {
    choices_.push_back(
        {Premise{negation(space, test.facts[0])}, Premise{negation(space, test.facts[1])}});
  }
}

/// What has been assumed so far holds as the loop is entered.
void Guard::assume_running(std::size_t number) {
  const Iterations& loop = lowering_.iterations(number);
  const Space& space = lowering_.space();
  for (const Form& fact : loop.facts) explain_extremes(fact);
  if (loop.may_end_sooner) open_limits_.push_back(loop.counter);
  if (!std::ranges::all_of(loop.needs, [&](const Form& need) { return implies(need); }))
    may_run_away_ = true;
  for (const Form& fact : loop.facts) {
    const Form at_first =
        space.sum(fact, loop.counter, -fact.factor_of(loop.counter.terms[0].atom));
    if (implies(at_first)) {
      facts_.add(fact);
    } else {
      choices_.push_back({Premise{space.times(loop.counter, -1)}, Premise{fact}});
    }
  }
}

bool Guard::implies(const Form& fact) const {
  if (facts_.implies(fact)) return true;
  // What a loop needs is asked before its own range is used, so no doubt about that matters here.
  Guard copy = *this;
  int cases = limits::cases;
  return copy.proves_in_cases(
      fact, [](const Facts& facts, const Form& form) { return facts.implies(form); }, cases);
}

bool Guard::proves(const Form& offset, const Claim& claim) const {
  if (is_never_met_) return true;
  if (may_run_away_ || offset.is_open) return false;
  try {
    int cases = limits::cases;
    return claim(facts_, offset) || Guard(*this).proves_in_cases(offset, claim, cases);
  } catch (const TooLarge&) {
    return false;
  }
}

bool Guard::proves_in_cases(const Form& offset, const Claim& claim, int& cases) {
  if (is_never_met_ || !facts_.deepen(offset)) return true;
  const Space& space = lowering_.space();
  const Form plain = facts_.settled(offset);
  if (claim(facts_, plain)) return true;
  const Form digits = facts_.settled(space.in_digits(offset, facts_.atoms_with(offset)));
  if (digits != plain && claim(facts_, digits)) return true;
  if (std::ranges::any_of(facts_.forms(),
                          [&](const Form& fact) { return facts_.highest(fact, -1) < 0; }))
    return true;
  if (--cases < 0) return false;

  if (!choices_.empty()) {
    const Either either = choices_.back();
    choices_.pop_back();
    return std::ranges::all_of(either, [&](const Premise& premise) {
      Guard one = *this;
      one.assume(premise);
      return !one.may_run_away_ && one.proves_in_cases(offset, claim, cases);
    });
  }
  const std::vector<AtomId> atoms = facts_.atoms_with(offset);
  const auto last = std::find_if(atoms.rbegin(), atoms.rend(), [&](AtomId atom) {
    const bool is_choice =
        space[atom].kind == Atom::Kind::select || space[atom].kind == Atom::Kind::least;
    return is_choice && std::ranges::count(chosen_, atom) == 0;
  });
  return last != atoms.rend() && proves_for_each_value(*last, offset, claim, cases);
}

bool Guard::proves_for_each_value(AtomId atom, const Form& offset, const Claim& claim, int& cases) {
  const Space& space = lowering_.space();
  const Atom own = space[atom];  // Assuming a condition may add atoms.
  chosen_.push_back(atom);
  return std::ranges::all_of(std::array{true, false}, [&](bool is_first) {
    Guard one = *this;
    const Form& value = is_first ? own.first : own.second;
    if (own.kind == Atom::Kind::select) {
      one.assume_node(own.node, is_first);
    } else {
      one.assume({space.sum(is_first ? own.second : own.first, value, -1)});
    }
    const Form zero = space.sum(value, space.form_of(atom), -1);
    one.assume({zero});
    one.assume({space.times(zero, -1)});
    return !one.may_run_away_ &&
           one.proves_in_cases(space.sum(offset, zero, offset.factor_of(atom)), claim, cases);
  });
}

}  // namespace strideguard::ir
