#include "prove/linearize.hpp"

#include <bit>
#include <numeric>

#include "witness/evaluate.hpp"

// The linearisation of values, with a rule for each operation. conditions.cpp has comparisons and
// loops. Some examples:
//   thread & 31, for 128 threads      is exactly t0 + 2 t1 + 4 t2 + 8 t3 + 16 t4
//   i * j, with both in 0..3          is a new atom in 0..9
//   512 b in 32 bits, sign-extended   is 512 b - 2^32 w if b can reach 2^22, where the atom w
//                                     counts the wrap-arounds

namespace strideguard::ir {
namespace {

using Kind = Atom::Kind;

std::int64_t power_of_two(int exponent) { return narrowed(Wide{1} << exponent); }

}  // namespace

Linearizer::Linearizer(const Summary& summary, const Launch& launch, Space& space,
                       const SizeRange* range)
    : summary_(summary),
      expressions_(summary.expressions),
      launch_(launch),
      space_(space),
      values_(expressions_.size(), &space.memory()),
      comparisons_(expressions_.size(), &space.memory()),
      truths_(expressions_.size(), &space.memory()),
      loops_(summary.loops.size()),
      range_(range) {
  if (range != nullptr) add_sizes();
}

Affine Linearizer::value(Id id) {
  if (values_[id] != nullptr) return *values_[id];
  Affine affine;
  const int bits = expressions_[id].bits;
  try {
    affine = compute(id);
    if (affine.is_constant()) affine.constant = wrapped(affine.constant, bits);
  } catch (const TooLarge&) {
    // Only the range of the type is kept. Such a value is most likely a hash, of which a mask or a
    // remainder may yet make an index.
    affine =
        bits <= 32 && !expressions_.is_open(id) ? bounded(id, 0, (Wide{1} << bits) - 1) : open();
  }
  values_[id] = std::pmr::polymorphic_allocator<>(&space_.memory()).new_object<Affine>(affine);
  return affine;
}

Affine Linearizer::compute(Id id) {
  const Node& node = expressions_[id];
  if (node.bits == 1) return choice(id, Affine::of(-1), {});
  const auto [a, b, c] = node.operands;
  switch (node.op) {
    case Op::thread:
      return thread_id(node.value);
    case Op::block:
      return block_id(node.value);
    case Op::counter:
      return iterations(node.value).counter;
    case Op::truncate:
      return value(a);
    case Op::zero_extend:
      return exact(a, false);
    case Op::sign_extend:
      return exact(a, true);
    case Op::select: {
      if (const std::optional<bool> known = truth(a)) return value(*known ? b : c);
      return choice(a, value(b), value(c));
    }
    default:
      break;
  }
  if (operand_count(node.op) == 0) {
    if (const Formula* formula = formula_of(node)) return value_of(*formula);
    const std::optional<std::int64_t> fixed = fixed_value(node, launch_);
    return fixed ? Affine::of(*fixed) : open();
  }

  const Affine left = value(a);
  const Affine right = value(b);
  if (left.is_constant() && right.is_constant()) {
    const std::optional<std::int64_t> result =
        expressions_.apply(node, left.constant, right.constant);
    return result ? Affine::of(*result) : open();
  }
  const bool is_signed = node.op == Op::signed_shift_right || node.op == Op::signed_divide ||
                         node.op == Op::signed_remainder || node.op == Op::signed_min ||
                         node.op == Op::signed_max;
  switch (node.op) {
    case Op::add:
      return with_remainders(space_.sum(left, right));
    case Op::subtract:
      return with_remainders(space_.sum(left, right, -1));
    case Op::multiply:
      return product(id, left, right);
    case Op::shift_left:
    case Op::shift_right:
    case Op::signed_shift_right: {
      if (!right.is_constant() || right.constant < 0 || right.constant >= node.bits) return open();
      // This leaves the sign, as does a shift by 61, since no number here is larger.
      if (node.op == Op::signed_shift_right && right.constant == 63 && !left.is_open)
        return space_.divide(left, largest).quotient;
      const std::int64_t factor = power_of_two(static_cast<int>(right.constant));
      if (node.op == Op::shift_left) return space_.times(left, factor);
      if (!left.is_open && !is_signed && node.bits == 64 && left.low() < 0) {
        // As unsigned, a negative number is 2^64 larger, which fits here only after the shift.
        const std::int64_t lap = power_of_two(64 - static_cast<int>(right.constant));
        const Affine sign = space_.divide(left, std::max(-left.low(), left.high() + 1)).quotient;
        return space_.sum(space_.divide(left, factor).quotient, sign, -lap);
      }
      if (!left.is_open) return space_.divide(exact(a, is_signed), factor).quotient;
      return left.step() % factor == 0 ? space_.shrunk(left, factor) : open();
    }
    case Op::min:
    case Op::signed_min:
      return least(exact(a, is_signed), exact(b, is_signed));
    case Op::max:
    case Op::signed_max:
      return space_.times(
          least(space_.times(exact(a, is_signed), -1), space_.times(exact(b, is_signed), -1)), -1);
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
      return bitwise(id);
    default:
      return division(id, exact(a, is_signed), exact(b, is_signed));
  }
}

/// Rewrites x - x / d * d as x % d, for a constant d, if that narrows the expression's range.
Affine Linearizer::with_remainders(const Affine& affine) const {
  const auto is_taken_off = [&](const Term& term) {
    return term.factor < 0 && space_[term.atom].kind == Kind::quotient;
  };
  if (std::ranges::none_of(affine.terms, is_taken_off)) return affine;
  const Affine digits = space_.in_digits(affine, space_.atoms_in(affine));
  return digits.high() - digits.low() < affine.high() - affine.low() ? digits : affine;
}

Affine Linearizer::block_id(std::size_t axis) {
  std::optional<Affine>& id = blocks_[axis];
  if (!id) {
    id = space_.add({.kind = Kind::variable,
                     .range = {0, launch_.grid[axis] - 1},
                     .number = static_cast<std::int64_t>(axis)});
  }
  return *id;
}

/// A thread's id. It has an atom for each bit if the block's size is a power of two, since Triton
/// builds its layouts from those bits.
Affine Linearizer::thread_id(std::size_t axis) {
  const auto size = static_cast<std::uint64_t>(launch_.block[axis]);
  const auto variable = static_cast<std::int64_t>(first_thread + axis);
  if (!std::has_single_bit(size)) {
    return space_.add(
        {.kind = Kind::variable, .range = {0, launch_.block[axis] - 1}, .number = variable});
  }
  Affine id;
  for (int bit = 0; bit < std::countr_zero(size); ++bit) {
    const Affine one =
        space_.add({.kind = Kind::thread_bit, .range = {0, 1}, .number = variable, .bit = bit});
    id = space_.sum(id, one, power_of_two(bit));
  }
  return id;
}

/// The signed or unsigned number that a node's bits stand for. Unlike value(), it takes off any
/// wrap-arounds.
Affine Linearizer::exact(Id id, bool is_signed) {
  const int bits = expressions_[id].bits;
  const Affine affine = value(id);
  if (bits == 1 && !is_signed) return space_.times(affine, -1);
  const Wide lowest = is_signed ? -(Wide{1} << (bits - 1)) : 0;
  if (affine.is_open || (affine.low() >= lowest && affine.high() < lowest + (Wide{1} << bits)))
    return affine;
  const std::int64_t lap = power_of_two(bits);
  const Affine shifted = affine.plus(-lowest);
  const Range laps{floor_divide(shifted.low(), lap), floor_divide(shifted.high(), lap)};
  if (bits < 32) return space_.divide(shifted, lap).remainder.plus(lowest);
  for (AtomId atom = 0; atom < space_.size(); ++atom) {
    const Atom& known = space_[atom];
    if (known.kind == Kind::laps && known.number == lap && known.first == shifted)
      return space_.sum(affine, space_.affine_of(atom), -lap);
  }
  return space_.sum(
      affine, space_.add({.kind = Kind::laps, .range = laps, .number = lap, .first = shifted}),
      -lap);
}

/// A new atom for a node, which is known to be a multiple of `step` from `low` to `high`.
Affine Linearizer::bounded(Id id, Wide low, Wide high, std::int64_t step, Atom atom) {
  atom.range = {-floor_divide(-narrowed(low), step), floor_divide(narrowed(high), step)};
  atom.number = step;
  atom.node = id;
  return space_.times(space_.add(atom), step);
}

Affine Linearizer::product(Id id, const Affine& left, const Affine& right) {
  if (right.is_constant()) return space_.times(left, right.constant);
  if (left.is_constant()) return space_.times(right, left.constant);
  const std::int64_t step = narrowed(Wide{left.divisor()} * right.divisor());
  if (left.is_open || right.is_open) return open(step);
  if (const std::optional<Affine> scaled = times_size(id, left, right)) return *scaled;
  if (const std::optional<Affine> scaled = times_size(id, right, left)) return *scaled;
  const auto [low, high] =
      std::minmax({Wide{left.low()} * right.low(), Wide{left.low()} * right.high(),
                   Wide{left.high()} * right.low(), Wide{left.high()} * right.high()});
  return bounded(id, low, high, step);
}

Affine Linearizer::division(Id id, const Affine& dividend, const Affine& divisor) {
  const Op op = expressions_[id].op;
  const bool wants_quotient = op == Op::divide || op == Op::signed_divide;
  if (dividend.is_open || divisor.is_open) {
    return open(wants_quotient
                    ? 1
                    : std::max<std::int64_t>(std::gcd(dividend.divisor(), divisor.divisor()), 1));
  }
  if (divisor.high() <= 0) return open();
  if (divisor.is_constant() && (dividend.low() >= 0 || dividend.high() <= 0)) {
    const int sign = dividend.low() >= 0 ? 1 : -1;
    const Space::Division parts = space_.divide(space_.times(dividend, sign), divisor.constant);
    return space_.times(wants_quotient ? parts.quotient : parts.remainder, sign);
  }
  const std::int64_t low = std::min<std::int64_t>(dividend.low(), 0);
  const std::int64_t high = std::max<std::int64_t>(dividend.high(), 0);
  const Atom atom{
      .kind = wants_quotient ? Kind::ratio : Kind::residue, .first = divisor, .second = dividend};
  // The judge assumes that no thread divides by zero. A thread that the path condition keeps away
  // may have a divisor of the wrong sign.
  const std::int64_t min_divisor = std::max<std::int64_t>(divisor.low(), 1);
  const std::int64_t max_left = std::max(divisor.high(), -divisor.low()) - 1;
  if (!wants_quotient) {
    return bounded(id, std::max(low, -max_left), std::min(high, max_left),
                   std::gcd(dividend.divisor(), divisor.divisor()), atom);
  }
  if (divisor.low() < 0) return bounded(id, std::min(low, -high), std::max(high, -low), 1, atom);
  return bounded(id, low / min_divisor, high / min_divisor, 1, atom);
}

Affine Linearizer::bitwise(Id id) {
  const Node& node = expressions_[id];
  Affine left = value(node.operands[0]);
  Affine right = value(node.operands[1]);
  if (left.is_constant()) std::swap(left, right);
  // a | b is a + b - (a & b), and a ^ b is a + b - 2 (a & b).
  const auto from_common = [&](const Affine& common) {
    if (node.op == Op::bit_and) return common;
    return space_.sum(space_.sum(left, right), common, node.op == Op::bit_or ? -1 : -2);
  };
  if (right.is_constant()) return from_common(masked(left, right.constant, node.bits));
  if (left.is_open || right.is_open) return open();
  if (left.low() < 0 || right.low() < 0) throw TooLarge{};

  const auto possible_bits = [](const Affine& affine) {
    const auto below_top = std::bit_ceil(static_cast<std::uint64_t>(affine.high()) + 1) - 1;
    return below_top &
           -(std::uint64_t{1} << std::countr_zero(static_cast<std::uint64_t>(affine.divisor())));
  };
  const std::uint64_t in_both = possible_bits(left) & possible_bits(right);
  if (in_both == 0) return from_common({});
  const std::uint64_t possible =
      node.op == Op::bit_and ? in_both : possible_bits(left) | possible_bits(right);
  return bounded(id, 0, possible, power_of_two(std::countr_zero(possible)));
}

/// `affine & mask`. Each run of ones in the mask picks out a digit, by a quotient and a remainder.
Affine Linearizer::masked(const Affine& affine, std::int64_t mask, int bits) {
  if (mask == 0 || mask == -1) return mask == 0 ? Affine{} : affine;
  if (!affine.is_open && affine.low() == -1 && affine.high() == 0)
    return space_.times(affine, -mask);
  std::uint64_t rest = as_unsigned(mask, bits);
  const std::int64_t lowest = power_of_two(std::countr_zero(rest));
  if (affine.is_open) {
    const bool keeps_all = (mask | (lowest - 1)) == -1 && affine.divisor() % lowest == 0;
    const bool keeps_none =
        mask > 0 && affine.step() % static_cast<std::int64_t>(std::bit_ceil(rest + 1)) == 0;
    return keeps_all ? affine : keeps_none ? Affine::of(affine.constant & mask) : open(lowest);
  }
  Affine result;
  while (rest != 0) {
    const int begin = std::countr_zero(rest);
    const int end = begin + std::countr_one(rest >> begin);
    rest = end == 64 ? 0 : rest >> end << end;
    Affine digit = space_.divide(affine, power_of_two(begin)).quotient;
    const bool fits = digit.low() >= 0 && digit.high() < Wide{1} << (end - begin);
    if (end < bits && !fits) digit = space_.divide(digit, power_of_two(end - begin)).remainder;
    result = space_.sum(result, digit, power_of_two(begin));
  }
  return result;
}

Affine Linearizer::least(const Affine& left, const Affine& right) {
  const std::int64_t step = std::max<std::int64_t>(std::gcd(left.divisor(), right.divisor()), 1);
  if (left.is_open || right.is_open) return open(step);
  const Affine difference = space_.sum(left, right, -1);
  if (difference.high() <= 0) return left;
  if (difference.low() >= 0) return right;
  const Affine first = space_.shrunk(left, step);
  const Affine second = space_.shrunk(right, step);
  const Range range{std::min(first.low(), second.low()), std::min(first.high(), second.high())};
  return space_.times(
      space_.add({.kind = Kind::least, .range = range, .first = first, .second = second}), step);
}

/// A select as an affine expression with no new atom. That exists if the condition and both sides
/// depend only on one expression with two values.
std::optional<Affine> Linearizer::by_one_bit(Id condition, const Affine& if_true,
                                             const Affine& if_false) {
  const Op op = expressions_[condition].op;
  if (op != Op::equal && op != Op::less && op != Op::signed_less) return std::nullopt;
  const Comparison& test = comparison(condition);
  const Affine& inequality = test.inequalities[0];
  if (test.is_open || test.count != 1 || inequality.low() != -1 || inequality.high() != 0)
    return std::nullopt;
  const Affine holds = test.is_negated ? space_.times(inequality, -1) : inequality.plus(1);
  const auto value_if = [&](const Affine& side, int outcome) {
    return space_.sum(side, holds.plus(-outcome), -side.multiple_of(holds));
  };
  const Affine first = value_if(if_true, 1);
  const Affine second = value_if(if_false, 0);
  if (!first.is_constant() || !second.is_constant()) return std::nullopt;
  return space_.sum(second, holds, first.constant - second.constant);
}

Affine Linearizer::choice(Id condition, const Affine& if_true, const Affine& if_false) {
  if (const std::optional<bool> known = truth(condition)) return *known ? if_true : if_false;
  const Node& test_node = expressions_[condition];
  if (test_node.op == Op::equal) {
    // A pipelined loop starts with what its formula would have given anyway.
    const Affine gap =
        space_.sum(exact(test_node.operands[0], true), exact(test_node.operands[1], true), -1);
    const Affine difference = space_.sum(if_true, if_false, -1);
    if (!gap.is_constant() && difference == space_.times(gap, difference.multiple_of(gap)))
      return if_false;
  }
  std::vector<Term> shared;
  std::ranges::copy_if(if_true.terms, std::back_inserter(shared), [&](const Term& term) {
    return if_false.factor_of(term.atom) == term.factor;
  });
  const Affine common = space_.from_terms(shared, if_false.constant);
  Affine first = space_.sum(if_true, common, -1);
  Affine second = space_.sum(if_false, common, -1);
  const std::int64_t step = std::gcd(first.divisor(), second.divisor());
  if (step == 0) return common;
  if (first.is_open || second.is_open) return space_.sum(common, open(step));

  if (const std::optional<Affine> linear = by_one_bit(condition, first, second))
    return space_.sum(common, *linear);
  first = space_.shrunk(first, step);
  second = space_.shrunk(second, step);
  const Range range{std::min(first.low(), second.low()), std::max(first.high(), second.high())};
  return space_.sum(common,
                    space_.add({.kind = Kind::select,
                                .range = range,
                                .node = condition,
                                .first = first,
                                .second = second}),
                    step);
}

}  // namespace strideguard::ir
