#include "prove/linearize.hpp"
#include "witness/evaluate.hpp"

// The part of the Linearizer that turns comparisons and loops into linear inequalities, which are
// the only conditions that the proof can use. An inequality is held as an affine expression that is
// not negative, so `i < 2000` becomes `1999 - i >= 0`.
//
// A loop's counter is bounded by trip-count analysis. In `for (k = 0; k < 100; k += 32)`, k is 32 c
// for a counter c. The loop goes round again while `32 c + 32 < 100`, so c is in 0..3. That range
// holds only if k cannot wrap around, and Iterations::needs lists what must be proved to rule that
// out.

namespace strideguard::ir {
namespace {

using Relation = LoopTest::Relation;

Comparison all_of(const Space& space, std::initializer_list<Affine> inequalities,
                  bool is_negated = false) {
  Comparison result{.is_negated = is_negated};
  for (const Affine& inequality : inequalities) {
    if (inequality.is_open) return {.inequalities = {inequality}, .is_open = true};
    if (inequality.high() < 0) return {.is_negated = !is_negated};
    if (inequality.low() < 0) result.inequalities[result.count++] = space.tightened(inequality);
  }
  return result;
}

}  // namespace

std::optional<bool> Linearizer::truth(Id id) {
  if (truths_[id] == Truth::not_asked) {
    const Node& node = expressions_[id];
    std::optional<bool> known;
    if (node.op == Op::bit_and || node.op == Op::bit_or || node.op == Op::bit_xor) {
      const std::optional<bool> left = truth(node.operands[0]);
      const bool decisive = node.op == Op::bit_or;
      const bool is_settled = node.op != Op::bit_xor && left == decisive;
      const std::optional<bool> right = is_settled ? left : truth(node.operands[1]);
      if (left && right) known = node.op == Op::bit_xor ? left != right : right;
      if (node.op != Op::bit_xor && right == decisive) known = decisive;
    } else if (node.op != Op::runs) {
      const Comparison& test = comparison(id);
      if (!test.is_open && test.count == 0) known = !test.is_negated;
    }
    truths_[id] = !known ? Truth::varies : *known ? Truth::always : Truth::never;
  }
  return truths_[id] == Truth::varies ? std::nullopt : std::optional(truths_[id] == Truth::always);
}

const Comparison& Linearizer::comparison(Id id) {
  if (comparisons_[id] == nullptr) {
    Comparison* const test =
        std::pmr::polymorphic_allocator<>(&space_.memory()).new_object<Comparison>();
    try {
      *test = compare(expressions_[id]);
    } catch (const TooLarge&) {
      test->is_open = true;
    }
    comparisons_[id] = test;
  }
  return *comparisons_[id];
}

Comparison Linearizer::compare(const Node& node) {
  if (operand_count(node.op) == 0) {
    if (formula_of(node) != nullptr) return {.is_open = true};
    const std::optional<std::int64_t> fixed = fixed_value(node, launch_);
    return {.is_negated = fixed == 0, .is_open = !fixed};
  }
  if (node.op == Op::truncate)
    return all_of(space_, {masked(value(node.operands[0]), 1, 64).plus(-1)});
  if (node.op != Op::equal && node.op != Op::less && node.op != Op::signed_less &&
      node.op != Op::bit_xor) {
    return {.is_open = true};
  }
  const Affine left = exact(node.operands[0], true);
  const Affine right = exact(node.operands[1], true);
  const Affine gap = space_.sum(right, left, -1);
  if (left.is_open || right.is_open) return {.inequalities = {gap}, .is_open = true};
  if (node.op == Op::signed_less) return all_of(space_, {gap.plus(-1)});
  if (node.op != Op::less)
    return all_of(space_, {gap, space_.times(gap, -1)}, node.op == Op::bit_xor);
  if (const Comparison test = compare_unsigned(left, right); !test.is_open) return test;
  return all_of(
      space_,
      {space_.sum(exact(node.operands[1], false), exact(node.operands[0], false), -1).plus(-1)});
}

/// The unsigned comparison `left < right`, of operands that are given as signed numbers. The sign
/// of one must be known. A negative number is larger than any that is not.
Comparison Linearizer::compare_unsigned(const Affine& left, const Affine& right) {
  const Affine is_below = space_.sum(right, left, -1).plus(-1);
  if (right.low() >= 0) return all_of(space_, {left, is_below});
  if (left.low() >= 0) return all_of(space_, {right, space_.negation(is_below)}, true);
  if (right.high() < 0)
    return all_of(space_, {space_.negation(left), space_.negation(is_below)}, true);
  if (left.high() < 0) return all_of(space_, {space_.negation(right), is_below});
  return {.is_open = true};
}

/// Adds a gap and a step to `gaps`, if the test holds exactly while gap - step * counter is not
/// negative. A test of any other kind is left out.
void Linearizer::add_test(const LoopTest& test, Iterations& loop,
                          std::vector<std::pair<Affine, std::int64_t>>& gaps) {
  const int bits = expressions_[test.first].bits;
  const Affine step = value(test.step);
  if (!step.is_constant() || step.constant == 0) return;
  const int sign = step.constant > 0 ? 1 : -1;
  const std::int64_t pace = sign * step.constant;
  const bool is_wide = bits > 32;
  const bool is_equality = test.relation == Relation::differs;
  const auto side = [&](Id id) {
    return is_equality ? value(id) : exact(id, test.is_signed || is_wide);
  };
  const Affine first = side(test.first);
  const Affine limit = side(test.limit);
  Affine gap = space_.times(space_.sum(limit, first, -1), sign);
  if (first.is_open || limit.is_open) return;

  std::vector<Affine> needs;
  if (is_equality) {
    if (gap.is_constant() && bits < 62) gap = Affine::of(as_unsigned(gap.constant, bits));
    if (gap.divisor() % pace != 0 || gap.high() >= Wide{1} << bits) return;
    needs = {gap};
    gap = gap.plus(-1);
  } else {
    if ((test.relation == Relation::below || test.relation == Relation::at_most) != (sign > 0))
      return;
    const int strict = test.relation == Relation::below || test.relation == Relation::above ? 1 : 0;
    gap = gap.plus(-strict);
    // The value that ends the loop must not have wrapped.
    const Wide lowest = test.is_signed ? -(Wide{1} << (bits - 1)) : 0;
    const Wide edge = std::clamp<Wide>(sign > 0 ? lowest + (Wide{1} << bits) - 1 : lowest,
                                       -largest / 2, largest / 2);
    needs = {space_.times(limit.plus(-edge), -sign).plus(strict - pace)};
    if (is_wide && !test.is_signed) needs.insert(needs.end(), {first, limit});
  }
  std::ranges::copy_if(needs, std::back_inserter(loop.needs),
                       [](const Affine& need) { return need.low() < 0; });
  gaps.emplace_back(gap, pace);
}

const Iterations& Linearizer::iterations(std::size_t number) {
  if (loops_[number]) return *loops_[number];
  const Loop& source = summary_.loops[number];
  Iterations loop;
  try {
    std::vector<std::pair<Affine, std::int64_t>> gaps;
    for (const LoopTest& test : source.tests) {
      const std::size_t before = gaps.size();
      add_test(test, loop, gaps);
      // A single launch may be able to follow the test, unless an open value is part of it.
      const auto is_open = [&](Id id) { return expressions_.is_open(id); };
      if (gaps.size() == before &&
          std::ranges::none_of(std::array{test.first, test.step, test.limit}, is_open))
        require_one_launch();
    }
    loop.may_end_sooner = source.has_other_exits || gaps.size() < source.tests.size();
    std::int64_t most = largest;
    for (const auto& [gap, pace] : gaps)
      most = std::min(most, std::max<std::int64_t>(floor_divide(gap.high(), pace) + 1, 0));
    const auto variable = static_cast<std::int64_t>(first_counter + number);
    loop.counter =
        gaps.empty()
            ? open()
            : space_.add({.kind = Atom::Kind::variable, .range = {0, most}, .number = variable});
    for (const auto& [gap, pace] : gaps) {
      const Affine inequality = space_.sum(gap, loop.counter.plus(-1), -pace);
      if (most > 0 && inequality.low() < 0)
        loop.inequalities.push_back(space_.tightened(inequality));
    }
  } catch (const TooLarge&) {
    require_one_launch();
    loop = {.counter = open(), .may_end_sooner = true};
  }
  return loops_[number].emplace(std::move(loop));
}

}  // namespace strideguard::ir
