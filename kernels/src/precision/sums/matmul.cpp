// A matrix product as sums: [M, K] @ [K, N] is the dot product of [M, K, 1] and [1, K, N] along K.

#include "precision/sums/matmul.hpp"

#include <strideguard/detail/text.hpp>
#include <strideguard/promotion.hpp>

#include "common/operands.hpp"
#include "reduce/problem.hpp"

namespace strideguard {
namespace {

using detail::concat;
using detail::shape_text;

/// The view with a new axis of size 1, which has `after` axes after it.
View with_unit_axis(const View& view, int after) {
  Dims shape;
  Dims strides;
  for (int axis = 0; axis <= view.rank(); ++axis) {
    if (axis == view.rank() - after) {
      shape.push_back(1);
      strides.push_back(0);
    }
    if (axis == view.rank()) break;
    shape.push_back(view.shape()[axis]);
    strides.push_back(view.strides()[axis]);
  }
  return view.as_strided(shape, strides);
}

Dims product_shape(const ExactSums& sums) {
  const Dims all = *detail::broadcast_together(sums.x.shape(), sums.y->shape());
  const Dims is_reduced = detail::mark_reduced(sums.axes, all);
  Dims shape;
  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    if (!is_reduced[axis]) shape.push_back(all[axis]);
  }
  return shape;
}

void require_broadcast(const std::optional<View>& view, std::string_view name, const Dims& shape) {
  if (!view || view->count() == 1 || detail::broadcast_together(view->shape(), shape) == shape) {
    return;
  }
  throw InvalidArgument(concat(name, " has shape ", shape_text(view->shape()),
                               ", which does not broadcast to the result's ", shape_text(shape)));
}

}  // namespace

ExactSums exact_matmul(const View& a, const View& b, const Epilogue& epilogue) {
  const auto refuse = [&](std::string_view reason) {
    throw InvalidArgument(concat("cannot multiply ", shape_text(a.shape()), " by ",
                                 shape_text(b.shape()), ": ", reason));
  };
  if (a.rank() == 0 || b.rank() == 0) refuse("each needs an axis");
  if (a.shape()[a.rank() - 1] != b.shape()[std::max(b.rank() - 2, 0)]) {
    refuse("the inner sizes differ");
  }
  ExactSums sums{a, b, -1, nullptr, epilogue};
  if (b.rank() > 1) {
    sums.x = with_unit_axis(a, 0);
    sums.axes = -2;
  }
  if (a.rank() > 1 && b.rank() > 1) {
    sums.y = with_unit_axis(b, 2);
    std::optional<View>& by_row = sums.epilogue->scale_a;
    if (by_row && by_row->rank() == 1) by_row = with_unit_axis(*by_row, 0);
  }
  if (!detail::broadcast_together(sums.x.shape(), sums.y->shape())) {
    refuse("their batch axes do not broadcast together");
  }
  const Dims shape = product_shape(sums);
  require_broadcast(sums.epilogue->bias, "the bias", shape);
  require_broadcast(sums.epilogue->scale_a, "scale_a", shape);
  require_broadcast(sums.epilogue->scale_b, "scale_b", shape);
  return sums;
}

detail::CheckedMatmul detail::check_matmul(const ExactSums& sums) {
  DtypeSet factors = float_dtypes;
  for (const Dtype dtype : {Dtype::int8, Dtype::uint8}) factors.insert(dtype);
  const Contract contract("exact_matmul",
                          {in("a").strided().dtype(factors), in("b").strided().dtype(factors)});
  const std::array<Argument, 2> arguments{sums.x, *sums.y};
  const Call call(contract, arguments);
  const Device device = choose_device(call);
  refuse_if_any(contract.kernel(), find_errors(call, device));
  wait_for_managed(call, device, sums.stream);

  Dtype dtype = Dtype::float32;
  const Dtype a = sums.x.dtype();
  const Dtype b = sums.y->dtype();
  if (info(a).size > 1) dtype = info(b).size > 1 ? *promote_types(a, b) : a;
  if (info(a).size == 1 && info(b).size > 1) dtype = b;
  const std::int64_t terms = sums.x.shape()[sums.x.rank() + (*sums.axes.listed)[0]];
  return {{product_shape(sums), terms, dtype}, device};
}

}  // namespace strideguard
