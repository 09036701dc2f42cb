#include "summary/parameters.hpp"

#include <algorithm>
#include <map>
#include <numeric>

// The abstract domain of parameters.hpp. Terms of one kind are merged by the greatest common
// divisor of their factors, so the result stays small however many accesses there are. For example,
// a loop that is unrolled twice has the offsets `8 * i * p` and `8 * i * p + 4 * p`, and the unit
// of p is gcd(8, 4) = 4 bytes.

namespace strideguard::ir {
namespace {

/// A kind of term in an offset: the integer parameter in it, and whether it has an index.
struct Product {
  static constexpr std::int64_t none = -1;
  static constexpr std::int64_t several = -2;

  std::int64_t scalar = none;
  bool has_index = false;

  friend auto operator<=>(const Product&, const Product&) = default;
};

/// The greatest common divisor of the constants that multiply each kind of term.
using Products = std::map<Product, std::uint64_t>;

void add_to(Products& sum, const Products& more) {
  for (const auto& [product, factor] : more) sum[product] = std::gcd(sum[product], factor);
}

Products times(const Products& left, const Products& right) {
  Products result;
  for (const auto& [a, a_factor] : left) {
    for (const auto& [b, b_factor] : right) {
      const std::int64_t scalar = a.scalar == Product::none   ? b.scalar
                                  : b.scalar == Product::none ? a.scalar
                                                              : Product::several;
      std::uint64_t& factor = result[{scalar, a.has_index || b.has_index}];
      factor = std::gcd(factor, a_factor * b_factor);
    }
  }
  return result;
}

Products products_of(const Expressions& expressions, const Node& node,
                     const std::vector<Products>& known) {
  const auto operand = [&](int i) -> const Products& { return known[node.operands[i]]; };
  Products index{{{.has_index = true}, 1}};
  switch (node.op) {
    case Op::constant:
      return {{{}, node.value < 0 ? -static_cast<std::uint64_t>(node.value) : node.value}};
    case Op::scalar:
      return {{{.scalar = node.value}, 1}};
    case Op::zero_extend:
    case Op::sign_extend:
    case Op::truncate:
      return operand(0);
    case Op::multiply:
      return times(operand(0), operand(1));
    case Op::shift_left: {
      const std::optional<std::int64_t> places = expressions.constant_in(node.operands[1]);
      return places ? times(operand(0), {{{}, std::uint64_t{1} << (*places & 63)}}) : index;
    }
    case Op::add:
    case Op::subtract:
    case Op::select: {
      const int last = operand_count(node.op) - 1;
      Products sum = operand(last - 1);
      add_to(sum, operand(last));
      return sum;
    }
    default:
      return index;
  }
}

void find_pitches(Summary& summary, const std::vector<Id>& offsets) {
  const Expressions& expressions = summary.expressions;
  std::vector<Products> known(expressions.size());
  for (const Id id : expressions.cone(offsets)) {
    const Node& node = expressions[id];
    known[id] = products_of(expressions, node, known);
  }
  std::vector<Products> by_pointer(summary.parameters.size());
  for (const Access& access : summary.accesses)
    add_to(by_pointer[access.pointer], known[access.offset]);
  for (std::size_t pointer = 0; pointer < by_pointer.size(); ++pointer) {
    summary.parameters[pointer].has_plain_index = by_pointer[pointer].contains({.has_index = true});
    std::uint64_t finest = 0;
    for (const auto& [product, factor] : by_pointer[pointer]) finest = std::gcd(finest, factor);
    for (const auto& [product, factor] : by_pointer[pointer]) {
      if (product.scalar < 0) continue;
      if (!product.has_index && by_pointer[pointer].contains({product.scalar, true})) continue;
      // An unrolled loop has the index in multiples, and its steps in between as constants.
      const auto alone = by_pointer[pointer].find({product.scalar, false});
      const std::uint64_t unit =
          std::gcd(factor, alone == by_pointer[pointer].end() ? 0 : alone->second);
      if (unit == 0 || unit > std::uint64_t{1} << 32) continue;
      (product.has_index ? summary.pitches : summary.shifts)
          .push_back({pointer, static_cast<std::size_t>(product.scalar),
                      static_cast<std::int64_t>(unit), unit == finest});
    }
  }
}

void describe_pointer(Summary& summary, std::size_t pointer) {
  Formal& formal = summary.parameters[pointer];
  const Expressions& expressions = summary.expressions;
  formal.is_read = formal.is_written = !formal.escape.empty();
  std::vector<Id> offsets;
  for (const Access& access : summary.accesses) {
    if (access.pointer != pointer) continue;
    offsets.push_back(access.offset);
    formal.is_read |= access.kind != Access::Kind::store;
    formal.is_written |= access.kind != Access::Kind::load;
    formal.is_shared |= access.kind == Access::Kind::atomic ||
                        (access.kind == Access::Kind::store && expressions.is_open(access.offset));
    formal.align = std::max(formal.align, access.align);
  }
  for (const Id id : expressions.cone(offsets))
    formal.is_gathered |= expressions[id].op == Op::loaded;
}

}  // namespace

void describe_parameters(Summary& summary) {
  std::vector<Id> offsets;
  std::vector<Id> conditions;
  for (const Access& access : summary.accesses) {
    offsets.push_back(access.offset);
    conditions.push_back(access.condition);
  }
  for (const Loop& loop : summary.loops) {
    for (const LoopTest& test : loop.tests)
      conditions.insert(conditions.end(), {test.first, test.step, test.limit});
  }
  for (const std::vector<Id>* roots : {&offsets, &conditions}) {
    for (const Id id : summary.expressions.cone(*roots)) {
      const Node& node = summary.expressions[id];
      if (node.op != Op::scalar && node.op != Op::pointer) continue;
      summary.parameters[node.value].matters = true;
      if (roots == &conditions) summary.parameters[node.value].only_addresses = false;
    }
  }
  for (std::size_t pointer = 0; pointer < summary.parameters.size(); ++pointer)
    describe_pointer(summary, pointer);
  find_pitches(summary, offsets);
}

}  // namespace strideguard::ir
