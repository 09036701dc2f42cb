#include "read/llvm/unifier.hpp"

// A part that depends only on the thread's id is first written as a sum of multiples of its bits,
// since LLVM spells such parts in many ways: with t below 2, `t | 14` and `t + 12` differ by 2.

namespace strideguard::ir {

Id Unifier::thread_bit(int bit) {
  const Id thread = built_.leaf(Op::thread, 32, 0);
  const Id moved = built_.binary(Op::shift_right, thread, built_.constant(32, bit));
  return built_.binary(Op::bit_and, moved, built_.constant(32, 1));
}

Id Unifier::plus_multiple(Id sum, Id bit, std::uint64_t factor) {
  const int bits = built_[sum].bits;
  const Id wide = built_.resized(Op::zero_extend, bit, bits);
  const Id times = built_.constant(bits, static_cast<std::int64_t>(factor));
  return built_.binary(Op::add, sum, built_.binary(Op::multiply, wide, times));
}

/// An expression as the sum of another and a constant.
std::pair<Id, std::uint64_t> Unifier::split(Id id) {
  const Node node = built_[id];
  if (const ThreadTables::Table& table = tables_.of(id); !table.empty()) {
    const auto rise = [&](std::size_t thread, std::size_t bit) {
      return static_cast<std::uint64_t>(table[thread | bit]) - table[thread & ~bit];
    };
    Id rest = built_.constant(node.bits, 0);
    for (std::size_t bit = 1; bit < table.size(); bit *= 2) {
      for (std::size_t thread = 0; thread < table.size(); ++thread) {
        if (rise(thread, bit) != rise(0, bit)) return {id, 0};
      }
      rest = plus_multiple(rest, thread_bit(std::countr_zero(bit)), rise(0, bit));
    }
    return {rest, table[0]};
  }
  if (node.op != Op::add || !built_.constant_in(node.operands[1])) return {id, 0};
  const auto [rest, constant] = split(node.operands[0]);
  return {rest, constant + built_[node.operands[1]].value};
}

/// The choice between two nodes of one operation, as that operation on choices.
std::optional<Id> Unifier::by_operands(Id zero, Id one) {
  const Node a = built_[zero];
  const Node b = built_[one];
  const int count = operand_count(a.op);
  if (a.op != b.op || (!tables_.of(zero).empty() && !tables_.of(one).empty())) return std::nullopt;
  if (count == 0 && !built_.is_open(zero)) return std::nullopt;
  if (count == 0) {
    const Id leaf = built_.fresh(a.op, a.bits);
    if (a.op == Op::loaded) built_.define(leaf, chosen(zero, one));
    return leaf;
  }
  if (built_[a.operands[0]].bits != built_[b.operands[0]].bits) return std::nullopt;
  if (count == 1) return built_.resized(a.op, either(a.operands[0], b.operands[0]), a.bits);
  // A choice inside both factors of a product would make it a product of two variables.
  const bool is_sum = a.op == Op::add || a.op == Op::subtract;
  const bool keeps_factor =
      a.op == Op::multiply && a.operands[0] == b.operands[0] && !built_.constant_in(a.operands[1]);
  if (count != 2 || (!is_sum && !keeps_factor && a.operands[1] != b.operands[1]))
    return std::nullopt;
  const Id left = either(a.operands[0], b.operands[0]);
  return built_.binary(a.op, left, either(a.operands[1], b.operands[1]));
}

Id Unifier::unified(Id zero, Id one) {
  if (const int bits = built_[zero].bits; bits > 1) {
    const auto [zero_rest, zero_constant] = split(zero);
    const auto [one_rest, one_constant] = split(one);
    if (zero_rest != zero || one_rest != one) {
      const Id sum = plus_multiple(either(zero_rest, one_rest), bit_, one_constant - zero_constant);
      return built_.binary(Op::add, sum,
                           built_.constant(bits, static_cast<std::int64_t>(zero_constant)));
    }
  }
  if (const std::optional<Id> inner = by_operands(zero, one)) return *inner;
  return chosen(zero, one);
}

Id Unifier::chosen(Id zero, Id one) {
  return built_.select(built_.binary(Op::equal, bit_, built_.constant(32, 0)), zero, one);
}

Id Unifier::either(Id zero, Id one) {
  if (zero == one) return zero;
  if (const auto known = known_.find({zero, one}); known != known_.end()) return known->second;
  const Id result = unified(zero, one);
  return known_[{zero, one}] = result;
}

}  // namespace strideguard::ir
