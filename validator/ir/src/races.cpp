#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "limits.hpp"
#include "trial.hpp"

namespace strideguard::ir {
namespace {

using detail::concat;

/// Whether the atoms that are known tell which block it is.
bool tell_the_block(const Trial& trial, const Space& space, const Facts& facts,
                    std::vector<bool> is_known) {
  const auto is_told = [&](AtomId atom) {
    return is_known[atom] || facts.range(atom).low == facts.range(atom).high;
  };
  std::int64_t blocks = 1;
  for (auto atom = static_cast<AtomId>(space.size()); atom-- > 0;) {
    const Atom& own = space[atom];
    if (own.kind == Atom::Kind::quotient && is_told(atom) && is_told(atom + 1)) {
      // Its dividend is known, and with that each term that steps clear of the rest.
      const Form& sum = own.first;
      for (const Term& term : sum.terms) {
        const Range range = space[term.atom].range;
        const std::int64_t size = std::abs(term.factor);
        if (size > sum.high() - sum.low() - size * (range.high - range.low))
          is_known[term.atom] = true;
      }
    }
    if (own.kind == Atom::Kind::variable && own.number < Wide{first_thread} && is_told(atom))
      blocks *= own.range.high + 1;
  }
  const Triple& grid = trial.launch.grid;
  return blocks == grid[0] * grid[1] * grid[2];
}

/// From the largest term down, each that steps clear of the smaller ones is told by the address.
bool keeps_blocks_apart(Trial& trial, const Facts& facts, const Form& offset, std::int64_t width) {
  const Space& space = trial.space();
  std::vector<bool> is_known(space.size());
  Form rest = offset;
  while (!tell_the_block(trial, space, facts, is_known)) {
    if (rest.is_constant()) return false;
    const Term largest_term =
        std::ranges::max(rest.terms, {}, [](const Term& term) { return std::abs(term.factor); });
    rest = space.sum(rest, space.form_of(largest_term.atom), -largest_term.factor);
    const std::int64_t room = std::abs(largest_term.factor) - width;
    const std::int64_t low = facts.box(rest).low;
    const std::int64_t high = facts.highest(rest, low + room);
    if (high - low > room && high - facts.lowest(rest, high - room) > room) return false;
    is_known[largest_term.atom] = true;
  }
  return true;
}

/// Whether a thread of this block is found to touch a byte.
bool touches(Trial& trial, const Access& access, const Point& block, Wide byte) {
  Search search = trial.search(access);
  search.stay_in_block(block);
  const Wide enough = byte - access.width + 1;
  const auto best = search.climb(
      [&]() -> std::optional<Wide> {
        const std::optional<std::int64_t> offset = trial.probe().value(access.offset);
        return offset && *offset <= byte ? offset : std::nullopt;
      },
      enough);
  return best && best->score >= enough;
}

std::optional<Ruling> find_collision(Trial& trial, const Lowered& store) {
  const std::span<const Lowered> accesses = trial.accesses(store.access.pointer);
  const auto is_loaded = [&](const Point& block, Wide byte) {
    return std::ranges::any_of(accesses, [&](const Lowered& each) {
      return each.access.kind == Access::Kind::load && touches(trial, each.access, block, byte);
    });
  };
  std::vector<std::int64_t> distances{1};
  for (AtomId atom = 0; atom < trial.space().size(); ++atom) {
    if (trial.space()[atom].kind == Atom::Kind::quotient)
      distances.push_back(trial.space()[atom].number);
  }
  const Point first(first_thread);
  for (std::size_t axis = 0; axis < first_thread; ++axis) {
    for (const std::int64_t distance : distances) {
      if (distance >= trial.launch.grid[axis]) continue;
      Point second = first;
      second[axis] = distance;
      Search search = trial.search(store.access);
      search.stay_in_block(second);
      const auto any =
          search.sample([&] { return trial.probe().value(store.access.offset); }, -largest);
      if (!any || !touches(trial, store.access, first, any->score) ||
          !is_loaded(first, any->score) || !is_loaded(second, any->score))
        continue;
      return ruling_on(store.access, Verdict::suspect, Rule::aliasing,
                       concat("blocks 0 and ", distance, " along ", std::string(1, "xyz"[axis]),
                              " both read and rewrite byte ", static_cast<std::int64_t>(any->score),
                              " without atomics"));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Ruling> find_race(Trial& trial, std::size_t pointer) {
  const std::span<const Lowered> accesses = trial.accesses(pointer);
  if (std::ranges::none_of(
          accesses, [](const Lowered& each) { return each.access.kind == Access::Kind::load; }))
    return std::nullopt;
  std::optional<Ruling> doubt;
  int searches = limits::searches;
  for (const Lowered& each : accesses) {
    if (each.access.kind != Access::Kind::store || each.offset.is_open) continue;
    // Each case of a guard could be apart in itself, and still meet another.
    const Facts* whole = &each.guard.facts();
    Facts deeper = *whole;
    const std::int64_t width = each.access.width;
    if (keeps_blocks_apart(trial, *whole, each.offset, width) || !deeper.deepen(each.offset) ||
        keeps_blocks_apart(trial, deeper, deeper.settled(each.offset), width) ||
        keeps_blocks_apart(trial, deeper,
                           deeper.settled(in_digits(trial.space(), deeper, each.offset)), width)) {
      continue;
    }
    if (!trial.summary.may_lock && --searches >= 0) {
      if (std::optional<Ruling> race = find_collision(trial, each)) return race;
    }
    doubt = ruling_on(each.access, Verdict::undecided, Rule::aliasing,
                      "it is read and rewritten, and two blocks may do so at one element");
    doubt->agrees = true;
  }
  return doubt;
}

}  // namespace strideguard::ir
