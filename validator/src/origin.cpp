#include <algorithm>

#include <strideguard/detail/origin.hpp>
#include <strideguard/layout.hpp>

#include "checked.hpp"

namespace strideguard::detail {

bool Origin::depends_on_layout_of(std::size_t position) const {
  return is_derived() && (tensors.empty() || std::ranges::count(tensors, position) > 0);
}

Origin confirmed(Origin origin, std::span<const Argument> arguments, std::size_t position) {
  if (!origin.is_stride()) return origin;
  if (arguments[position].kind != Argument::Kind::integer) return {};
  const bool is_foreign = origin.kind == Origin::Kind::foreign_stride;
  if (is_foreign && origin.tensors.empty()) return origin;
  std::erase_if(origin.tensors, [&](std::size_t each) { return arguments[each].view == nullptr; });
  if (origin.tensors.empty()) return {};
  const View& view = *arguments[origin.tensors[0]].view;
  const std::optional<int> axis = find_axis(origin.axis, view.rank());
  if (!axis || !checked_multiply(contiguous_strides(view.shape())[*axis], origin.scale)) return {};
  // It is as good as the stride of a tensor of the same shape that agrees with it.
  for (const std::size_t tensor : origin.tensors) {
    const View& each = *arguments[tensor].view;
    if (each.rank() == view.rank() &&
        checked_multiply(each.strides()[*axis], origin.scale) == arguments[position].integer)
      return {Origin::Kind::stride, {tensor}, origin.axis, origin.scale};
  }
  return is_foreign || !stride_matters(view, *axis) ? origin : Origin{};
}

std::int64_t contiguous_value(const Origin& origin, std::span<const Argument> arguments,
                              std::size_t position) {
  const std::int64_t given = arguments[position].integer;
  if (!origin.is_stride()) return given;
  if (origin.tensors.empty()) return origin.if_contiguous;
  const View& view = *arguments[origin.tensors[0]].view;
  const int axis = require_axis(origin.axis, view);
  // A tensor that is contiguous already may have any stride on an axis of size 1.
  const bool stays =
      origin.kind == Origin::Kind::stride ? view.is_contiguous() : !stride_matters(view, axis);
  return stays ? given : contiguous_strides(view.shape())[axis] * origin.scale;
}

bool is_odd_unit_stride(const Origin& origin, std::span<const Argument> arguments) {
  if (origin.kind != Origin::Kind::stride) return false;
  const View& view = *arguments[origin.tensors[0]].view;
  const int axis = require_axis(origin.axis, view);
  return view.is_contiguous() && view.shape()[axis] == 1 &&
         view.strides()[axis] != contiguous_strides(view.shape())[axis];
}

}  // namespace strideguard::detail
