#pragma once

#include <strideguard/ir/judge.hpp>

#include "prove/affine.hpp"

// Linearisation turns a summary's machine arithmetic into affine expressions, for one launch. A
// product such as `row * stride` is not linear in general, but it is once the stride has a value.
// So the method is partial evaluation with the launch's scalars, and what is still not linear is
// replaced by an atom with a range.
//
// For example, with 4 blocks of 128 threads and n = 2000:
//   i = (block << 9) + ((thread << 2) & 508)   becomes   512 b + 4 t
//   i < n                                      becomes   499 - 128 b - t >= 0
// Here b is in 0..3, and t stands for the seven bits of the thread's id, t0 + 2 t1 + ... + 64 t6.

namespace strideguard::ir {

/// A comparison as linear inequalities. It holds if the first `count` expressions are all not
/// negative, or with `is_negated`, if some of them is negative.
struct Comparison {
  std::array<Affine, 2> inequalities{};
  std::size_t count = 0;
  bool is_negated = false;
  bool is_open = false;  ///< All that is known is that it depends on inequalities[0].
};

/// A loop in one launch.
struct Iterations {
  Affine counter{};
  std::vector<Affine>
      needs{};  ///< Not negative on entry, or else the counter's range does not hold.
  std::vector<Affine> inequalities{};  ///< Not negative from the second iteration on.
  bool may_end_sooner = false;
};

/// A summary's expressions as affine expressions, for one launch. Each is computed once.
class Linearizer {
 public:
  Linearizer(const Summary& summary, const Launch& launch, Space& space);

  Space& space() { return space_; }
  const Expressions& expressions() const { return expressions_; }

  /// An affine expression that equals the node's value on the machine, modulo 2^bits.
  Affine value(Id id);
  /// The value of a condition, if it is known to be the same for every thread.
  std::optional<bool> truth(Id id);
  const Comparison& comparison(Id id);
  const Iterations& iterations(std::size_t loop);

  /// A new atom that may be any multiple of `step`.
  Affine open(std::int64_t step = 1) { return space_.times(space_.add({}), step); }
  /// The one expression or the other, as the condition says.
  Affine choice(Id condition, const Affine& if_true, const Affine& if_false);
  Affine with_remainders(const Affine& affine) const;

 private:
  enum class Truth : std::uint8_t { not_asked, never, always, varies };

  // linearize.cpp
  Affine compute(Id id);
  Affine thread_id(std::size_t axis);
  Affine exact(Id id, bool is_signed);
  Affine bounded(Id id, Wide low, Wide high, std::int64_t step = 1,
                 Atom atom = {.kind = Atom::Kind::bounded});
  Affine product(Id id, const Affine& left, const Affine& right);
  Affine division(Id id, const Affine& dividend, const Affine& divisor);
  Affine bitwise(Id id);
  Affine masked(const Affine& affine, std::int64_t mask, int bits);
  Affine least(const Affine& left, const Affine& right);
  std::optional<Affine> by_one_bit(Id condition, const Affine& if_true, const Affine& if_false);

  // conditions.cpp
  Comparison compare(const Node& node);
  Comparison compare_unsigned(const Affine& left, const Affine& right);
  void add_test(const LoopTest& test, Iterations& loop,
                std::vector<std::pair<Affine, std::int64_t>>& gaps);

  const Summary& summary_;
  const Expressions& expressions_;
  const Launch& launch_;
  Space& space_;
  std::pmr::vector<const Affine*> values_;
  std::pmr::vector<const Comparison*> comparisons_;
  std::pmr::vector<Truth> truths_;
  std::vector<std::optional<Iterations>> loops_;
};

}  // namespace strideguard::ir
