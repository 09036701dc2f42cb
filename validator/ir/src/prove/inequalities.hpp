#pragma once

#include "prove/affine.hpp"

namespace strideguard::ir {

/// Forms that are known not to be negative, and the bounds that follow. A bound always holds, and
/// is found by adding multiples of facts that cancel its largest terms.
class Facts {
 public:
  explicit Facts(const Space& space)
      : space_(&space), forms_(&space.memory()), narrower_(&space.memory()) {}
  Facts(const Facts& other) : Facts(*other.space_) { *this = other; }
  Facts& operator=(const Facts&) = default;

  std::span<const Form> forms() const { return forms_; }
  void add(const Form& fact);

  Range range(AtomId atom) const;
  /// Of each term alone.
  Range box(const Form& form) const;
  /// It looks no further once it has a bound as good as the goal.
  std::int64_t highest(const Form& form, std::int64_t goal = -largest) const;
  std::int64_t lowest(const Form& form, std::int64_t goal = largest) const;
  bool implies(const Form& fact) const { return !fact.is_open && lowest(fact, 0) >= 0; }

  /// The atoms in these facts and in a form, and those that they are made of, in order.
  std::vector<AtomId> atoms_with(const Form& form) const { return space_->atoms_in(form, forms_); }
  /// Adds what those atoms mean, and narrows their ranges. False if the facts cannot all hold.
  bool deepen(const Form& form);
  /// With constants for the atoms that have one value left.
  Form settled(const Form& form) const;

 private:
  struct Row;

  std::int64_t bound(const Form& form, int sign, std::int64_t goal) const;
  std::int64_t descend(const Row& row, std::int64_t best, std::int64_t goal, std::uint64_t used,
                       int& steps) const;
  bool cancel(const Row& row, const Form& fact, Row& result) const;
  void define(AtomId atom);
  void add_coarser(const Form& fact);
  bool refine(AtomId atom);
  bool narrow(AtomId atom, Range range);
  bool propagate(const Form& fact);

  const Space* space_;
  std::pmr::vector<Form> forms_;
  std::pmr::vector<Range> narrower_;  ///< By atom, for as many as there were at deepen().
};

}  // namespace strideguard::ir
