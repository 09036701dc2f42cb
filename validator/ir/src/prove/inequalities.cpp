#include "prove/inequalities.hpp"

#include <bit>
#include <cstdlib>
#include <numeric>

#include "limits.hpp"

namespace strideguard::ir {
namespace {

constexpr std::size_t most_facts = 64;
constexpr std::size_t most_terms = 48;

}  // namespace

/// At least `scale` times the form whose highest value is sought.
struct Facts::Row {
  std::array<Term, most_terms> terms;
  std::size_t count = 0;
  Wide constant = 0;
  std::int64_t scale = 1;
  std::int64_t bound = 0;
};

void Facts::add(const Form& fact) {
  if (fact.low() < 0 && forms_.size() < most_facts &&
      std::ranges::find(forms_, fact) == forms_.end())
    forms_.push_back(fact);
}

Range Facts::range(AtomId atom) const {
  return atom < narrower_.size() ? narrower_[atom] : (*space_)[atom].range;
}

Range Facts::box(const Form& form) const {
  if (narrower_.empty()) return {form.low(), form.high()};
  Range total{form.constant, form.constant};
  for (const Term& term : form.terms) {
    const Range each = range(term.atom);
    total.low += term.factor * (term.factor > 0 ? each.low : each.high);
    total.high += term.factor * (term.factor > 0 ? each.high : each.low);
  }
  return total;
}

std::int64_t Facts::highest(const Form& form, std::int64_t goal) const {
  return bound(form, 1, goal);
}

std::int64_t Facts::lowest(const Form& form, std::int64_t goal) const {
  return -bound(form, -1, -goal);
}

std::int64_t Facts::bound(const Form& form, int sign, std::int64_t goal) const {
  const Range alone = box(form);
  const std::int64_t first = sign > 0 ? alone.high : -alone.low;
  if (first <= goal || forms_.empty() || form.is_constant() || form.terms.size() > most_terms)
    return first;
  Row row;
  row.constant = Wide{sign} * form.constant;
  for (const Term& term : form.terms) row.terms[row.count++] = {term.atom, sign * term.factor};
  int steps = limits::proof_steps;
  const std::int64_t best = descend(row, first, goal, 0, steps);
  if (best <= goal) return best;
  const std::int64_t step = form.step();
  const std::int64_t origin = sign * form.constant;
  return origin + floor_divide(best - origin, step) * step;
}

/// Adds the multiple of a fact that removes the widest term which it holds down.
bool Facts::cancel(const Row& row, const Form& fact, Row& result) const {
  const Term* const end = row.terms.data() + row.count;
  Wide widest = 0;
  std::int64_t mine = 0;
  std::int64_t theirs = 0;
  const Term* term = row.terms.data();
  for (const Term& other : fact.terms) {
    while (term != end && term->atom < other.atom) ++term;
    if (term == end || term->atom != other.atom || (term->factor > 0) == (other.factor > 0))
      continue;
    const Range values = range(term->atom);
    const Wide width = Wide{std::abs(term->factor)} * (values.high - values.low);
    if (width > widest)
      std::tie(widest, mine, theirs) =
          std::tuple(width, std::abs(term->factor), std::abs(other.factor));
  }
  if (widest == 0 || row.count + fact.terms.size() > most_terms) return false;
  const std::int64_t common = mine % theirs == 0 ? theirs : std::gcd(mine, theirs);
  const Wide keep = theirs / common;
  const Wide take = mine / common;

  // Small enough for every product below to fit.
  const auto fits = [](Wide number) { return number >= -largest && number <= largest; };
  constexpr Wide roomy = Wide{1} << 120;
  if (!fits(row.constant) || !fits(keep * row.scale)) return false;
  result.count = 0;
  result.scale = static_cast<std::int64_t>(keep * row.scale);
  Wide high = result.constant = keep * row.constant + take * fact.constant;
  term = row.terms.data();
  for (auto other = fact.terms.begin(); term != end || other != fact.terms.end();) {
    const AtomId atom = term == end                 ? other->atom
                        : other == fact.terms.end() ? term->atom
                                                    : std::min(term->atom, other->atom);
    Wide factor = 0;
    if (term != end && term->atom == atom) factor += keep * term++->factor;
    if (other != fact.terms.end() && other->atom == atom) factor += take * other++->factor;
    if (factor == 0) continue;
    if (!fits(factor) || high > roomy || high < -roomy) return false;
    result.terms[result.count++] = {atom, static_cast<std::int64_t>(factor)};
    high += factor * (factor > 0 ? range(atom).high : range(atom).low);
  }
  if (result.scale > 1) high = floor_divide<Wide>(high, result.scale);
  result.bound =
      static_cast<std::int64_t>(std::clamp<Wide>(high, -2 * Wide{largest}, 2 * Wide{largest}));
  return true;
}

/// Depth first, and the most promising fact first.
std::int64_t Facts::descend(const Row& row, std::int64_t best, std::int64_t goal,
                            std::uint64_t used, int& steps) const {
  std::array<std::pair<std::int64_t, std::size_t>, most_facts> ways;
  std::size_t count = 0;
  Row next;
  for (std::size_t i = 0; i < forms_.size(); ++i) {
    if ((used >> i & 1) != 0 || !cancel(row, forms_[i], next)) continue;
    best = std::min(best, next.bound);
    if (best <= goal) return best;
    ways[count++] = {next.bound, i};
  }
  if (std::popcount(used) + 1 == limits::proof_depth) return best;
  std::sort(ways.begin(), ways.begin() + count);
  for (std::size_t i = 0; i < count && best > goal && steps-- > 0; ++i) {
    cancel(row, forms_[ways[i].second], next);
    best = descend(next, best, goal, used | std::uint64_t{1} << ways[i].second, steps);
  }
  return best;
}

void Facts::define(AtomId atom) {
  const Space& space = *space_;
  const Atom& own = space[atom];
  if (own.kind == Atom::Kind::variable || own.kind == Atom::Kind::thread_bit) return;
  const Form itself = space.form_of(atom);
  if (own.kind == Atom::Kind::quotient || own.kind == Atom::Kind::laps) {
    const bool has_remainder = own.kind == Atom::Kind::quotient;
    const Form rest = space.sum(space.sum(own.first, itself, -own.number),
                                has_remainder ? space.form_of(atom + 1) : Form{}, -1);
    add(space.tightened(rest));
    add(space.tightened(space.times(rest, -1).plus(has_remainder ? 0 : own.number - 1)));
  } else if (own.kind == Atom::Kind::least) {
    add(space.sum(own.first, itself, -1));
    add(space.sum(own.second, itself, -1));
  }
}

/// What follows for an atom from the bounds of those that it is made of.
bool Facts::refine(AtomId atom) {
  using Kind = Atom::Kind;
  const Atom& own = (*space_)[atom];
  if (range(atom).low == range(atom).high) return true;
  if (own.kind == Kind::quotient || own.kind == Kind::laps) {
    return narrow(atom, {floor_divide(lowest(own.first), own.number),
                         floor_divide(highest(own.first), own.number)});
  }
  if (own.kind == Kind::least)
    return narrow(atom, {std::min(lowest(own.first), lowest(own.second)), largest});
  if (own.kind != Kind::ratio && own.kind != Kind::residue) return true;
  const std::int64_t divisor = lowest(own.first);
  if (divisor < 1) return true;
  if (own.kind == Kind::residue)
    add(space_->tightened(space_->sum(own.first, space_->form_of(atom), -own.number).plus(-1)));
  if (!implies(own.second)) return true;
  return narrow(atom, {0, own.kind == Kind::ratio ? highest(own.second) / divisor : largest});
}

bool Facts::narrow(AtomId atom, Range range) {
  Range& known = narrower_[atom];
  known = {std::max(known.low, range.low), std::min(known.high, range.high)};
  return known.low <= known.high;
}

/// No term can be lower than the others, at their highest, make up for.
bool Facts::propagate(const Form& fact) {
  const std::int64_t slack = box(fact).high;
  return slack >= 0 && std::ranges::all_of(fact.terms, [&](const Term& term) {
           const Range known = range(term.atom);
           const std::int64_t steps =
               std::min(slack / std::abs(term.factor), known.high - known.low);
           return narrow(term.atom, term.factor > 0 ? Range{known.high - steps, known.high}
                                                    : Range{known.low, known.low + steps});
         });
}

/// From 256 a + b < 2048, with b below 256, follows a < 8, which no sum of facts would give.
void Facts::add_coarser(const Form& fact) {
  Form large = fact;
  Form coarsest = fact;
  while (large.terms.size() > 1) {
    const Term least =
        std::ranges::min(large.terms, {}, [](const Term& term) { return std::abs(term.factor); });
    const Range values = range(least.atom);
    large = space_->without(large, least.atom)
                .plus(Wide{least.factor} * (least.factor > 0 ? values.high : values.low));
    if (large.terms.size() > 1 && large.step() > coarsest.step() &&
        (large.constant + 1) % large.step() == 0)
      coarsest = large;
  }
  add(space_->tightened(coarsest));
}

bool Facts::deepen(const Form& form) {
  const std::vector<AtomId> atoms = atoms_with(form);
  for (auto atom = static_cast<AtomId>(narrower_.size()); atom < space_->size(); ++atom)
    narrower_.push_back((*space_)[atom].range);
  for (const Form& fact : std::vector(forms_.begin(), forms_.end())) add_coarser(fact);
  for (const AtomId atom : atoms) define(atom);
  const auto propagate_all = [&] {
    return std::ranges::all_of(forms_, [&](const Form& fact) { return propagate(fact); });
  };
  if (!propagate_all()) return false;
  if (!std::ranges::all_of(atoms, [&](AtomId atom) { return refine(atom); }) || !propagate_all())
    return false;
  // What is left of a fact may have a larger step, and so a tighter constant.
  for (Form& fact : forms_) fact = space_->tightened(settled(fact));
  return true;
}

Form Facts::settled(const Form& form) const {
  Form result = form;
  for (const Term& term : form.terms) {
    const Range known = range(term.atom);
    if (known.low == known.high && (*space_)[term.atom].kind != Atom::Kind::open) {
      result = space_->without(result, term.atom).plus(Wide{term.factor} * known.low);
    }
  }
  return result;
}

}  // namespace strideguard::ir
