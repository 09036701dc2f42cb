#include <algorithm>
#include <queue>
#include <utility>

#include <strideguard/ir/expression.hpp>

// Builds the nodes of expression.hpp, with constant folding and peephole rewrites. Some rewrites
// undo an optimisation of LLVM's that would hide a range from the proof. For example, with a
// divisor d that is no constant, `x / d * d` becomes `x - x % d`: for x = 17 and d = 5, both are
// 15.

namespace strideguard::ir {
namespace {

bool commutes(Op op) {
  return op == Op::add || op == Op::multiply || op == Op::bit_and || op == Op::bit_or ||
         op == Op::bit_xor || op == Op::equal;
}

}  // namespace

std::size_t Expressions::Hash::operator()(const Node& node) const {
  constexpr std::uint64_t golden = 0x9E3779B97F4A7C15;
  std::uint64_t hash =
      (node.value * golden) ^ (static_cast<std::uint64_t>(node.op) << 8) ^ node.bits;
  for (const Id operand : node.operands) hash = (hash ^ operand) * golden;
  return hash ^ (hash >> 32);
}

Id Expressions::intern(const Node& node) {
  const auto [place, is_new] = ids_.try_emplace(node, static_cast<Id>(size()));
  if (!is_new) return place->second;
  Traits traits{.is_open = node.op == Op::loaded || node.op == Op::unknown,
                .is_obscure = node.op == Op::unknown};
  for (int i = 0; i < operand_count(node.op); ++i) {
    traits.is_open |= is_open(node.operands[i]);
    // A select hides nothing in its condition.
    if (node.op != Op::select || i > 0) traits.is_obscure |= is_obscure(node.operands[i]);
    traits.depth = std::max(traits.depth, depth(node.operands[i]) + 1);
  }
  nodes_.push_back(node);
  traits_.push_back(traits);
  return place->second;
}

std::optional<std::int64_t> Expressions::constant_in(Id id) const {
  return nodes_[id].op == Op::constant ? std::optional(nodes_[id].value) : std::nullopt;
}

Id Expressions::leaf(Op op, int bits, std::int64_t value) {
  return intern({.op = op, .bits = static_cast<std::uint8_t>(bits), .value = value});
}

Id Expressions::fresh(Op op, int bits) { return leaf(op, bits, static_cast<std::int64_t>(size())); }

Id Expressions::constant(int bits, std::int64_t value) {
  return leaf(Op::constant, bits, wrapped(value, bits));
}

Id Expressions::resized(Op extension, Id operand, int bits) {
  if (bits == nodes_[operand].bits) return operand;
  const Node node{bits < nodes_[operand].bits ? Op::truncate : extension,
                  static_cast<std::uint8_t>(bits),
                  {operand}};
  const std::optional<std::int64_t> value = constant_in(operand);
  return value ? constant(bits, *apply(node, *value, 0)) : intern(node);
}

/// A simpler expression for a binary operation, if there is one. The caller has already moved the
/// constant operand of a commutative operation to the right.
std::optional<Id> Expressions::simplified(Op op, Id left, Id right) {
  const std::optional<std::int64_t> value = constant_in(right);
  if (value == 0 && (op == Op::multiply || op == Op::bit_and)) return right;
  if (value == 0 && (op == Op::add || op == Op::subtract || op == Op::bit_or)) return left;
  if (value == 1 && op == Op::multiply) return left;
  if (value == -1 && op == Op::bit_and) return left;
  if (value == -1 && op == Op::bit_or) return right;
  if (left == right && (op == Op::bit_and || op == Op::bit_or)) return left;
  // LLVM writes x % d as x - x / d * d where it needs both, and only a remainder has a known range.
  for (const auto& [quotient, divisor] : {std::pair(nodes_[left], right), {nodes_[right], left}}) {
    const bool is_quotient = quotient.op == Op::divide || quotient.op == Op::signed_divide;
    if (op != Op::multiply || value || !is_quotient || quotient.operands[1] != divisor) continue;
    const Op rest = quotient.op == Op::divide ? Op::remainder : Op::signed_remainder;
    return binary(Op::subtract, quotient.operands[0], binary(rest, quotient.operands[0], divisor));
  }
  // LLVM also tests several signs at once: a | b is negative if either is.
  if (const Node merged = nodes_[value ? left : right];
      op == Op::signed_less && merged.op == Op::bit_or) {
    const auto [a, b, unused] = merged.operands;
    if (value == 0) return binary(Op::bit_or, binary(op, a, right), binary(op, b, right));
    if (constant_in(left) == -1) return both(binary(op, left, a), binary(op, left, b));
  }
  const Node& first = nodes_[left];
  if (op == Op::bit_xor && first.op == op && first.operands[1] == right) return first.operands[0];
  return std::nullopt;
}

Id Expressions::binary(Op op, Id left, Id right) {
  if (commutes(op) && constant_in(left)) std::swap(left, right);
  const bool compares = op == Op::equal || op == Op::less || op == Op::signed_less;
  const Node node{op, compares ? std::uint8_t{1} : nodes_[left].bits, {left, right}};
  if (constant_in(left) && constant_in(right)) {
    if (const auto value = apply(node, nodes_[left].value, nodes_[right].value)) {
      return constant(node.bits, *value);
    }
  }
  const std::optional<Id> simpler = simplified(op, left, right);
  return simpler ? *simpler : intern(node);
}

Id Expressions::select(Id condition, Id if_true, Id if_false) {
  if (const auto value = constant_in(condition)) return *value != 0 ? if_true : if_false;
  if (if_true == if_false) return if_true;
  const std::uint8_t bits = nodes_[if_true].bits;
  if (bits > 1) return intern({Op::select, bits, {condition, if_true, if_false}});
  // Both sides are conditions. They often differ only in a number that they compare, as a pipelined
  // loop's masks do, and the select then moves inside the comparison.
  const Node a = nodes_[if_true];
  const Node b = nodes_[if_false];
  if (a.op == b.op && operand_count(a.op) == 2 && a.operands[1] == b.operands[1]) {
    return binary(a.op, select(condition, a.operands[0], b.operands[0]), a.operands[1]);
  }
  for (const int side : {0, 1}) {
    if (b.op != Op::bit_and || b.operands[side] != if_true) continue;
    return both(if_true, binary(Op::bit_or, condition, b.operands[1 - side]));
  }
  if (constant_in(if_true) == -1) return binary(Op::bit_or, condition, if_false);
  if (constant_in(if_false) == -1) return binary(Op::bit_or, negation(condition), if_true);
  const Id first = both(condition, if_true);
  return binary(Op::bit_or, first, both(negation(condition), if_false));
}

Id Expressions::substituted(Id root, Id old_leaf, Id replacement) {
  std::unordered_map<Id, Id> renamed;
  for (const Id id : cone({root})) {
    const Node node = nodes_[id];
    const auto operand = [&](int i) { return renamed.at(node.operands[i]); };
    Id& result = renamed[id];
    switch (operand_count(node.op)) {
      case 0:
        result = id == old_leaf ? replacement : is_open(id) ? fresh(node.op, node.bits) : id;
        if (node.op == Op::loaded) substitutions_[result] = {id, old_leaf, replacement};
        break;
      case 1:
        result = node.op == Op::read ? read(node.value, operand(0), node.bits)
                                     : resized(node.op, operand(0), node.bits);
        break;
      case 2:
        result = binary(node.op, operand(0), operand(1));
        break;
      default:
        result = select(operand(0), operand(1), operand(2));
    }
  }
  return renamed.at(root);
}

Id Expressions::read(std::int64_t pointer, Id address, int bits) {
  return intern({Op::read, static_cast<std::uint8_t>(bits), {address}, pointer});
}

std::optional<Id> Expressions::meaning_of(Id loaded) const {
  const auto found = meanings_.find(loaded);
  return found != meanings_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Expressions::Substitution> Expressions::substitution_of(Id loaded) const {
  const auto found = substitutions_.find(loaded);
  return found != substitutions_.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<std::int64_t> Expressions::apply(const Node& node, std::int64_t left,
                                               std::int64_t right) const {
  const int bits = nodes_[node.operands[0]].bits;
  const std::uint64_t a = as_unsigned(left, bits);
  const std::uint64_t b = as_unsigned(right, bits);
  const auto result = [&](auto value) {
    return wrapped(static_cast<std::uint64_t>(value), node.bits);
  };
  if (node.op >= Op::shift_left && node.op <= Op::signed_shift_right && b >= node.bits)
    return std::nullopt;
  if (node.op >= Op::divide && node.op <= Op::signed_remainder && b == 0) return std::nullopt;
  switch (node.op) {
    case Op::zero_extend:
    case Op::truncate:
      return result(a);
    case Op::sign_extend:
      return left;
    case Op::add:
      return result(a + b);
    case Op::subtract:
      return result(a - b);
    case Op::multiply:
      return result(a * b);
    case Op::shift_left:
      return result(a << b);
    case Op::shift_right:
      return result(a >> b);
    case Op::signed_shift_right:
      return left >> b;
    case Op::bit_and:
      return left & right;
    case Op::bit_or:
      return left | right;
    case Op::bit_xor:
      return left ^ right;
    case Op::divide:
      return result(a / b);
    case Op::signed_divide:
      return right == -1 ? result(-a) : left / right;
    case Op::remainder:
      return result(a % b);
    case Op::signed_remainder:
      return right == -1 ? 0 : left % right;
    case Op::min:
      return a < b ? left : right;
    case Op::signed_min:
      return std::min(left, right);
    case Op::max:
      return a < b ? right : left;
    case Op::signed_max:
      return std::max(left, right);
    case Op::equal:
      return result(a == b);
    case Op::less:
      return result(a < b);
    case Op::signed_less:
      return result(left < right);
    default:
      return std::nullopt;
  }
}

std::vector<Id> Expressions::cone(std::vector<Id> roots) const {
  std::priority_queue<Id> waiting({}, std::move(roots));
  std::vector<Id> found;
  while (!waiting.empty()) {
    const Id id = waiting.top();
    waiting.pop();
    if (!found.empty() && found.back() == id) continue;
    found.push_back(id);
    for (int i = 0; i < operand_count(nodes_[id].op); ++i) waiting.push(nodes_[id].operands[i]);
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace strideguard::ir
