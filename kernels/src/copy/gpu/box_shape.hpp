#pragma once

#include "copy/gpu/box_plan.hpp"

// How long a box is along each side.

namespace strideguard::detail {

/// Sets the steps and the halo, and what follows from those about the destination's runs.
void shape_box(BoxPlan& plan, const tuning::BoxWish& wish, const tuning::Boxes& tuning);

}  // namespace strideguard::detail
