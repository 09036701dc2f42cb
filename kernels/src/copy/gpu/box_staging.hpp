#pragma once

#include "copy/gpu/box_plan.hpp"

// Where a box lies in shared memory. Its runs keep their alignment within a vector, so only whole
// vectors of padding can move them to other banks.

namespace strideguard::detail {

/// The ways in which one box can be laid out.
struct StagingChoice {
  int padding = 0;  ///< The vectors between one run and the next.
  /// Runs end before this side, so that its stride can be padded.
  std::size_t padded_side = BoxPlan::max_sides;
};

/// Sets `staging`, but for its threads, and the staged strides. Returns whether the box then takes
/// at most this much shared memory.
bool lay_out_staging(BoxPlan& plan, const StagingChoice& choice, std::int64_t max_bytes);

/// So many passes over shared memory, for one word of each thread of a warp, hide behind the GPU's
/// memory.
inline double free_passes(const BoxPlan& plan) {
  return std::max(1.0, 0.375 * (plan.source_word_bytes + plan.word_bytes));
}

/// Lays a box out again, and sets its turns and the spacing of its runs, so that a warp's loads
/// meet in few banks. Returns how many passes over shared memory each of those loads then takes.
double avoid_bank_conflicts(BoxPlan& plan);

}  // namespace strideguard::detail
