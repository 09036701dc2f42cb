#pragma once

#include <functional>
#include <optional>

#include "prove/inequalities.hpp"
#include "prove/linearize.hpp"

// A path condition says which threads make an access. The term is from symbolic execution: it is
// the conjunction of the branches, masks and loop tests on the way to the access. Without it, the
// masked tail of the last block would seem to be out of bounds.
//
// Here it is held as linear inequalities, and as choices of two that a proof can split into cases.
// For example, `i < 2000 && (i < 8 || i >= 16)` gives the inequality `1999 - i >= 0`, and a choice
// between `7 - i >= 0` and `i - 16 >= 0`.

namespace strideguard::ir {

/// What is known of the threads that make an access. It leaves out what it cannot express, so a
/// proof covers at least those threads.
class PathCondition {
 public:
  /// A test of whether something holds of an offset, given these inequalities.
  using Claim = std::function<bool(const Inequalities&, const Affine&)>;

  PathCondition(Linearizer& linearizer, Id condition);

  bool is_never_met() const { return is_never_met_; }
  /// Whether nothing can be proved, because a loop may wrap around or miss its end, or because the
  /// condition has too many parts.
  bool may_run_away() const { return may_run_away_; }
  const Inequalities& inequalities() const { return inequalities_; }
  /// Whether the inequalities are the whole condition, with no `or` and nothing that is open.
  bool is_exact() const { return choices_.empty() && open_limits_.empty() && !may_run_away_; }
  /// The comparisons as they were written, even those that every thread passes.
  std::span<const Id> comparisons() const { return comparisons_; }
  /// The affine expressions that are limited by something unknown, such as a loaded length.
  std::span<const Affine> open_limits() const { return open_limits_; }

  /// Whether the claim is proved for every thread that meets the condition. It splits the threads
  /// into cases where that helps.
  bool proves(const Affine& offset, const Claim& claim) const;

 private:
  /// Something to assume: that an affine expression is not negative, or else that a node is true or
  /// false.
  struct Premise {
    std::optional<Affine> inequality{};
    Id node = 0;
    bool holds = true;
  };
  using Either = std::array<Premise, 2>;

  void assume(const Premise& premise);
  void assume_node(Id id, bool holds);
  void explain_extremes(const Affine& affine);
  void assume_comparison(Id id, bool holds);
  void assume_running(std::size_t loop);
  bool implies(const Affine& inequality) const;
  bool proves_in_cases(const Affine& offset, const Claim& claim, int& cases);
  /// Splits on the last of the choices, which it takes off the list.
  bool proves_for_each_choice(const Affine& offset, const Claim& claim, int& cases);
  bool proves_for_each_value(AtomId atom, const Affine& offset, const Claim& claim, int& cases);

  Linearizer& linearizer_;
  Inequalities inequalities_;
  std::vector<Either> choices_;
  std::vector<AtomId> chosen_;
  std::vector<Id> comparisons_;
  std::vector<Affine> open_limits_;
  int assumed_ = 0;
  bool is_never_met_ = false;
  bool may_run_away_ = false;
};

}  // namespace strideguard::ir
