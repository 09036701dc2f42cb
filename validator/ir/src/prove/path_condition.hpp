#pragma once

#include <functional>

#include "prove/inequalities.hpp"
#include "prove/linearize.hpp"

namespace strideguard::ir {

/// What is known of the threads that make an access. It leaves out what it cannot express, so a
/// proof covers at least those threads.
class PathCondition {
 public:
  /// Whether something holds of an offset, given these facts.
  using Claim = std::function<bool(const Inequalities&, const Affine&)>;

  PathCondition(Linearizer& linearizer, Id condition);
  PathCondition(const PathCondition& other) = default;

  bool is_never_met() const { return is_never_met_; }
  /// A loop may wrap around or miss its end, so that nothing can be proved.
  bool may_run_away() const { return may_run_away_; }
  const Inequalities& inequalities() const { return inequalities_; }
  /// The comparisons as they were written, even those that every thread passes.
  std::span<const Id> comparisons() const { return comparisons_; }
  /// Forms that something unknown holds down.
  std::span<const Affine> open_limits() const { return open_limits_; }

  /// It splits the threads into cases where that helps.
  bool proves(const Affine& offset, const Claim& claim) const;

 private:
  using Either = std::array<Premise, 2>;

  void assume(const Premise& premise);
  void assume_node(Id id, bool holds);
  void explain_extremes(const Affine& affine);
  void assume_comparison(Id id, bool holds);
  void assume_running(std::size_t loop);
  bool implies(const Affine& inequality) const;
  bool proves_in_cases(const Affine& offset, const Claim& claim, int& cases);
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
