#include <array>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/reduce.hpp>

#include "accumulators.hpp"
#include "executors.hpp"
#include "host/default_float_mode.hpp"
#include "operands.hpp"
#include "reduce_plan.hpp"

namespace strideguard {
namespace {

constexpr DtypeSet float_dtypes{Dtype::float16, Dtype::bfloat16, Dtype::float32, Dtype::float64};

/// The positions in the contract below.
enum Operand : std::uint8_t { x_operand, y_operand, values_operand, bounds_operand };

const Contract& contract() {
  static const Contract reduce("reduce", {in("x").strided().dtype(float_dtypes).dtype_variable("T"),
                                          in("y").strided().dtype(float_dtypes).dtype_variable("T"),
                                          out("values").strided().dtype(float_dtypes),
                                          out("bounds").strided().dtype(Dtype::float64)});
  return reduce;
}

/// A shape without its size-1 axes, and without `dropped`.
Dims squeezed(const Dims& shape, std::optional<int> dropped = std::nullopt) {
  Dims kept;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (static_cast<int>(i) != dropped && shape[i] != 1) kept.push_back(shape[i]);
  }
  return kept;
}

/// Checks the inputs, and the results if there are any yet. Returns where the reduction can now
/// run.
Device check(const View& x, const View* y, const Results* results, std::optional<int> axis,
             Stream stream) {
  std::array<Argument, 4> arguments{x};
  if (y != nullptr) arguments[y_operand] = *y;
  if (results != nullptr) {
    arguments[values_operand] = results->values;
    arguments[bounds_operand] = results->bounds;
  }
  const detail::Call call(contract(), arguments);
  const Device device = detail::choose_device(call);
  std::vector<Finding> findings = detail::find_errors(call, device);
  std::erase_if(findings, [&](const Finding& finding) {
    return arguments[*finding.argument].view == nullptr;  // Left out by us, not by the caller.
  });

  if (y != nullptr && y->shape() != x.shape()) {
    findings.push_back(detail::wrong_shape(call, y_operand, x.shape()));
    findings.back().fix += "; expanded() broadcasts a view";
  }
  const Dims needed = axis ? squeezed(x.shape(), axis) : Dims{};
  for (const Operand operand : {values_operand, bounds_operand}) {
    const View* view = arguments[operand].view;
    if (view != nullptr && squeezed(view->shape()) != needed) {
      findings.push_back(detail::wrong_shape(call, operand, needed));
    }
  }
  detail::refuse_if_any(y != nullptr ? "dot" : "sum", std::move(findings));
  detail::wait_for_managed(call, device, stream);
  return device;
}

void run(Device device, const Results& results, const View& x, const View* y,
         std::optional<int> axis, const ReduceOptions& options) {
  if (results.values.empty()) return;
  const detail::ReducePlan plan = detail::plan_reduce(results, x, y, axis, options.method);
  constexpr std::int64_t largest_accumulator = sizeof(detail::Compensated);
  const Buffer scratch(plan.partials * largest_accumulator, device, options.stream,
                       options.allocator);
  const detail::DefaultFloatMode mode;  // The GPU's error model is worked out on the host too.
  if (device == Device::host()) {
    detail::reduce_on_host(plan, scratch.data());
  } else {
    detail::reduce_on_gpu(plan, scratch.data(), options.stream);
  }
}

void reduce_into(const Results& results, const View& x, const View* y, std::optional<int> axis,
                 const ReduceOptions& options) {
  if (axis) axis = detail::require_axis(*axis, x);
  run(check(x, y, &results, axis, options.stream), results, x, y, axis, options);
}

Bounded reduce_whole(const View& x, const View* y, const ReduceOptions& options) {
  const Device device = check(x, y, nullptr, all_axes, options.stream);
  struct {
    double bound = 0;
    std::uint64_t code = 0;
  } fetched;
  constexpr std::int64_t bound_bytes = sizeof(double);
  const std::int64_t bytes = bound_bytes + x.element_size();
  const Buffer buffer(bytes, device, options.stream, options.allocator);
  const Results results{
      buffer.view(x.dtype(), {}).as_strided({}, {}, bound_bytes / x.element_size()),
      buffer.view(Dtype::float64, {})};
  run(device, results, x, y, all_axes, options);
  detail::copy_on(device, View(&fetched, Dtype::uint8, {bytes}, {1}, Device::host()),
                  buffer.view(Dtype::uint8, {bytes}), options.stream);
  if (device != Device::host()) synchronize(options.stream);
  return {detail::decode(fetched.code, info(x.dtype()).format), fetched.bound};
}

}  // namespace

Bounded dot(const View& x, const View& y, const ReduceOptions& options) {
  return reduce_whole(x, &y, options);
}

Bounded sum(const View& x, const ReduceOptions& options) {
  return reduce_whole(x, nullptr, options);
}

void dot_into(const Results& results, const View& x, const View& y, std::optional<int> axis,
              const ReduceOptions& options) {
  reduce_into(results, x, &y, axis, options);
}

void sum_into(const Results& results, const View& x, std::optional<int> axis,
              const ReduceOptions& options) {
  reduce_into(results, x, nullptr, axis, options);
}

}  // namespace strideguard
