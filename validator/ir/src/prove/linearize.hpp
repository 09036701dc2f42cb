#pragma once

#include <strideguard/ir/judge.hpp>

#include "prove/affine.hpp"

namespace strideguard::ir {

/// A condition that is no `and`, `or` or `not`: that up to two forms are not negative, or the
/// opposite.
struct Comparison {
  std::array<Affine, 2> inequalities{};
  std::size_t count = 0;
  bool is_negated = false;
  bool is_open = false;  ///< Nothing is known, but that it depends on the terms of facts[0].
};

/// A loop in one launch.
struct Iterations {
  Affine counter{};
  std::vector<Affine>
      needs{};  ///< What must not be negative on entry, for the counter's range to hold.
  std::vector<Affine> inequalities{};  ///< Not negative from the second iteration on.
  bool may_end_sooner = false;
};

/// A summary's expressions as forms, for one launch.
class Linearizer {
 public:
  Linearizer(const Summary& summary, const Launch& launch, Space& space);

  Space& space() { return space_; }
  const Expressions& expressions() const { return expressions_; }

  /// It equals the machine's value modulo 2^bits.
  Affine value(Id id);
  /// Of a condition, if that is the same for every thread.
  std::optional<bool> truth(Id id);
  const Comparison& comparison(Id id);
  const Iterations& iterations(std::size_t loop);

 private:
  enum class Truth : std::uint8_t { not_asked, never, always, varies };

  // linearize.cpp
  Affine compute(Id id);
  Affine with_remainders(const Affine& affine) const;
  Affine thread_id(std::size_t axis);
  Affine exact(Id id, bool is_signed);
  Affine open(std::int64_t step = 1) { return space_.times(space_.add({}), step); }
  Affine bounded(Id id, Wide low, Wide high, std::int64_t step = 1,
                 Atom atom = {.kind = Atom::Kind::bounded});
  Affine product(Id id, const Affine& left, const Affine& right);
  Affine division(Id id, const Affine& dividend, const Affine& divisor);
  Affine bitwise(Id id);
  Affine masked(const Affine& affine, std::int64_t mask, int bits);
  Affine least(const Affine& left, const Affine& right);
  std::optional<Affine> by_one_bit(Id condition, const Affine& if_true, const Affine& if_false);
  Affine choice(Id condition, const Affine& if_true, const Affine& if_false);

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
