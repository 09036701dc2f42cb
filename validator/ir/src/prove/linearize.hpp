#pragma once

#include <strideguard/ir/judge.hpp>

#include "prove/affine.hpp"

namespace strideguard::ir {

/// A condition that is no `and`, `or` or `not`: that up to two forms are not negative, or the
/// opposite.
struct Comparison {
  std::array<Form, 2> facts{};
  std::size_t count = 0;
  bool is_negated = false;
  bool is_open = false;  ///< Nothing is known, but that it depends on the terms of facts[0].
};

/// A loop in one launch.
struct Iterations {
  Form counter{};
  std::vector<Form>
      needs{};  ///< What must not be negative on entry, for the counter's range to hold.
  std::vector<Form> facts{};  ///< Not negative from the second iteration on.
  bool may_end_sooner = false;
};

/// A summary's expressions as forms, for one launch.
class Lowering {
 public:
  Lowering(const Summary& summary, const Launch& launch, Space& space);

  Space& space() { return space_; }
  const Expressions& expressions() const { return expressions_; }

  /// It equals the machine's value modulo 2^bits.
  Form value(Id id);
  /// Of a condition, if that is the same for every thread.
  std::optional<bool> truth(Id id);
  const Comparison& comparison(Id id);
  const Iterations& iterations(std::size_t loop);

 private:
  enum class Truth : std::uint8_t { not_asked, never, always, varies };

  // lowering.cpp
  Form compute(Id id);
  Form with_remainders(const Form& form) const;
  Form thread_id(std::size_t axis);
  Form exact(Id id, bool is_signed);
  Form open(std::int64_t step = 1) { return space_.times(space_.add({}), step); }
  Form bounded(Id id, Wide low, Wide high, std::int64_t step = 1,
               Atom atom = {.kind = Atom::Kind::bounded});
  Form product(Id id, const Form& left, const Form& right);
  Form division(Id id, const Form& dividend, const Form& divisor);
  Form bitwise(Id id);
  Form masked(const Form& form, std::int64_t mask, int bits);
  Form least(const Form& left, const Form& right);
  std::optional<Form> by_one_bit(Id condition, const Form& if_true, const Form& if_false);
  Form choice(Id condition, const Form& if_true, const Form& if_false);

  // conditions.cpp
  Comparison compare(const Node& node);
  Comparison compare_unsigned(const Form& left, const Form& right);
  void add_test(const LoopTest& test, Iterations& loop,
                std::vector<std::pair<Form, std::int64_t>>& gaps);

  const Summary& summary_;
  const Expressions& expressions_;
  const Launch& launch_;
  Space& space_;
  std::pmr::vector<const Form*> values_;
  std::pmr::vector<const Comparison*> comparisons_;
  std::pmr::vector<Truth> truths_;
  std::vector<std::optional<Iterations>> loops_;
};

}  // namespace strideguard::ir
