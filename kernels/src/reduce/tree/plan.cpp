#include "reduce/tree/plan.hpp"

#include "common/portable.hpp"
#include "common/tuning.hpp"

namespace strideguard::detail {
namespace {

bool can_load_vectors(const ReducePlan& plan, std::size_t input) {
  const Axis<2>& run = plan.reduced.front();
  return plan.input_dtypes[input] == plan.dtype && run.strides[input] == info(plan.dtype).size &&
         plan.is_aligned(input, &run, tuning::vector_bytes);
}

/// Sets plan.passes, plan.depth and plan.partials.
void plan_passes(ReducePlan& plan) {
  // Across outputs, a warp's worth of them stay side by side so that its loads coalesce.
  const int side_by_side = plan.across_outputs ? round_up_to_power_of_two(plan.outputs.front().size,
                                                                          tuning::warp_threads)
                                               : 1;
  plan.depth = ceil_log2(plan.groups.front().strides[ReducePlan::first_term]);
  std::int64_t items = count_positions(plan.groups);
  do {
    ReducePass pass{.items = items, .first_partial = plan.partials};
    pass.lanes = round_up_to_power_of_two(ceil_div(items, tuning::reduce_batch),
                                          tuning::block_threads / side_by_side);
    pass.chunk_items =
        std::int64_t{pass.lanes} * tuning::reduce_batch * tuning::reduce_batches_per_lane;
    pass.chunks = std::max<std::int64_t>(ceil_div(items, pass.chunk_items), 1);
    plan.passes.push_back(pass);

    // The first lane of the first chunk is the fullest.
    const std::int64_t lane_items =
        ceil_div(std::clamp<std::int64_t>(items, 1, pass.chunk_items), pass.lanes);
    const auto batches = static_cast<int>(ceil_div(lane_items, tuning::reduce_batch));
    plan.depth +=
        ceil_log2(lesser(lane_items, tuning::reduce_batch)) + (batches - 1) + ceil_log2(pass.lanes);

    items = pass.chunks;
    if (items > 1) plan.partials += items * count_positions(plan.outputs);
  } while (items > 1);
}

}  // namespace

ReducePlan plan_reduce(const Reduction& reduction, Method method) {
  ReducePlan plan;
  static_cast<Reduction&>(plan) = reduction;
  plan.method = method;
  const std::int64_t group_terms = tuning::vector_bytes / info(plan.dtype).size;
  plan.groups = cut_into_tiles(plan.reduced, &plan.reduced.front(), group_terms);
  plan.vector_loads = {can_load_vectors(plan, 0), can_load_vectors(plan, 1)};
  plan.across_outputs = plan.runs_across_outputs();
  plan_passes(plan);
  return plan;
}

}  // namespace strideguard::detail
