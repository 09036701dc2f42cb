#pragma once

#include "copy/gpu/box_plan.hpp"

namespace strideguard::detail {

/// An estimate of the time that a plan takes, by which the planner compares boxes.
///
/// Four things can limit a block: memory, instructions, passes over shared memory, and the latency
/// of its steps when few blocks run together. Each is a weighted sum of what the block does, and
/// the slowest counts most. The weights are in tuning::box_costs.
class BoxCost {
 public:
  /// For a plan that is shaped and laid out. It does not depend on the plan's threads.
  BoxCost(const BoxPlan& plan, bool converts);

  /// `passes` is how often shared memory is read for one word of each thread of a warp. The unit is
  /// about the time in which memory moves a byte.
  double operator()(int threads, int run_threads, double passes) const;

 private:
  int cell_words_;
  int runs_;
  int run_cells_;
  int late_cells_;  ///< How many more a run takes where it starts or ends inside a sector.
  bool is_even_;
  int cuts_ = 0;
  int resident_blocks_;  ///< Of a multiprocessor, as far as shared memory goes.
  double boxes_;
  double bytes_;
  double memory_;
  double store_;  ///< What each store of a run's threads adds to that.
  double instructions_;
  double batch_instructions_;
  double staging_passes_;
};

}  // namespace strideguard::detail
