#include "witness/ranges.hpp"

#include <bit>

namespace strideguard::ir {
namespace {

Bounds single(std::int64_t value) {
  return {value, value, std::countr_zero(static_cast<std::uint64_t>(value))};
}

Bounds whole_type(int bits, int zeros = 0) {
  const std::int64_t lowest = wrapped(std::uint64_t{1} << (bits - 1), bits);
  return {lowest, ~lowest, zeros};
}

/// The range, unless some of it would wrap around.
Bounds fitted(Wide low, Wide high, int bits, int zeros) {
  const Bounds whole = whole_type(bits, std::min(zeros, 64));
  if (low < whole.low || high > whole.high) return whole;
  return {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high), whole.zeros};
}

Bounds truth(bool is_sure, bool is_impossible) {
  return {is_impossible ? 0 : -1, is_sure ? -1 : 0};
}

/// The range of the same bits when they are read with no sign.
std::pair<Wide, Wide> without_sign(Bounds range, int bits) {
  if (range.low < 0 && range.high >= 0) return {0, as_unsigned(-1, bits)};
  return {as_unsigned(range.low, bits), as_unsigned(range.high, bits)};
}

/// The bits that are 1 in every value of a range, and those that are in some.
std::pair<std::uint64_t, std::uint64_t> known_bits(Bounds range) {
  const auto low = static_cast<std::uint64_t>(range.low);
  const int differing = static_cast<int>(std::bit_width(low ^ range.high));
  const std::uint64_t open = differing == 64 ? UINT64_MAX : (std::uint64_t{1} << differing) - 1;
  const std::uint64_t zeros =
      range.zeros >= 64 ? UINT64_MAX : (std::uint64_t{1} << range.zeros) - 1;
  return {low & ~open, (low | open) & ~zeros};
}

Bounds of_bitwise(const Node& node, Bounds a, Bounds b) {
  const auto [sure_a, may_a] = known_bits(a);
  const auto [sure_b, may_b] = known_bits(b);
  const std::uint64_t sure = node.op == Op::bit_and  ? sure_a & sure_b
                             : node.op == Op::bit_or ? sure_a | sure_b
                                                     : (sure_a & ~may_b) | (sure_b & ~may_a);
  const std::uint64_t may = node.op == Op::bit_and  ? may_a & may_b
                            : node.op == Op::bit_or ? may_a | may_b
                                                    : (may_a | may_b) & ~(sure_a & sure_b);
  const int zeros = std::countr_zero(may);
  if ((sure ^ may) >> 63 != 0) return whole_type(node.bits, zeros);
  Bounds result{static_cast<std::int64_t>(sure), static_cast<std::int64_t>(may), zeros};
  for (const Bounds& each : {a, b}) {
    if (node.op == Op::bit_and && each.low >= 0) result.high = std::min(result.high, each.high);
  }
  return result;
}

Bounds of_product(int bits, Bounds a, Wide low, Wide high, int zeros) {
  const auto [least, most] = std::minmax({a.low * low, a.low * high, a.high * low, a.high * high});
  return fitted(least, most, bits, a.zeros + zeros);
}

/// A shift, a quotient or a remainder, by a number that is the same throughout the box.
Bounds by_number(const Node& node, Bounds a, std::int64_t number) {
  const bool is_shift = node.op <= Op::signed_shift_right;
  if (is_shift ? number < 0 || number >= node.bits : number <= 0) return whole_type(node.bits);
  if (node.op == Op::shift_left) {
    const Wide factor = Wide{1} << number;
    return of_product(node.bits, a, factor, factor, static_cast<int>(number));
  }
  const bool is_signed = node.op == Op::signed_shift_right || node.op == Op::signed_divide ||
                         node.op == Op::signed_remainder;
  const auto [low, high] =
      is_signed ? std::pair<Wide, Wide>(a.low, a.high) : without_sign(a, node.bits);
  if (is_shift)
    return fitted(low >> number, high >> number, node.bits,
                  std::max(a.zeros - static_cast<int>(number), 0));
  if (node.op <= Op::signed_divide) return fitted(low / number, high / number, node.bits, 0);
  const int zeros = std::min(a.zeros, single(number).zeros);
  if (low / number == high / number) return fitted(low % number, high % number, node.bits, zeros);
  return {low < 0 ? 1 - number : 0, high > 0 ? number - 1 : 0, zeros};
}

Bounds of_binary(const Node& node, int operand_bits, Bounds a, Bounds b) {
  const int zeros = std::min(a.zeros, b.zeros);
  const bool has_no_sign = a.low >= 0 && b.low >= 0;
  switch (node.op) {
    case Op::add:
      return fitted(Wide{a.low} + b.low, Wide{a.high} + b.high, node.bits, zeros);
    case Op::subtract:
      return fitted(Wide{a.low} - b.high, Wide{a.high} - b.low, node.bits, zeros);
    case Op::multiply:
      return of_product(node.bits, a, b.low, b.high, b.zeros);
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
      return of_bitwise(node, a, b);
    case Op::min:
    case Op::signed_min:
      if (node.op == Op::min && !has_no_sign) break;
      return {std::min(a.low, b.low), std::min(a.high, b.high), zeros};
    case Op::max:
    case Op::signed_max:
      if (node.op == Op::max && !has_no_sign) break;
      return {std::max(a.low, b.low), std::max(a.high, b.high), zeros};
    case Op::equal:
      return truth(false, a.high < b.low || b.high < a.low);
    case Op::signed_less:
      return truth(a.high < b.low, a.low >= b.high);
    case Op::less: {
      const auto [left, right] =
          std::pair(without_sign(a, operand_bits), without_sign(b, operand_bits));
      return truth(left.second < right.first, left.first >= right.second);
    }
    default:
      return b.is_single() ? by_number(node, a, b.low) : whole_type(node.bits);
  }
  return {std::min(a.low, b.low), std::max(a.high, b.high), zeros};  // It is one of the two.
}

}  // namespace

void RangeEvaluator::move_to(const Box& box) {
  box_ = &box;
  ++moment_;
}

Bounds RangeEvaluator::value(Id id) {
  if (memos_[id].first != moment_) {
    const Bounds found = compute(id);
    memos_[id] = {moment_, found.is_single() ? single(found.low) : found};
  }
  return memos_[id].second;
}

Bounds RangeEvaluator::compute(Id id) {
  const Expressions& expressions = summary_.expressions;
  const Node& node = expressions[id];
  const auto variable = [&](std::size_t first) {
    return Bounds{box_->low[first + node.value], box_->high[first + node.value]};
  };
  switch (node.op) {
    case Op::block:
      return variable(first_block);
    case Op::thread:
      return variable(first_thread);
    case Op::counter:
      return variable(first_counter);
    case Op::runs: {
      const Bounds count = variable(first_counter);
      const auto has_ended = [&](const LoopTest& test) {
        return has_surely_ended(test, count.low);
      };
      return truth(
          count.high == 0,
          count.low > 0 && std::ranges::any_of(summary_.loops[node.value].tests, has_ended));
    }
    case Op::loaded: {
      const std::optional<Id> meaning = expressions.meaning_of(id);
      return meaning ? value(*meaning) : whole_type(node.bits);
    }
    case Op::read:
      return of_read(node);
    case Op::select: {
      const Bounds condition = value(node.operands[0]);
      if (condition.is_single()) return value(node.operands[condition.is_false() ? 2 : 1]);
      const auto [a, b] = std::pair(value(node.operands[1]), value(node.operands[2]));
      return {std::min(a.low, b.low), std::max(a.high, b.high), std::min(a.zeros, b.zeros)};
    }
    default:
      break;
  }
  if (operand_count(node.op) == 0) {
    const std::optional<std::int64_t> fixed = fixed_value(node, launch_);
    return fixed ? single(*fixed) : whole_type(node.bits);
  }
  const Bounds a = value(node.operands[0]);
  const Bounds b = operand_count(node.op) == 2 ? value(node.operands[1]) : single(0);
  if (a.is_single() && b.is_single()) {
    const std::optional<std::int64_t> exact = expressions.apply(node, a.low, b.low);
    return exact ? single(*exact) : whole_type(node.bits);
  }
  const int operand_bits = expressions[node.operands[0]].bits;
  if (operand_count(node.op) == 2) return of_binary(node, operand_bits, a, b);
  if (node.op != Op::zero_extend) return fitted(a.low, a.high, node.bits, a.zeros);
  const auto [low, high] = without_sign(a, operand_bits);
  return fitted(low, high, node.bits, a.zeros);
}

Bounds RangeEvaluator::of_read(const Node& node) {
  const Bounds address = value(node.operands[0]);
  const std::optional<std::int64_t> base =
      fixed_value({.op = Op::pointer, .value = node.value}, launch_);
  const auto offset = [&](std::int64_t each) { return std::max<std::int64_t>(each, 0) - *base; };
  const auto found = base ? contents_.extremes(node.value, node.bits / 8, offset(address.low),
                                               offset(address.high))
                          : std::nullopt;
  return found ? Bounds{found->low, found->high} : whole_type(node.bits);
}

/// Whether the test fails, in every thread of the box, one of the first `times` times.
bool RangeEvaluator::has_surely_ended(const LoopTest& test, std::int64_t times) {
  using Relation = LoopTest::Relation;
  const int bits = summary_.expressions[test.first].bits;
  const auto [first, step, limit] =
      std::array{value(test.first), value(test.step), value(test.limit)};
  const auto as_compared = [&](Bounds each) {
    return test.is_signed ? std::pair<Wide, Wide>(each.low, each.high) : without_sign(each, bits);
  };
  const auto [start, end] = std::pair(as_compared(first), as_compared(limit));
  const auto [type_low, type_high] = as_compared(whole_type(bits));
  // The variable is bounded as if it never wrapped. That holds if its step cannot jump from before
  // the limit to past the end of its type.
  const Wide least = start.first + Wide{step.low} * (times - 1);
  const Wide most = start.second + Wide{step.high} * (times - 1);
  const bool rises = step.low >= 0 && end.second + step.high <= type_high;
  const bool falls = step.high <= 0 && end.first + step.low >= type_low;
  switch (test.relation) {
    case Relation::below:
      return start.first >= end.second || (rises && least >= end.second);
    case Relation::at_most:
      return start.first > end.second || (rises && least > end.second);
    case Relation::above:
      return start.second <= end.first || (falls && most <= end.first);
    case Relation::at_least:
      return start.second < end.first || (falls && most < end.first);
    default:
      break;
  }
  if (!step.is_single() || step.low == 0) return false;
  const Wide nearest = step.low > 0 ? end.first - start.second : start.first - end.second;
  const Wide farthest = step.low > 0 ? end.second - start.first : start.second - end.first;
  const Wide stride = step.low > 0 ? Wide{step.low} : -Wide{step.low};
  const bool meets = stride == 1 || (nearest == farthest && nearest % stride == 0);
  return meets && nearest >= 0 && farthest <= stride * (times - 1);
}

}  // namespace strideguard::ir
