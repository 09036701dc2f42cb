#include "witness/evaluate.hpp"

#include <bit>

// Besides plain values, this decides in closed form whether a loop reaches an iteration, so no loop
// is ever run. It also detects overflow, by computing an offset again in 128 bits. For example, the
// 32-bit product `512 * block` is -2^31 in block 2^22, where 2^31 was intended.

namespace strideguard::ir {
namespace {

using Relation = LoopTest::Relation;

Wide widened(std::int64_t value, int bits, bool is_signed) {
  return is_signed ? Wide{value} : Wide{as_unsigned(value, bits)};
}

bool compare(Relation relation, Wide left, Wide right) {
  switch (relation) {
    case Relation::below:
      return left < right;
    case Relation::at_most:
      return left <= right;
    case Relation::above:
      return left > right;
    case Relation::at_least:
      return left >= right;
    default:
      return left != right;
  }
}

}  // namespace

std::optional<std::int64_t> fixed_value(const Node& leaf, const Launch& launch) {
  switch (leaf.op) {
    case Op::constant:
      return leaf.value;
    case Op::grid_size:
      return launch.grid[leaf.value];
    case Op::block_size:
      return launch.block[leaf.value];
    case Op::scalar: {
      const Argument& argument = launch.arguments[leaf.value];
      const bool is_known =
          argument.kind == Argument::Kind::integer || argument.kind == Argument::Kind::boolean;
      return is_known ? std::optional(wrapped(argument.integer, leaf.bits)) : std::nullopt;
    }
    case Op::pointer: {
      constexpr std::int64_t anywhere = std::int64_t{1} << 56;
      const Argument& argument = launch.arguments[leaf.value];
      if (argument.kind == Argument::Kind::opaque) return std::nullopt;
      if (argument.view == nullptr || argument.view->address() == 0) return 0;
      return anywhere + static_cast<std::int64_t>(argument.view->address() % known_alignment);
    }
    default:
      return std::nullopt;
  }
}

Evaluator::Evaluator(const Summary& summary, const Launch& launch, Contents* contents)
    : summary_(summary), launch_(launch), contents_(contents) {}

void Evaluator::move_to(const Point& point) {
  memos_.resize(summary_.expressions.size());  // Most launches are proved, and never get here.
  point_ = &point;
  unwrapped_nodes_ = 0;
  reads_.clear();
  ++moment_;
}

std::optional<std::int64_t> Evaluator::value(Id id) {
  if (memos_[id].moment == moment_) return memos_[id].value;
  const Node& node = summary_.expressions[id];
  const std::optional<Id> meaning = contents_ != nullptr && node.op == Op::loaded
                                        ? summary_.expressions.meaning_of(id)
                                        : std::nullopt;
  memos_[id] = {moment_, meaning ? value(*meaning) : compute(node)};
  return memos_[id].value;
}

std::optional<std::int64_t> Evaluator::read(const Node& node) {
  const std::optional<std::int64_t> address = value(node.operands[0]);
  const auto base = fixed_value({.op = Op::pointer, .value = node.value}, launch_);
  if (!address || !base || *address < 0) return std::nullopt;
  const std::int64_t offset = *address - *base;
  const auto found = contents_->extremes(node.value, node.bits / 8, offset, offset);
  if (!found) return std::nullopt;
  reads_.push_back({static_cast<std::size_t>(node.value), offset, found->low});
  return found->low;
}

std::optional<std::int64_t> Evaluator::compute(const Node& node) {
  switch (node.op) {
    case Op::block:
      return (*point_)[first_block + node.value];
    case Op::thread:
      return (*point_)[first_thread + node.value];
    case Op::counter:
      return (*point_)[first_counter + node.value];
    case Op::runs: {
      const std::int64_t count = (*point_)[first_counter + node.value];
      if (count == 0) return -1;
      const Loop& loop = summary_.loops[node.value];
      bool is_certain = !loop.has_other_exits;
      for (const LoopTest& test : loop.tests) {
        const std::optional<bool> passed = passes(test, count);
        if (passed == false) return 0;
        is_certain &= passed.has_value();
      }
      return is_certain ? std::optional(-1) : std::nullopt;
    }
    case Op::read:
      return read(node);
    case Op::select: {
      const std::optional<std::int64_t> condition = value(node.operands[0]);
      return condition ? value(node.operands[*condition != 0 ? 1 : 2]) : std::nullopt;
    }
    default:
      break;
  }
  if (operand_count(node.op) == 0) return fixed_value(node, launch_);
  const std::optional<std::int64_t> left = value(node.operands[0]);
  const std::optional<std::int64_t> right =
      operand_count(node.op) == 2 ? value(node.operands[1]) : 0;
  if (node.op == Op::bit_and && (left == 0 || right == 0)) return 0;
  if (node.op == Op::bit_or && (left == -1 || right == -1)) return -1;
  return left && right ? summary_.expressions.apply(node, *left, *right) : std::nullopt;
}

/// Whether the test holds each of the first `times` times. The last may be of a wrapped value.
std::optional<bool> Evaluator::passes(const LoopTest& test, std::int64_t times) {
  const auto [first, step, limit] =
      std::array{value(test.first), value(test.step), value(test.limit)};
  if (!first || !step || !limit) return std::nullopt;
  const int bits = summary_.expressions[test.first].bits;
  const Wide start = widened(*first, bits, test.is_signed);
  const Wide end = widened(*limit, bits, test.is_signed);
  const auto exact = [&, step = *step](std::int64_t time) { return start + Wide{step} * time; };
  const auto seen = [&](std::int64_t time) {
    return widened(wrapped(static_cast<std::uint64_t>(exact(time)), bits), bits, test.is_signed);
  };
  const auto holds = [&](std::int64_t time) { return compare(test.relation, seen(time), end); };
  const std::int64_t before = std::max<std::int64_t>(times - 2, 0);
  if (!holds(0) || !holds(before) || !holds(times - 1)) return false;
  if (test.relation == Relation::differs && *step != 0 && (end - start) % *step == 0) {
    const Wide meeting = (end - start) / *step;
    if (meeting >= 0 && meeting < times) return false;
  }
  return seen(before) == exact(before) ? std::optional(true) : std::nullopt;
}

/// A node's value if its sums, products and left shifts did not wrap around. Types narrower than 32
/// bits are taken to wrap on purpose.
namespace {

/// The value that a node cuts to 32 bits, and the place of the lowest of those. A compiler writes
/// `4 * (unsigned)i` as `(4 * i) & 0x3FFFFFFFC`.
std::optional<std::pair<Id, int>> narrowing_in(const Expressions& expressions, const Node& node) {
  if (node.op == Op::truncate) return std::pair(node.operands[0], 0);
  const auto mask =
      static_cast<std::uint64_t>(node.op == Op::bit_and && node.bits == 64
                                     ? expressions.constant_in(node.operands[1]).value_or(0)
                                     : 0);
  const int lowest = std::countr_zero(mask);
  constexpr int widest_element = 4;
  if (lowest > widest_element || mask >> lowest != UINT32_MAX) return std::nullopt;
  return std::pair(node.operands[0], lowest);
}

}  // namespace

/// Whether truncating a value narrows one number. It does not if the value packs two, as a field of
/// a struct may, or if the compiler has used a constant whose high bits it knew would be dropped.
bool Evaluator::is_plain_number(Id id) {
  const auto [known, is_new] = plain_numbers_.try_emplace(id, true);
  if (!is_new) return known->second;
  const Expressions& expressions = summary_.expressions;
  for (const Id part : expressions.cone({id})) {
    const Node& node = expressions[part];
    known->second &= node.op != Op::constant || node.value == wrapped(node.value, 32);
    known->second &= node.op != Op::scalar || part != id || !summary_.parameters[node.value].field;
  }
  for (Id user = id; user < expressions.size(); ++user) {
    const Node& node = expressions[user];
    known->second &= (node.op != Op::shift_right && node.op != Op::signed_shift_right) ||
                     node.operands[0] != id || expressions.constant_in(node.operands[1]) != 32;
  }
  return known->second;
}

std::optional<Wide> Evaluator::unwrapped(Id id, bool is_signed) {
  constexpr int max_nodes = 4096;  // Shared operands are walked again.
  constexpr Wide limit = Wide{1} << 63;
  const Node& node = summary_.expressions[id];
  const auto as_it_is = [&]() -> std::optional<Wide> {
    const std::optional<std::int64_t> own = value(id);
    if (!own) return std::nullopt;
    return widened(*own, node.bits, is_signed || node.op == Op::constant);
  };
  if (node.bits < 32 || ++unwrapped_nodes_ > max_nodes) return as_it_is();
  if (node.op == Op::sign_extend) return unwrapped(node.operands[0], true);
  if (const std::optional<std::pair<Id, int>> narrowed = narrowing_in(summary_.expressions, node);
      narrowed && is_plain_number(narrowed->first)) {
    // A mask also drops the bits below it, which must be zero anyway.
    const std::optional<Wide> whole = unwrapped(narrowed->first, true);
    const Wide unit = Wide{1} << narrowed->second;
    if (whole && *whole % unit == 0 && (*whole >= 0 || node.op == Op::truncate)) return whole;
  }
  if (node.op == Op::zero_extend) {
    // Below zero it may be a sum with a constant of 2^31 or more.
    const std::optional<Wide> inner = unwrapped(node.operands[0], false);
    return inner && *inner >= 0 ? inner : as_it_is();
  }
  if (node.op < Op::add || node.op > Op::shift_left) return as_it_is();
  const std::optional<Wide> left = unwrapped(node.operands[0], is_signed);
  const std::optional<Wide> right = unwrapped(node.operands[1], is_signed);
  if (!left || !right || std::max({*left, -*left, *right, -*right}) > limit) return as_it_is();
  if (node.op == Op::shift_left)
    return *right >= 0 && *right < 63 ? *left * (Wide{1} << *right) : as_it_is();
  return node.op == Op::add        ? *left + *right
         : node.op == Op::subtract ? *left - *right
                                   : *left * *right;
}

std::optional<std::int64_t> Evaluator::value(const Space& space, const Affine& affine) {
  Wide total = affine.constant;
  for (const Term& term : affine.terms) {
    const std::optional<std::int64_t> each = value(space, space[term.atom]);
    if (!each) return std::nullopt;
    total += Wide{term.factor} * *each;
  }
  return total >= -largest && total <= largest ? std::optional(static_cast<std::int64_t>(total))
                                               : std::nullopt;
}

std::optional<std::int64_t> Evaluator::value(const Space& space, const Atom& atom) {
  using Kind = Atom::Kind;
  if (atom.kind == Kind::variable) return (*point_)[atom.number];
  if (atom.kind == Kind::thread_bit) return (*point_)[atom.number] >> atom.bit & 1;
  if (atom.kind == Kind::open) return std::nullopt;
  if (atom.kind >= Kind::select) {
    const std::optional<std::int64_t> own = value(atom.node);
    if (!own) return std::nullopt;
    if (atom.kind == Kind::select) return value(space, *own != 0 ? atom.first : atom.second);
    const Wide whole =
        widened(*own, summary_.expressions[atom.node].bits, atom.range.low < 0) / atom.number;
    return whole >= atom.range.low && whole <= atom.range.high
               ? std::optional(static_cast<std::int64_t>(whole))
               : std::nullopt;
  }
  const std::optional<std::int64_t> first = value(space, atom.first);
  const std::optional<std::int64_t> second = value(space, atom.second);
  if (!first || !second) return std::nullopt;
  if (atom.kind == Kind::least) return std::min(*first, *second);
  const std::int64_t quotient = floor_divide(*first, atom.number);
  return atom.kind == Kind::remainder ? *first - quotient * atom.number : quotient;
}

}  // namespace strideguard::ir
