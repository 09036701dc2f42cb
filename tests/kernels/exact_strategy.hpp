#pragma once

#include <string>

#include "reduce/exact/plan.hpp"

namespace strideguard::testing {

/// The name by which the tests know the strategy of a GPU's plan.
inline std::string strategy_of(const detail::ExactPlan& plan) {
  using detail::Packing;
  switch (plan.packing) {
    case Packing::none:
      return plan.first.across ? "single terms down columns" : "single terms along rows";
    case Packing::rows:
      return "rows";
    case Packing::short_rows:
      return "short rows";
    case Packing::few_rows:
      return "few rows";
    case Packing::columns:
      return "columns";
    case Packing::weighted_columns:
      return "weighted columns";
    case Packing::tiles:
      break;
  }
  if (plan.tiles.rows_are_reduced) return "tiles of one output";
  if (plan.tiles.rounds() > 1) return "tiles of short rows";
  return plan.tiles.across ? "tiles down columns" : "tiles along rows";
}

}  // namespace strideguard::testing
