#include <cstdlib>

#include <strideguard/detail/text.hpp>

#include "checks/checks.hpp"
#include "limits.hpp"

// Looks for a data race in which two blocks read and rewrite one element without atomics. Races
// within a block, and between stores alone, are not looked for.
//
// It first tries to prove that the offsets are injective in the block's id, by reading them as
// mixed-radix numbers. If that fails, it searches a few pairs of blocks for a collision.
//
// For example, take floats and blocks of 512 threads. In `x[512 * b + t] += 1`, the thread reaches
// bytes 0..2047 and the block steps by 2048, so an address tells its block. In
// `x[256 * b + t] += 1`, blocks 0 and 1 both rewrite byte 1024, so x is `suspect`.

namespace strideguard::ir {
namespace {

using detail::concat;

/// Proves that a byte's address tells which block stores to it, by taking off the largest terms
/// for as long as each steps clear of the rest.
class Ownership {
 public:
  struct Store {
    const Inequalities* inequalities;
    Affine rest;
    std::int64_t width;
    Range bytes{};  ///< The bytes that `rest` can reach.
  };

  explicit Ownership(LaunchContext& context)
      : space_(context.space()), grid_(context.launch.grid) {}

  bool holds(std::span<Store> stores) const {
    return holds(stores, std::vector<bool>(space_.size()));
  }

 private:
  bool holds(std::span<Store> stores, std::vector<bool> is_known) const {
    if (tell_the_block(stores, is_known)) return true;
    for (Store& store : stores) store.bytes = reach(store, 0);
    // Stores that cannot meet are taken apart.
    std::ranges::sort(stores, {}, [](const Store& store) { return store.bytes.low; });
    std::int64_t high = stores[0].bytes.high;
    for (std::size_t i = 1; i < stores.size(); high = std::max(high, stores[i++].bytes.high)) {
      if (stores[i].bytes.low > high)
        return holds(stores.first(i), is_known) && holds(stores.subspan(i), is_known);
    }
    return take_off_largest(stores, is_known) && holds(stores, std::move(is_known));
  }

  /// The bytes that a store can reach. It looks for closer bounds than the atoms' ranges give only
  /// if the bytes would not fit in a positive `room`.
  static Range reach(const Store& store, std::int64_t room) {
    Range range = store.inequalities->box(store.rest);
    if (room > 0)
      range.high = store.inequalities->highest(store.rest, range.low + room - store.width);
    if (room > 0)
      range.low = store.inequalities->lowest(store.rest, range.high - room + store.width);
    return {range.low, range.high + store.width - 1};
  }

  bool take_off_largest(std::span<Store> stores, std::vector<bool>& is_known) const {
    Term top{0, 0};
    for (const Store& store : stores) {
      for (const Term& term : store.rest.terms)
        top = std::abs(term.factor) > std::abs(top.factor) ? term : top;
    }
    const std::int64_t step = std::abs(top.factor);
    if (step == 0) return false;
    bool tells_atom = true;
    std::int64_t base = largest;
    for (Store& store : stores) {
      tells_atom &= store.rest.factor_of(top.atom) == top.factor;
      for (const Term& term : Affine(store.rest).terms) {
        if (std::abs(term.factor) != step) continue;
        tells_atom &= term.atom == top.atom;
        store.rest = space_.without(store.rest, term.atom);
      }
      store.bytes = reach(store, step);
      base = std::min(base, store.bytes.low);
    }
    for (Store& store : stores) {
      const std::int64_t laps = (store.bytes.low - base) / step;
      const std::int64_t last = base + (laps + 1) * step - store.width;
      if (store.inequalities->highest(store.rest, last) > last) return false;
      tells_atom &= laps == 0;
      store.rest = store.rest.plus(-Wide{laps} * step);
    }
    if (tells_atom) is_known[top.atom] = true;
    return true;
  }

  bool tell_the_block(std::span<const Store> stores, std::vector<bool>& is_known) const {
    const auto is_told = [&](AtomId atom) {
      const std::int64_t value = stores[0].inequalities->range(atom).low;
      return is_known[atom] || std::ranges::all_of(stores, [&](const Store& store) {
               return store.inequalities->range(atom).low == value &&
                      store.inequalities->range(atom).high == value;
             });
    };
    std::int64_t blocks = 1;
    for (auto atom = static_cast<AtomId>(space_.size()); atom-- > 0;) {
      const Atom& own = space_[atom];
      if (own.kind == Atom::Kind::quotient && is_told(atom) && is_told(atom + 1)) {
        // Its dividend is known, and with that each term in turn that steps clear of the rest.
        for (Affine rest = own.first; !rest.is_constant();) {
          const Term top = std::ranges::max(rest.terms, {},
                                            [](const Term& term) { return std::abs(term.factor); });
          rest = space_.without(rest, top.atom);
          if (std::abs(top.factor) <= rest.high() - rest.low()) break;
          is_known[top.atom] = true;
        }
      }
      if (own.kind == Atom::Kind::variable && own.number < Wide{first_thread} && is_told(atom))
        blocks *= own.range.high + 1;
    }
    return blocks == grid_[0] * grid_[1] * grid_[2];
  }

  const Space& space_;
  const Triple& grid_;
};

bool keep_blocks_apart(LaunchContext& context, std::span<const LinearAccess* const> stores) {
  const Ownership ownership(context);
  std::vector<Ownership::Store> parts;
  for (const LinearAccess* each : stores)
    parts.push_back({&each->condition.inequalities(), each->offset, each->access.width});
  if (ownership.holds(parts)) return true;

  std::deque<Inequalities> deeper;
  std::vector<Ownership::Store> digits;
  parts.clear();
  for (const LinearAccess* each : stores) {
    Inequalities& inequalities = deeper.emplace_back(each->condition.inequalities());
    if (!inequalities.deepen(each->offset)) continue;
    const Affine in_digits =
        context.space().in_digits(each->offset, inequalities.atoms_with(each->offset));
    parts.push_back({&inequalities, inequalities.settled(each->offset), each->access.width});
    digits.push_back({&inequalities, inequalities.settled(in_digits), each->access.width});
  }
  return parts.empty() || ownership.holds(parts) || ownership.holds(digits);
}

/// Whether a thread of this block is found to touch a byte.
bool touches(LaunchContext& context, const Access& access, const Point& block, Wide byte) {
  Search search = context.search(access);
  search.stay_in_block(block);
  const Wide enough = byte - access.width + 1;
  const auto best = search.climb(
      [&]() -> std::optional<Wide> {
        const std::optional<std::int64_t> offset = context.evaluator().value(access.offset);
        return offset && *offset <= byte ? offset : std::nullopt;
      },
      enough);
  return best && best->score >= enough;
}

/// Looks for a byte that two blocks both read and rewrite. It pairs the first block with its
/// neighbours, and with the blocks to which a remainder may give the same index.
std::optional<Ruling> find_collision(LaunchContext& context, const Access& store) {
  const std::span<const LinearAccess> accesses = context.accesses(store.pointer);
  const auto does = [&](Access::Kind kind, const Point& block, Wide byte) {
    return std::ranges::any_of(accesses, [&](const LinearAccess& each) {
      return each.access.kind == kind && each.offset.low() <= byte &&
             touches(context, each.access, block, byte);
    });
  };
  std::vector<std::int64_t> distances{1};
  for (AtomId atom = 0; atom < context.space().size(); ++atom) {
    if (context.space()[atom].kind == Atom::Kind::quotient)
      distances.push_back(context.space()[atom].number);
  }
  const Point first(first_thread);
  for (std::size_t axis = 0; axis < first_thread; ++axis) {
    for (const std::int64_t distance : distances) {
      if (distance >= context.launch.grid[axis]) continue;
      Point second = first;
      second[axis] = distance;
      Search search = context.search(store);
      search.stay_in_block(second);
      const auto any =
          search.sample([&] { return context.evaluator().value(store.offset); }, -largest);
      if (!any || !does(Access::Kind::store, first, any->score) ||
          !does(Access::Kind::load, first, any->score) ||
          !does(Access::Kind::load, second, any->score))
        continue;
      return ruling_on(store, Verdict::suspect, Rule::aliasing,
                       concat("blocks 0 and ", distance, " along ", std::string(1, "xyz"[axis]),
                              " both read and rewrite byte ", static_cast<std::int64_t>(any->score),
                              " without atomics"));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Ruling> find_race(LaunchContext& context, std::size_t pointer) {
  const std::span<const LinearAccess> accesses = context.accesses(pointer);
  if (std::ranges::none_of(accesses, [](const LinearAccess& each) {
        return each.access.kind == Access::Kind::load;
      }))
    return std::nullopt;
  std::vector<const LinearAccess*> stores;
  for (const LinearAccess& each : accesses) {
    if (each.access.kind == Access::Kind::store && !each.offset.is_open) stores.push_back(&each);
  }
  if (stores.empty() || keep_blocks_apart(context, stores)) return std::nullopt;
  for (std::size_t i = 0;
       i < std::min(stores.size(), limits::race_searches) && !context.summary.may_lock; ++i) {
    if (std::optional<Ruling> race = find_collision(context, stores[i]->access)) return race;
  }
  return ruling_on(stores[0]->access, Verdict::undecided, Rule::aliasing,
                   "it is read and rewritten, and two blocks may do so at one element");
}

}  // namespace strideguard::ir
