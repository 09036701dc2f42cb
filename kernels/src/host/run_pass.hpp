#pragma once

#include <vector>

namespace strideguard::detail {

/// Runs a Pass, merging its lanes in the order that a GPU's block does.
template <class Pass>
void run_pass_on_host(const Pass& pass) {
  using Index = typename Pass::Index;
  std::vector<typename Pass::Accumulator> totals(pass.lanes);
  const auto reduce_chunk = [&](Index output, Index chunk) {
    for (int lane = 0; lane < pass.lanes; ++lane) {
      totals[lane] = pass.reduce_lane(output, chunk, lane);
    }
    for (int half = pass.lanes / 2; half > 0; half /= 2) {
      for (int lane = 0; lane < half; ++lane) {
        totals[lane] = totals[lane].merge(totals[lane + half]);
      }
    }
    pass.finish_chunk(output, chunk, totals.front());
  };
  // Whichever lie side by side in memory go in the inner loop.
  const Index outer_count = pass.across_outputs ? pass.chunks : pass.outputs;
  const Index inner_count = pass.across_outputs ? pass.outputs : pass.chunks;
  for (Index outer = 0; outer < outer_count; ++outer) {
    for (Index inner = 0; inner < inner_count; ++inner) {
      reduce_chunk(pass.across_outputs ? inner : outer, pass.across_outputs ? outer : inner);
    }
  }
}

}  // namespace strideguard::detail
