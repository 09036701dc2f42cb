#pragma once

#include "copy/gpu/box_plan.hpp"

// How long a box is along each side.

namespace strideguard::detail {

/// What a box should be like, as far as the copy's axes allow.
struct BoxWish {
  std::int64_t bytes = 0;      ///< The mean of what it reads and what it writes.
  std::int64_t run_bytes = 0;  ///< Of the destination. The source's runs take the rest.
  /// Steps are whole sectors. Otherwise they are equal shares of an axis, which overlap the least.
  bool keeps_sectors = true;
};

/// Sets the steps and the halo, and what follows from those about the destination's runs.
void shape_box(BoxPlan& plan, const BoxWish& wish, const tuning::Boxes& tuning);

}  // namespace strideguard::detail
