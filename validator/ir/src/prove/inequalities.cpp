#include "prove/inequalities.hpp"

#include <bit>
#include <cstdlib>
#include <numeric>

#include "limits.hpp"
#include "witness/evaluate.hpp"

// The search for a bound, which is depth first and limited by limits.hpp, and the slower reasoning
// of deepen(). That narrows the atoms' ranges by interval propagation, and rounds inequalities to
// whole numbers (Chvatal-Gomory cuts). For example, `499 - 128 b - t >= 0` with t not negative
// narrows b to at most 3, however large the grid is.

namespace strideguard::ir {
namespace {

constexpr std::size_t max_inequalities = 64;
constexpr std::size_t max_terms = 48;

}  // namespace

/// A step of the search: a sum that is at least `scale` times the expression which is being bounded
/// from above.
struct Inequalities::Row {
  std::array<Term, max_terms> terms;
  std::size_t count = 0;
  Wide constant = 0;
  std::int64_t scale = 1;
  std::int64_t bound = 0;
};

void Inequalities::add(const Affine& inequality) {
  if (inequality.low() < 0 && affines_.size() < max_inequalities &&
      std::ranges::find(affines_, inequality) == affines_.end())
    affines_.push_back(inequality);
}

Range Inequalities::range(AtomId atom) const {
  return atom < narrower_.size() ? narrower_[atom] : (*space_)[atom].range;
}

Range Inequalities::box(const Affine& affine) const {
  if (narrower_.empty()) return {affine.low(), affine.high()};
  Range total{affine.constant, affine.constant};
  for (const Term& term : affine.terms) {
    const Range each = range(term.atom);
    total.low += term.factor * (term.factor > 0 ? each.low : each.high);
    total.high += term.factor * (term.factor > 0 ? each.high : each.low);
  }
  return total;
}

std::int64_t Inequalities::highest(const Affine& affine, std::int64_t goal) const {
  return bound(affine, 1, goal);
}

std::int64_t Inequalities::lowest(const Affine& affine, std::int64_t goal) const {
  return -bound(affine, -1, -goal);
}

std::int64_t Inequalities::bound(const Affine& affine, int sign, std::int64_t goal) const {
  const Range alone = box(affine);
  const std::int64_t first = sign > 0 ? alone.high : -alone.low;
  if (first <= goal || affines_.empty() || affine.is_constant() || affine.terms.size() > max_terms)
    return first;
  Row row;
  row.constant = Wide{sign} * affine.constant;
  for (const Term& term : affine.terms) row.terms[row.count++] = {term.atom, sign * term.factor};
  int steps = limits::proof_steps;
  const std::int64_t best = descend(row, first, goal, 0, steps);
  if (best <= goal) return best;
  const std::int64_t step = affine.step();
  const std::int64_t origin = sign * affine.constant;
  return origin + floor_divide(best - origin, step) * step;
}

/// Adds to a row the multiple of an inequality that cancels the widest term which it can cancel.
/// False if it cancels none, or if the result is too large.
bool Inequalities::cancel(const Row& row, const Affine& inequality, Row& result) const {
  const Term* const end = row.terms.data() + row.count;
  Wide widest = 0;
  std::int64_t mine = 0;
  std::int64_t theirs = 0;
  const Term* term = row.terms.data();
  for (const Term& other : inequality.terms) {
    while (term != end && term->atom < other.atom) ++term;
    if (term == end || term->atom != other.atom || (term->factor > 0) == (other.factor > 0))
      continue;
    const Range values = range(term->atom);
    // A size is what the other terms are to be bounded by, so it is cancelled last.
    const Wide width = (*space_)[term->atom].kind == Atom::Kind::size
                           ? 1
                           : Wide{std::abs(term->factor)} * (values.high - values.low);
    if (width > widest)
      std::tie(widest, mine, theirs) =
          std::tuple(width, std::abs(term->factor), std::abs(other.factor));
  }
  if (widest == 0 || row.count + inequality.terms.size() > max_terms) return false;
  const std::int64_t common = mine % theirs == 0 ? theirs : std::gcd(mine, theirs);
  const Wide keep = theirs / common;
  const Wide take = mine / common;

  // Small enough for every product below to fit.
  const auto fits = [](Wide number) { return number >= -largest && number <= largest; };
  constexpr Wide roomy = Wide{1} << 120;
  if (!fits(row.constant) || !fits(keep * row.scale)) return false;
  result.count = 0;
  result.scale = static_cast<std::int64_t>(keep * row.scale);
  Wide high = result.constant = keep * row.constant + take * inequality.constant;
  term = row.terms.data();
  for (auto other = inequality.terms.begin(); term != end || other != inequality.terms.end();) {
    const AtomId atom = term == end                       ? other->atom
                        : other == inequality.terms.end() ? term->atom
                                                          : std::min(term->atom, other->atom);
    Wide factor = 0;
    if (term != end && term->atom == atom) factor += keep * term++->factor;
    if (other != inequality.terms.end() && other->atom == atom) factor += take * other++->factor;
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

/// The best bound that the unused inequalities give a row. The search is depth first, and tries the
/// most promising inequality first.
std::int64_t Inequalities::descend(const Row& row, std::int64_t best, std::int64_t goal,
                                   std::uint64_t used, int& steps) const {
  std::array<std::pair<std::int64_t, std::size_t>, max_inequalities> ways;
  std::size_t count = 0;
  Row next;
  for (std::size_t i = 0; i < affines_.size(); ++i) {
    if ((used >> i & 1) != 0 || !cancel(row, affines_[i], next)) continue;
    best = std::min(best, next.bound);
    if (best <= goal) return best;
    ways[count++] = {next.bound, i};
  }
  if (std::popcount(used) + 1 == limits::proof_depth) return best;
  std::sort(ways.begin(), ways.begin() + count);
  for (std::size_t i = 0; i < count && best > goal && steps-- > 0; ++i) {
    cancel(row, affines_[ways[i].second], next);
    best = descend(next, best, goal, used | std::uint64_t{1} << ways[i].second, steps);
  }
  return best;
}

/// Adds the inequalities that tie a quotient, a count of wrap-arounds or a minimum to its operands.
void Inequalities::define(AtomId atom) {
  const Space& space = *space_;
  const Atom& own = space[atom];
  if (own.kind == Atom::Kind::variable || own.kind == Atom::Kind::thread_bit) return;
  const Affine itself = space.affine_of(atom);
  if (own.kind == Atom::Kind::quotient || own.kind == Atom::Kind::laps) {
    const bool has_remainder = own.kind == Atom::Kind::quotient;
    const Affine rest = space.sum(space.sum(own.first, itself, -own.number),
                                  has_remainder ? space.affine_of(atom + 1) : Affine{}, -1);
    add(space.tightened(rest));
    add(space.tightened(space.times(rest, -1).plus(has_remainder ? 0 : own.number - 1)));
  } else if (own.kind == Atom::Kind::least) {
    add(space.sum(own.first, itself, -1));
    add(space.sum(own.second, itself, -1));
  }
}

/// Narrows an atom by the bounds of its operands. False if no value is left.
bool Inequalities::refine(AtomId atom) {
  using Kind = Atom::Kind;
  const Atom& own = (*space_)[atom];
  if (range(atom).low == range(atom).high) return true;
  if (own.kind == Kind::quotient || own.kind == Kind::laps) {
    return narrow(atom, {floor_divide(lowest(own.first), own.number),
                         floor_divide(highest(own.first), own.number)});
  }
  if (own.kind == Kind::least)
    return narrow(atom, {std::min(lowest(own.first), lowest(own.second)), largest});
  if (own.kind == Kind::product) {
    // The size is positive, so the other factor's bounds give linear ones (McCormick's envelope).
    const Affine itself = space_->affine_of(atom);
    add(space_->sum(space_->times(own.second, highest(own.first)), itself, -1));
    add(space_->sum(itself, own.second, -lowest(own.first)));
  }
  if (own.kind != Kind::ratio && own.kind != Kind::residue) return true;
  const std::int64_t divisor = lowest(own.first);
  if (divisor < 1) return true;
  if (own.kind == Kind::residue)
    add(space_->tightened(space_->sum(own.first, space_->affine_of(atom), -own.number).plus(-1)));
  if (!implies(own.second)) return true;
  return narrow(atom, {0, own.kind == Kind::ratio ? highest(own.second) / divisor : largest});
}

bool Inequalities::narrow(AtomId atom, Range range) {
  Range& known = narrower_[atom];
  known = {std::max(known.low, range.low), std::min(known.high, range.high)};
  return known.low <= known.high;
}

/// Narrows each atom of an inequality to the values that satisfy it when the other terms are at
/// their highest. False if there are none.
bool Inequalities::propagate(const Affine& inequality) {
  const std::int64_t slack = box(inequality).high;
  return slack >= 0 && std::ranges::all_of(inequality.terms, [&](const Term& term) {
           const Range known = range(term.atom);
           const std::int64_t steps =
               std::min(slack / std::abs(term.factor), known.high - known.low);
           return narrow(term.atom, term.factor > 0 ? Range{known.high - steps, known.high}
                                                    : Range{known.low, known.low + steps});
         });
}

/// Adds the inequality that is left when the smallest terms are dropped and the rest is rounded.
/// From 256 (a + b) + c < 2048, with c in 0..255, follows a + b < 8. No sum of inequalities would
/// give that, since it needs the rounding.
void Inequalities::add_coarser(const Affine& inequality) {
  Affine large = inequality;
  Affine coarsest = inequality;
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

bool Inequalities::deepen(const Affine& affine) {
  const std::vector<AtomId> atoms = atoms_with(affine);
  for (auto atom = static_cast<AtomId>(narrower_.size()); atom < space_->size(); ++atom)
    narrower_.push_back((*space_)[atom].range);
  for (const Affine& inequality : std::vector(affines_.begin(), affines_.end()))
    add_coarser(inequality);
  for (const AtomId atom : atoms) define(atom);
  const auto propagate_all = [&] {
    return std::ranges::all_of(affines_,
                               [&](const Affine& inequality) { return propagate(inequality); });
  };
  if (!propagate_all()) return false;
  if (!std::ranges::all_of(atoms, [&](AtomId atom) { return refine(atom); }) || !propagate_all())
    return false;
  // What is left of an inequality may have a larger step, and so a tighter constant.
  for (Affine& inequality : affines_) inequality = space_->tightened(settled(inequality));
  return true;
}

bool Inequalities::narrow_counters(std::span<const AtomId> atoms) {
  bool has_narrowed = false;
  for (const AtomId atom : atoms) {
    const Atom& own = (*space_)[atom];
    if (own.kind != Atom::Kind::variable || own.number < std::int64_t{first_counter}) continue;
    const Range known = range(atom);
    const std::int64_t last = std::max(highest(space_->affine_of(atom)), known.low);
    has_narrowed |= last < known.high;
    narrow(atom, {known.low, last});
  }
  return has_narrowed;
}

Affine Inequalities::settled(const Affine& affine) const {
  Affine result = affine;
  for (const Term& term : affine.terms) {
    const Range known = range(term.atom);
    if (known.low == known.high && (*space_)[term.atom].kind != Atom::Kind::open) {
      result = space_->without(result, term.atom).plus(Wide{term.factor} * known.low);
    }
  }
  return result;
}

}  // namespace strideguard::ir
