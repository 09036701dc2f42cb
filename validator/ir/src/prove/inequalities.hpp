#pragma once

#include "prove/affine.hpp"

// Bounds an affine expression under linear inequalities. The ranges of the atoms are not enough,
// since a mask ties the atoms to one another.
//
// Adding a positive multiple of something that is not negative can only raise an expression, so an
// upper bound on the sum holds for the expression too. Each multiple is chosen to cancel a term,
// which is one step of Fourier-Motzkin elimination, and the multiples together are a Farkas
// certificate. A bound that is found always holds, but it may not be the tightest.
//
// For example, with b in 0..3 and t in 0..127, the ranges bound `2048 b + 16 t` by 8176. Given
// `499 - 128 b - t >= 0`, adding 16 times that cancels both terms and leaves 7984.

namespace strideguard::ir {

/// Linear inequalities, each an affine expression that is not negative, and the bounds that follow
/// from them.
class Inequalities {
 public:
  explicit Inequalities(const Space& space)
      : space_(&space), affines_(&space.memory()), narrower_(&space.memory()) {}
  Inequalities(const Inequalities& other) : Inequalities(*other.space_) { *this = other; }
  Inequalities& operator=(const Inequalities&) = default;

  std::span<const Affine> affines() const { return affines_; }
  void add(const Affine& inequality);

  Range range(AtomId atom) const;
  /// The range of an expression by interval arithmetic, from the ranges of its atoms alone.
  Range box(const Affine& affine) const;
  /// An upper or a lower bound. The search stops once it has a bound as good as `goal`.
  std::int64_t highest(const Affine& affine, std::int64_t goal = -largest) const;
  std::int64_t lowest(const Affine& affine, std::int64_t goal = largest) const;
  bool implies(const Affine& inequality) const {
    return !inequality.is_open && lowest(inequality, 0) >= 0;
  }

  /// The atoms in these inequalities and in `affine`, and those that they are made of, in order.
  std::vector<AtomId> atoms_with(const Affine& affine) const {
    return space_->atoms_in(affine, affines_);
  }
  /// Adds the inequalities that define the atoms of atoms_with(), and narrows their ranges. False
  /// if the inequalities turn out to contradict each other.
  bool deepen(const Affine& affine);
  /// Narrows each loop counter among these atoms to the bound that all the inequalities together
  /// give it, which is slower than deepen() and must follow it. True if any has become narrower.
  bool narrow_counters(std::span<const AtomId> atoms);
  /// The expression with a constant in place of each atom that has only one value left.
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
  std::pmr::vector<Range> narrower_;  ///< The range of each atom that existed at deepen().
};

}  // namespace strideguard::ir
