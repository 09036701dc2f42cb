#include "reduce_plan.hpp"

#include <strideguard/layout.hpp>

#include "portable.hpp"
#include "tuning.hpp"

namespace strideguard::detail {
namespace {

std::int64_t byte_stride(const View* view, int axis) {
  if (view == nullptr || !stride_matters(*view, axis)) return 0;
  return view->strides()[axis] * view->element_size();
}

/// A result's strides without its size-1 axes, which need not line up with the inputs'.
Dims moving_strides(const View& view) {
  Dims strides;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] != 1) strides.push_back(byte_stride(&view, axis));
  }
  return strides;
}

/// Sets plan.run, plan.groups and plan.outputs.
void plan_walks(ReducePlan& plan, const Results& results, const View& x, const View* y,
                std::optional<int> axis) {
  const Dims value_strides = moving_strides(results.values);
  const Dims bound_strides = moving_strides(results.bounds);
  Axes<2> reduced;
  for (int i = 0; i < x.rank(); ++i) {
    const std::int64_t size = x.shape()[i];
    if (!axis || i == *axis) {
      reduced.push_back({size, {byte_stride(&x, i), byte_stride(y, i)}});
    } else if (size != 1) {
      const std::size_t kept = plan.outputs.size();
      plan.outputs.push_back(
          {size,
           {byte_stride(&x, i), byte_stride(y, i), value_strides[kept], bound_strides[kept]}});
    }
  }
  plan.outputs = merge_axes(plan.outputs);
  reduced = x.empty() ? Axes<2>{{0, {}}} : merge_axes(reduced);
  plan.terms = count_positions(reduced);
  plan.run = reduced.front();

  for (const Axis<2>& walk : reduced) {
    const bool is_run = plan.groups.empty();
    const std::int64_t step =
        is_run ? std::clamp<std::int64_t>(walk.size, 1, tuning::vector_bytes / x.element_size())
               : 1;
    plan.groups.push_back({ceil_div(walk.size, step),
                           {walk.strides[0] * step, walk.strides[1] * step, is_run ? step : 0}});
  }
}

bool can_load_vectors(const ReducePlan& plan, std::size_t input) {
  auto bits = reinterpret_cast<std::uintptr_t>(plan.inputs[input]);
  for (const auto& axis : plan.groups) bits |= axis.strides[input];
  for (const auto& axis : plan.outputs) bits |= axis.strides[input];
  return plan.run.strides[input] == info(plan.dtype).size && bits % tuning::vector_bytes == 0;
}

int round_up_to_power_of_two(std::int64_t count, int limit) {
  return 1 << ceil_log2(lesser(count, limit));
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

ReducePlan plan_reduce(const Results& results, const View& x, const View* y,
                       std::optional<int> axis, Method method) {
  ReducePlan plan;
  plan.method = method;
  plan.dtype = x.dtype();
  plan.value_dtype = results.values.dtype();
  plan.is_dot = y != nullptr;
  plan.inputs = {static_cast<const std::byte*>(x.data()),
                 y != nullptr ? static_cast<const std::byte*>(y->data()) : nullptr};
  plan.values = static_cast<std::byte*>(results.values.data());
  plan.bounds = static_cast<std::byte*>(results.bounds.data());

  plan_walks(plan, results, x, y, axis);
  plan.vector_loads = {can_load_vectors(plan, 0), can_load_vectors(plan, 1)};
  const Axis<4>& fastest_output = plan.outputs.front();
  plan.across_outputs = fastest_output.size > 1 && spacing(fastest_output) < spacing(plan.run);
  plan_passes(plan);
  return plan;
}

}  // namespace strideguard::detail
