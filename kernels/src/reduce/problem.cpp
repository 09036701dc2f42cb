#include "reduce/problem.hpp"

#include <mutex>

#include <strideguard/accumulator.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/promotion.hpp>

#include "common/operands.hpp"

namespace strideguard::detail {
namespace {

/// The positions in the contract below.
enum Position : std::uint8_t { x_at, y_at, values_at, bounds_at, state_at, second_passes_at };

using Arguments = std::array<Argument, second_passes_at + 1>;

Contract make_contract(const Arguments& arguments) {
  std::vector<Parameter> parameters{in("x").strided().dtype(reducible_dtypes),
                                    in("y").strided().dtype(reducible_dtypes),
                                    out("values").strided().dtype(reducible_dtypes),
                                    out("bounds").strided().dtype(Dtype::float64),
                                    inout("state").dtype(Dtype::int64).shape(Accumulator::words),
                                    inout("second_passes").dtype(Dtype::int64)};
  for (std::size_t position = 0; position < arguments.size(); ++position) {
    // An optional tensor would fail the fast check, and let a null view pass for an absent one.
    Parameter& parameter = parameters[position];
    if (arguments[position].view == nullptr) parameter = scalar(parameter.name);
  }
  return {"reduce", std::move(parameters)};
}

/// There is one for each choice of operands, which asks nothing of those that are left out.
const Contract& contract_for(const Arguments& arguments) {
  struct Made {
    std::once_flag once;
    const Contract* contract = nullptr;  ///< Never destroyed: static destructors may still reduce.
  };
  static constinit std::array<Made, 1U << std::tuple_size_v<Arguments>> contracts;
  std::size_t given = 0;
  for (const Argument& argument : arguments) given = 2 * given + (argument.view != nullptr ? 1 : 0);
  Made& made = contracts[given];
  std::call_once(made.once, [&] { made.contract = new Contract(make_contract(arguments)); });
  return *made.contract;
}

Argument argument_for(const View* view) { return view != nullptr ? Argument(*view) : Argument(); }

/// The stride of a result's nth axis among those not of size 1, which need not line up with the
/// inputs'.
std::int64_t result_stride(const View* view, std::size_t nth) {
  for (int axis = 0; view != nullptr && axis < view->rank(); ++axis) {
    if (view->shape()[axis] != 1 && nth-- == 0) return byte_stride(view, axis);
  }
  return 0;
}

/// The view itself if it has that shape, or else one that is kept in `expanded`.
const View* broadcast_to(const Dims& shape, const View* view, std::optional<View>& expanded) {
  if (view == nullptr || view->shape() == shape) return view;
  return &expanded.emplace(view->expanded(shape));
}

void add_walks(Reduction& reduction, const ReduceOperands& operands, const Dims& is_reduced) {
  const Dims& shape = reduction.shape;
  std::optional<View> expanded_x;
  std::optional<View> expanded_y;
  const View* x = broadcast_to(shape, operands.x, expanded_x);
  const View* y = broadcast_to(shape, operands.y, expanded_y);
  for (int axis = 0; axis < x->rank(); ++axis) {
    const std::int64_t x_stride = byte_stride(x, axis);
    const std::int64_t y_stride = byte_stride(y, axis);
    if (is_reduced[axis]) {
      reduction.reduced.push_back({shape[axis], {x_stride, y_stride}});
    } else if (shape[axis] != 1) {
      const std::size_t nth = reduction.outputs.size();
      reduction.outputs.push_back({shape[axis],
                                   {x_stride, y_stride, result_stride(operands.values, nth),
                                    result_stride(operands.bounds, nth)}});
    }
  }
  reduction.outputs = merge_axes(std::move(reduction.outputs));
  reduction.reduced = merge_axes(std::move(reduction.reduced));
}

void require_shape(const Call& call, Position position, const Dims& needed,
                   std::vector<Finding>& findings) {
  const View* view = call.arguments[position].view;
  if (view != nullptr && without_ones(view->shape()) != without_ones(needed)) {
    findings.push_back(wrong_shape(call, position, without_ones(needed)));
  }
}

template <class T>
T* data_of(const View* view) {
  return view != nullptr ? static_cast<T*>(view->data()) : nullptr;
}

}  // namespace

std::optional<Dims> broadcast_together(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_together(b, a);
  Dims shape = a;
  for (std::size_t i = 0; i < b.size(); ++i) {
    std::int64_t& size = shape[a.size() - b.size() + i];
    if (size != b[i] && size != 1 && b[i] != 1) return std::nullopt;
    if (size == 1) size = b[i];
  }
  return shape;
}

Dims mark_reduced(const ReducedAxes& axes, const Dims& shape) {
  const auto rank = std::ssize(shape);
  Dims is_reduced;
  while (is_reduced.size() < shape.size()) is_reduced.push_back(axes.listed ? 0 : 1);
  if (!axes.listed) return is_reduced;
  for (const std::int64_t axis : *axes.listed) {
    if (axis < -rank || axis >= rank) {
      throw InvalidArgument(concat("shape ", shape_text(shape), " has no axis ", axis));
    }
    const std::int64_t index = axis < 0 ? axis + rank : axis;
    if (is_reduced[index]) throw InvalidArgument(concat("axis ", index, " is given twice"));
    is_reduced[index] = 1;
  }
  return is_reduced;
}

Dtype require_reducible(Dtype dtype) {
  if (reducible_dtypes.contains(dtype)) return dtype;
  throw InvalidArgument(concat("a sum can be rounded to ", reducible_dtypes, ", not to ", dtype));
}

std::size_t Reduction::distinct_inputs() const {
  const auto walks_alike = [](const auto& axis) { return axis.strides[x] == axis.strides[y]; };
  const bool is_square = inputs[x] == inputs[y] && !is_mixed() &&
                         std::ranges::all_of(reduced, walks_alike) &&
                         std::ranges::all_of(outputs, walks_alike);
  return is_dot && !is_square ? 2 : 1;
}

bool Reduction::is_aligned(std::size_t input, const void* run, std::int64_t bytes) const {
  auto bits = reinterpret_cast<std::uintptr_t>(inputs[input]);
  for (const auto& axis : reduced) bits |= &axis != run ? axis.strides[input] : 0;
  for (const auto& axis : outputs) bits |= &axis != run ? axis.strides[input] : 0;
  return bits % bytes == 0;
}

Reduction check_reduction(ReduceOperands operands, const ReducedAxes& axes, Stream stream) {
  const View& x = *operands.x;
  const View& y = operands.y != nullptr ? *operands.y : x;
  const std::optional<Dims> shape = broadcast_together(x.shape(), y.shape());
  const Arguments arguments{Argument(x),
                            argument_for(operands.y),
                            argument_for(operands.values),
                            argument_for(operands.bounds),
                            argument_for(operands.state),
                            argument_for(operands.second_passes)};
  const Call call(contract_for(arguments), arguments);

  Reduction reduction;
  reduction.device = choose_device(call);
  std::vector<Finding> findings = find_errors(call, reduction.device);
  Dims is_reduced;
  if (shape) {
    is_reduced = mark_reduced(axes, *shape);
    for (std::size_t axis = 0; axis < shape->size(); ++axis) {
      if (!is_reduced[axis]) reduction.output_shape.push_back((*shape)[axis]);
    }
    require_shape(call, values_at, reduction.output_shape, findings);
    require_shape(call, bounds_at, reduction.output_shape, findings);
  } else {
    findings.push_back(wrong_shape(call, y_at, x.shape()));
    findings.back().fix += ", or one that broadcasts with it";
  }
  require_shape(call, second_passes_at, {}, findings);
  refuse_if_any(operands.y != nullptr ? "dot" : "sum", std::move(findings));
  wait_for_managed(call, reduction.device, stream);

  reduction.shape = *shape;
  reduction.is_dot = operands.y != nullptr;
  if (y.dtype() > x.dtype()) std::swap(operands.x, operands.y);
  reduction.inputs = {data_of<const std::byte>(operands.x), data_of<const std::byte>(operands.y)};
  reduction.input_dtypes = {std::max(x.dtype(), y.dtype()), std::min(x.dtype(), y.dtype())};
  reduction.dtype = *promote_types(x.dtype(), y.dtype());
  reduction.value_dtype = operands.values != nullptr ? operands.values->dtype() : reduction.dtype;
  reduction.values = data_of<std::byte>(operands.values);
  reduction.bounds = data_of<std::byte>(operands.bounds);
  reduction.second_passes = data_of<std::int64_t>(operands.second_passes);
  add_walks(reduction, operands, is_reduced);
  return reduction;
}

Device check_rounding(const View& value, const View& state, Stream stream) {
  static const Contract rounding("round_into",
                                 {out("value").dtype(reducible_dtypes),
                                  in("state").dtype(Dtype::int64).shape(Accumulator::words)});
  const std::array<Argument, 2> arguments{value, state};
  const Call call(rounding, arguments);
  const Device device = choose_device(call);
  std::vector<Finding> findings = find_errors(call, device);
  if (value.count() != 1) findings.push_back(wrong_shape(call, 0, {}));
  refuse_if_any(rounding.kernel(), std::move(findings));
  wait_for_managed(call, device, stream);
  return device;
}

}  // namespace strideguard::detail
