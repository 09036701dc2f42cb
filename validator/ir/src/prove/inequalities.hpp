#pragma once

#include "prove/affine.hpp"

namespace strideguard::ir {

/// Forms that are known not to be negative, and the bounds that follow. A bound always holds, and
/// is found by adding multiples of facts that cancel its largest terms.
class Inequalities {
 public:
  explicit Inequalities(const Space& space)
      : space_(&space), affines_(&space.memory()), narrower_(&space.memory()) {}
  Inequalities(const Inequalities& other) : Inequalities(*other.space_) { *this = other; }
  Inequalities& operator=(const Inequalities&) = default;

  std::span<const Affine> affines() const { return affines_; }
  void add(const Affine& inequality);

  Range range(AtomId atom) const;
  /// Of each term alone.
  Range box(const Affine& affine) const;
  /// It looks no further once it has a bound as good as the goal.
  std::int64_t highest(const Affine& affine, std::int64_t goal = -largest) const;
  std::int64_t lowest(const Affine& affine, std::int64_t goal = largest) const;
  bool implies(const Affine& inequality) const {
    return !inequality.is_open && lowest(inequality, 0) >= 0;
  }

  /// The atoms in these facts and in a form, and those that they are made of, in order.
  std::vector<AtomId> atoms_with(const Affine& affine) const {
    return space_->atoms_in(affine, affines_);
  }
  /// Adds what those atoms mean, and narrows their ranges. False if the facts cannot all hold.
  bool deepen(const Affine& affine);
  /// With constants for the atoms that have one value left.
  Affine settled(const Affine& affine) const;

 private:
  struct Row;

  std::int64_t bound(const Affine& affine, int sign, std::int64_t goal) const;
  std::int64_t descend(const Row& row, std::int64_t best, std::int64_t goal, std::uint64_t used,
                       int& steps) const;
  bool cancel(const Row& row, const Affine& inequality, Row& result) const;
  void define(AtomId atom);
  void add_coarser(const Affine& inequality);
  bool refine(AtomId atom);
  bool narrow(AtomId atom, Range range);
  bool propagate(const Affine& inequality);

  const Space* space_;
  std::pmr::vector<Affine> affines_;
  std::pmr::vector<Range> narrower_;  ///< By atom, for as many as there were at deepen().
};

}  // namespace strideguard::ir
