#include "prove/affine.hpp"

#include <numeric>

// The arithmetic of affine.hpp. Most of it is division by a constant, which adds atoms only for the
// terms that it cannot divide exactly. With t in 0..127, `(512 b + t) / 128` is 4 b and leaves t.
// With i in 0..999, `i / 100` needs a quotient q in 0..9 and a remainder r in 0..99. A later
// `i / 10` is then `10 q + r / 10`, so that the two stay related.

namespace strideguard::ir {

std::int64_t Affine::factor_of(AtomId atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? 0 : found->factor;
}

std::int64_t Affine::multiple_of(const Affine& part) const {
  const std::int64_t ratio = factor_of(part.terms[0].atom) / part.terms[0].factor;
  const auto is_in_ratio = [&](const Term& term) {
    return factor_of(term.atom) == Wide{ratio} * term.factor;
  };
  return ratio != 0 && std::ranges::all_of(part.terms, is_in_ratio) ? ratio : 0;
}

std::int64_t Affine::step() const {
  std::int64_t common = 0;
  for (const Term& term : terms) {
    if (common == 0 || term.factor % common != 0) common = std::gcd(common, term.factor);
    if (common == 1) break;
  }
  return common;
}

std::int64_t Affine::divisor() const { return std::gcd(step(), constant); }

bool operator==(const Affine& left, const Affine& right) {
  return left.constant == right.constant && std::ranges::equal(left.terms, right.terms);
}

Space::Space(std::pmr::memory_resource& memory) : memory_(memory), atoms_(&memory) {
  constexpr std::size_t usual = 32;
  atoms_.reserve(usual);
}

Term* Space::room_for(std::size_t count) const {
  return static_cast<Term*>(memory_.allocate(count * sizeof(Term), alignof(Term)));
}

Affine Space::keep(Term* terms, std::size_t count, Wide constant) const {
  Affine affine{{terms, count}, narrowed(constant)};
  Wide low = 0;
  Wide high = 0;
  for (const Term& term : affine.terms) {
    const Atom& atom = atoms_[term.atom];
    affine.is_open |= atom.kind == Atom::Kind::open;
    low += narrowed(Wide{term.factor} * (term.factor > 0 ? atom.range.low : atom.range.high));
    high += narrowed(Wide{term.factor} * (term.factor > 0 ? atom.range.high : atom.range.low));
  }
  affine.reach = {narrowed(low), narrowed(high)};
  return affine;
}

Affine Space::from_terms(std::span<const Term> terms, Wide constant) const {
  Term* const kept = room_for(terms.size());
  std::ranges::copy(terms, kept);
  return keep(kept, terms.size(), constant);
}

Affine Space::add(const Atom& atom) {
  if (atom.kind != Atom::Kind::open && atom.range.low == atom.range.high)
    return Affine::of(atom.range.low);
  atoms_.push_back(atom);
  return affine_of(static_cast<AtomId>(size() - 1));
}

Affine Space::sum(const Affine& left, const Affine& right, std::int64_t factor) const {
  if (right.is_constant() || factor == 0) return left.plus(Wide{factor} * right.constant);
  if (left.is_constant() && factor == 1) return right.plus(left.constant);
  Term* const terms = room_for(left.terms.size() + right.terms.size());
  std::size_t count = 0;
  auto mine = left.terms.begin();
  for (const Term& theirs : right.terms) {
    while (mine != left.terms.end() && mine->atom < theirs.atom) terms[count++] = *mine++;
    Wide total = Wide{factor} * theirs.factor;
    if (mine != left.terms.end() && mine->atom == theirs.atom) total += mine++->factor;
    if (total != 0) terms[count++] = {theirs.atom, narrowed(total)};
  }
  while (mine != left.terms.end()) terms[count++] = *mine++;
  return keep(terms, count, left.constant + Wide{factor} * right.constant);
}

Affine Space::without(const Affine& affine, AtomId atom) const {
  Term* const terms = room_for(affine.terms.size());
  return keep(terms, std::ranges::remove_copy(affine.terms, terms, atom, &Term::atom).out - terms,
              affine.constant);
}

Affine Space::shrunk(const Affine& affine, std::int64_t divisor) const {
  if (divisor == 1) return affine;
  Term* const terms = room_for(affine.terms.size());
  std::ranges::transform(affine.terms, terms,
                         [&](Term term) { return Term{term.atom, term.factor / divisor}; });
  return keep(terms, affine.terms.size(), floor_divide(affine.constant, divisor));
}

Space::Division Space::divide(const Affine& dividend, std::int64_t divisor) {
  if (divisor == 1) return {dividend, {}};
  const auto multiples = [&](const Affine& affine, std::int64_t of) {
    const auto is_multiple = [of](const Term& term) { return term.factor % of == 0; };
    Term* const terms = room_for(affine.terms.size());
    const Term* const end = std::ranges::copy_if(affine.terms, terms, is_multiple).out;
    return shrunk(keep(terms, end - terms, 0), of);
  };
  const Affine whole = multiples(dividend, divisor);
  const Affine rest = sum(dividend, whole, -divisor);
  const std::int64_t base = floor_divide(rest.low(), divisor);
  const Affine inner = rest.plus(-Wide{base} * divisor);
  if (inner.high() < divisor) return {whole.plus(base), inner};

  // Terms too small to carry stay out of the division, as the lanes of a vector do.
  std::int64_t unit = 1;
  for (const Term& term : inner.terms) {
    const std::int64_t common = std::gcd(term.factor, divisor);
    if (common <= unit) continue;
    const Affine small = sum(inner, multiples(inner, common), -common);
    if (floor_divide(small.low(), common) == floor_divide(small.high(), common)) unit = common;
  }
  const Division coarse = divide(inner, unit);
  const Division fine =
      unit == 1 ? divide_whole(inner, divisor) : divide(coarse.quotient, divisor / unit);
  return {sum(whole, fine.quotient).plus(base), sum(coarse.remainder, fine.remainder, unit)};
}

Affine Space::in_digits(Affine affine, std::span<const AtomId> atoms) const {
  for (const AtomId atom : atoms) {
    const Atom& own = atoms_[atom];
    const std::int64_t ratio = own.kind == Atom::Kind::quotient ? affine.multiple_of(own.first) : 0;
    if (ratio == 0) continue;
    const Affine digits = sum(affine_of(atom + 1), affine_of(atom), own.number);
    affine = sum(affine, sum(digits, own.first, -1), ratio);
  }
  return affine;
}

std::vector<AtomId> Space::atoms_in(const Affine& affine, std::span<const Affine> more) const {
  std::vector<bool> is_used(size());
  const auto mark = [&](const Affine& each) {
    for (const Term& term : each.terms) is_used[term.atom] = true;
  };
  mark(affine);
  std::ranges::for_each(more, mark);
  std::vector<AtomId> atoms;
  for (auto atom = static_cast<AtomId>(size()); atom-- > 0;) {
    const Atom& own = atoms_[atom];
    if (own.kind == Atom::Kind::remainder)
      is_used[atom] = is_used[atom - 1] = is_used[atom] || is_used[atom - 1];
    if (!is_used[atom]) continue;
    atoms.push_back(atom);
    mark(own.first);
    mark(own.second);
  }
  std::ranges::reverse(atoms);
  return atoms;
}

/// Divides by adding a quotient and a remainder as atoms. Divisions of one number share their atoms
/// where one divisor divides the other, so that the atoms are that number's digits.
Space::Division Space::divide_whole(const Affine& dividend, std::int64_t divisor) {
  for (AtomId atom = 0; atom < size(); ++atom) {
    if (atoms_[atom].kind != Atom::Kind::quotient || atoms_[atom].first != dividend) continue;
    const std::int64_t earlier = atoms_[atom].number;
    if (divisor % earlier == 0) {
      const Division upper = divide(affine_of(atom), divisor / earlier);
      return {upper.quotient, sum(affine_of(atom + 1), upper.remainder, earlier)};
    }
    if (earlier % divisor == 0) {
      const Division lower = divide(affine_of(atom + 1), divisor);
      return {sum(lower.quotient, affine_of(atom), earlier / divisor), lower.remainder};
    }
  }
  const Range quotients{floor_divide(dividend.low(), divisor),
                        floor_divide(dividend.high(), divisor)};
  const Affine quotient =
      add({.kind = Atom::Kind::quotient, .range = quotients, .number = divisor, .first = dividend});
  return {quotient, add({.kind = Atom::Kind::remainder,
                         .range = {0, divisor - 1},
                         .number = divisor,
                         .first = dividend})};
}

}  // namespace strideguard::ir
