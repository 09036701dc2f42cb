#pragma once

#include <strideguard/ir/size_range.hpp>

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

/// Thrown when the proof of a size range comes to a step that holds only for a single launch.
struct NeedsOneLaunch {};

/// A summary's expressions as affine expressions, for one launch. Each is computed once.
class Linearizer {
 public:
  /// With a `range`, the launch is its largest, and the expressions hold for all of its launches.
  Linearizer(const Summary& summary, const Launch& launch, Space& space, const SizeRange* range);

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

  /// Comes before each step that looks at single threads or at the value of a size. It also comes
  /// before a value is given up as open which a single launch may know, since the checks make
  /// allowances for open values.
  void require_one_launch() const {
    if (range_ != nullptr) throw NeedsOneLaunch{};
  }

  // What varies over a size range. For a single launch, each of these is a constant or empty.

  /// The value of an argument that is an integer.
  Affine integer(std::size_t argument);
  /// The bytes by which a tensor ends sooner than it does in the largest launch.
  Affine shortfall(std::size_t pointer);
  /// Whether a tensor's stride varies on an axis that is longer than 1.
  bool has_varying_strides(std::size_t pointer) const;
  /// Whether a scalar or a size of the grid that varies is part of an expression.
  bool depends_on_sizes(Id id) const;
  /// The inequalities that keep a block's id within the grid, where its range alone does not.
  std::span<const Affine> grid_limits() const { return grid_limits_; }
  /// The terms of an expression that are not made of the range's variables alone.
  Affine without_sizes(const Affine& affine) const;

 private:
  enum class Truth : std::uint8_t { not_asked, never, always, varies };

  // linearize.cpp
  Affine compute(Id id);
  Affine block_id(std::size_t axis);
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

  // sizes.cpp
  void add_sizes();
  Affine value_of(const Formula& formula);
  /// The formula of a leaf whose value varies over the range, or else null.
  const Formula* formula_of(const Node& leaf) const;
  std::optional<Affine> times_size(Id id, const Affine& index, const Affine& size);

  const Summary& summary_;
  const Expressions& expressions_;
  const Launch& launch_;
  Space& space_;
  std::pmr::vector<const Affine*> values_;
  std::pmr::vector<const Comparison*> comparisons_;
  std::pmr::vector<Truth> truths_;
  std::vector<std::optional<Iterations>> loops_;
  std::array<std::optional<Affine>, 3> blocks_;
  const SizeRange* range_;
  std::vector<Affine> sizes_;  ///< For each variable of the range.
  std::vector<Affine> grid_limits_;
};

}  // namespace strideguard::ir
