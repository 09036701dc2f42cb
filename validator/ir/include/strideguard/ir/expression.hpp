#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

// The integer arithmetic of a kernel, exactly as the machine does it. The judge must know each
// address without running the kernel, and must not overlook one that wraps around.
//
// Expressions are fixed-width bit vectors in a directed acyclic graph. The graph is built by
// hash-consing, so equal expressions are one node and can be compared by their ids.
//
// For example, `pid * 512 + tid` is five nodes of 32 bits:
//   0: block    1: constant 512    2: multiply(0, 1)    3: thread    4: add(2, 3)
// Building `pid * 512` again returns node 2. In block 2^22 that node is -2^31, as it is on a GPU.
//
// A loaded value is a leaf, since a proof from metadata can say nothing of it. It may also have a
// *meaning*, which is an expression that says where it is read. Only a replay looks at that.

namespace strideguard::ir {

enum class Op : std::uint8_t {
  // Leaves. `value` is the constant, or says which parameter, axis, loop or unknown.
  constant,
  scalar,
  pointer,
  thread,
  block,
  block_size,
  grid_size,
  counter,  ///< How many iterations of a loop have finished.
  runs,     ///< Whether the loop gets as far as its counter.
  loaded,   ///< An integer that the kernel loads from a tensor.
  unknown,  ///< Any other value that cannot be followed.

  zero_extend,
  sign_extend,
  truncate,
  /// The bytes at an address in the tensor that `value` names. Only a meaning has such a node.
  read,

  add,
  subtract,
  multiply,
  shift_left,
  shift_right,
  signed_shift_right,
  bit_and,
  bit_or,
  bit_xor,
  divide,
  signed_divide,
  remainder,
  signed_remainder,
  min,
  signed_min,
  max,
  signed_max,
  equal,
  less,
  signed_less,

  select,
};

constexpr int operand_count(Op op) {
  return op < Op::zero_extend ? 0 : op < Op::add ? 1 : op < Op::select ? 2 : 3;
}

/// A node's place in its Expressions. Operands come before their users.
using Id = std::uint32_t;

struct Node {
  Op op = Op::constant;
  std::uint8_t bits = 0;
  std::array<Id, 3> operands{};
  std::int64_t value = 0;

  friend bool operator==(const Node&, const Node&) = default;
};

/// The low `bits` of a value, sign-extended. Every value is held so, which makes true -1.
constexpr std::int64_t wrapped(std::uint64_t value, int bits) {
  return static_cast<std::int64_t>(value << (64 - bits)) >> (64 - bits);
}
constexpr std::uint64_t as_unsigned(std::int64_t value, int bits) {
  return static_cast<std::uint64_t>(value) << (64 - bits) >> (64 - bits);
}

/// The nodes of one kernel's expressions. Equal expressions are one node.
class Expressions {
 public:
  const Node& operator[](Id id) const { return nodes_[id]; }
  std::size_t size() const { return nodes_.size(); }
  /// Whether the expression is open, which means that a loaded or an unknown value is part of it.
  bool is_open(Id id) const { return traits_[id].is_open; }
  /// Whether an unknown value is part of it. Unlike a loaded value, that may hide any stride.
  bool is_obscure(Id id) const { return traits_[id].is_obscure; }
  /// The longest chain of operands below it.
  int depth(Id id) const { return traits_[id].depth; }
  std::optional<std::int64_t> constant_in(Id id) const;

  Id leaf(Op op, int bits, std::int64_t value);
  /// A new loaded or unknown value, distinct from every other.
  Id fresh(Op op, int bits);
  Id constant(int bits, std::int64_t value);
  /// The operand at another width: truncated, or extended as `extension` says.
  Id resized(Op extension, Id operand, int bits);
  Id binary(Op op, Id left, Id right);
  Id select(Id condition, Id if_true, Id if_false);
  Id negation(Id condition) { return binary(Op::bit_xor, condition, constant(1, 1)); }
  Id both(Id left, Id right) { return binary(Op::bit_and, left, right); }
  /// `root` with one leaf replaced. Its loaded and unknown values become fresh ones, since they may
  /// depend on that leaf too.
  Id substituted(Id root, Id old_leaf, Id replacement);

  Id read(std::int64_t pointer, Id address, int bits);
  std::optional<Id> meaning_of(Id loaded) const;
  void define(Id loaded, Id meaning) { meanings_[loaded] = meaning; }
  /// How substituted() has made one loaded value from another.
  struct Substitution {
    Id source;
    Id old_leaf;
    Id replacement;
  };
  std::optional<Substitution> substitution_of(Id loaded) const;

  /// The result of a cast or a binary node. Nothing for a division by zero or too long a shift.
  std::optional<std::int64_t> apply(const Node& node, std::int64_t left, std::int64_t right) const;
  /// The roots and every node that they are made of, with operands before their users.
  std::vector<Id> cone(std::vector<Id> roots) const;

 private:
  struct Hash {
    std::size_t operator()(const Node& node) const;
  };
  struct Traits {
    bool is_open = false;
    bool is_obscure = false;
    int depth = 0;
  };

  Id intern(const Node& node);
  std::optional<Id> simplified(Op op, Id left, Id right);

  std::vector<Node> nodes_;
  std::vector<Traits> traits_;
  std::unordered_map<Node, Id, Hash> ids_;
  std::unordered_map<Id, Id> meanings_;
  std::unordered_map<Id, Substitution> substitutions_;
};

}  // namespace strideguard::ir
