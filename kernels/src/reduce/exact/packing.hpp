#pragma once

#include <algorithm>

#include "reduce/exact/plan.hpp"

// Which way of loading its terms suits an exact reduction on a GPU. plan.hpp has its words.

namespace strideguard::detail {

struct ItemShape {
  int outputs = 1;
  int terms = 1;  ///< Of each.
};

/// Sets the plan's items and tail, and its packing to the vector loads that its inputs allow.
ItemShape pack(ExactPlan& plan);

/// Each of these says whether another packing is better than the one that pack() set.
bool are_few_rows(const ExactPlan& plan, const tuning::Exact& tuning);
bool wants_tiles(const ExactPlan& plan, const tuning::Exact& tuning);

inline bool packs_columns(const ExactPlan& plan) {
  return plan.packing == Packing::columns || plan.packing == Packing::weighted_columns;
}

/// Whether an input is broadcast along one of these axes.
template <class AnyAxes>
bool repeats(const Reduction& reduction, const AnyAxes& axes) {
  return std::ranges::any_of(axes, [&](const auto& axis) {
    return axis.size > 1 && (axis.strides[Reduction::x] == 0 ||
                             (reduction.is_dot && axis.strides[Reduction::y] == 0));
  });
}

}  // namespace strideguard::detail
