#include "float_pairs.hpp"

#include <strideguard/buffer.hpp>

#include "common/executors.hpp"
#include "reduce/exact/plan.hpp"

namespace strideguard::bench {

void dot_in_float_pairs(const View& values, const View& x, const View& y, const ReducedAxes& axes,
                        const ReduceOptions& options) {
  detail::GpuTraits gpu = detail::traits_of(x.device().index);
  gpu.float64_is_slow = true;
  const detail::ExactPlan plan = detail::plan_exact(
      detail::check_reduction(
          {.x = &x, .y = &y, .values = &values, .second_passes = options.second_passes}, axes,
          options.stream),
      gpu);
  const Buffer scratch(plan.scratch.bytes, plan.device, options.stream, options.allocator);
  detail::exact_on_gpu(plan, scratch.data(), options.stream);
}

}  // namespace strideguard::bench
