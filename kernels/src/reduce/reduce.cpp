#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/reduce.hpp>

#include "common/default_float_mode.hpp"
#include "common/executors.hpp"
#include "reduce/exact/host/exact.hpp"
#include "reduce/exact/plan.hpp"
#include "reduce/tree/methods.hpp"
#include "reduce/tree/plan.hpp"

namespace strideguard {
namespace {

using detail::Reduction;

void run_exact(const Reduction& reduction, const ReduceOptions& options) {
  if (reduction.device == Device::host()) {
    return detail::exact_on_host(reduction, {options.threads});
  }
  const detail::ExactPlan plan =
      detail::plan_exact(reduction, detail::traits_of(reduction.device.index));
  const Buffer scratch(plan.scratch.bytes, plan.device, options.stream, options.allocator);
  detail::exact_on_gpu(plan, scratch.data(), options.stream);
}

void run_tree(const Reduction& reduction, const ReduceOptions& options) {
  const detail::ReducePlan plan = detail::plan_reduce(reduction, options.method);
  constexpr std::int64_t largest_accumulator = sizeof(detail::Compensated);
  const Buffer scratch(plan.partials * largest_accumulator, plan.device, options.stream,
                       options.allocator);
  const detail::DefaultFloatMode mode;  // The GPU's error model is worked out on the host too.
  if (plan.device == Device::host()) {
    detail::reduce_on_host(plan, scratch.data(), options.threads);
  } else {
    detail::reduce_on_gpu(plan, scratch.data(), options.stream);
  }
}

void run(const Reduction& reduction, const ReduceOptions& options) {
  if (count_positions(reduction.outputs) == 0) return;
  (options.method == Method::exact ? run_exact : run_tree)(reduction, options);
}

void reduce_into(const Results& results, const View& x, const View* y, const ReducedAxes& axes,
                 const ReduceOptions& options) {
  const bool has_bounds = results.bounds.data() != nullptr || !results.bounds.empty();
  const detail::ReduceOperands operands{.x = &x,
                                        .y = y,
                                        .values = &results.values,
                                        .bounds = has_bounds ? &results.bounds : nullptr,
                                        .second_passes = options.second_passes};
  if (options.dtype && *options.dtype != operands.values->dtype()) {
    throw InvalidArgument(detail::concat("the options ask for ", *options.dtype,
                                         ", and the values are ", operands.values->dtype()));
  }
  run(detail::check_reduction(operands, axes, options.stream), options);
}

Bounded reduce_whole(const View& x, const View* y, const ReduceOptions& options) {
  Reduction reduction = detail::check_reduction(
      {.x = &x, .y = y, .second_passes = options.second_passes}, all_axes, options.stream);
  reduction.value_dtype = detail::require_reducible(options.dtype.value_or(reduction.dtype));
  const DtypeInfo& type = info(reduction.value_dtype);
  struct {
    double bound = 0;
    std::uint64_t code = 0;
  } fetched;
  const Buffer buffer(std::int64_t{sizeof(double)} + type.size, reduction.device, options.stream,
                      options.allocator);
  reduction.bounds = static_cast<std::byte*>(buffer.data());
  reduction.values = reduction.bounds + sizeof(double);
  run(reduction, options);
  detail::fetch(reduction.device, &fetched, buffer.data(), buffer.bytes(), options.stream);
  return {detail::decode(fetched.code, type.format), fetched.bound};
}

}  // namespace

Bounded dot(const View& x, const View& y, const ReduceOptions& options) {
  return reduce_whole(x, &y, options);
}

Bounded sum(const View& x, const ReduceOptions& options) {
  return reduce_whole(x, nullptr, options);
}

void dot_into(const Results& results, const View& x, const View& y, const ReducedAxes& axes,
              const ReduceOptions& options) {
  reduce_into(results, x, &y, axes, options);
}

void sum_into(const Results& results, const View& x, const ReducedAxes& axes,
              const ReduceOptions& options) {
  reduce_into(results, x, nullptr, axes, options);
}

}  // namespace strideguard
