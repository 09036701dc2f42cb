#include "sizes/largest_launch.hpp"

#include <cstdlib>
#include <functional>

#include <strideguard/layout.hpp>

#include "prove/affine.hpp"

namespace strideguard::ir {
namespace {

/// The product of two formulas, of which at most one varies.
Formula product_of(const Formula& left, const Formula& right) {
  return {std::min(left.variable, right.variable), narrowed(Wide{left.factor} * right.factor)};
}

bool is_unit(const Formula& size) { return size == Formula{.factor = 1}; }

/// Whether one step along an axis passes all the elements of the axes after it.
bool steps_clear(const View& view, std::size_t axis) {
  Wide extent = 1;
  for (std::size_t inner = axis + 1; inner < view.shape().size(); ++inner)
    extent += Wide{std::abs(view.strides()[inner])} * (view.shape()[inner] - 1);
  return view.strides()[axis] >= extent;
}

}  // namespace

LargestLaunch::LargestLaunch(const Launch& member, const SizeRange& range)
    : range_(range), launch_(member), arguments_(member.arguments.begin(), member.arguments.end()) {
  launch_.arguments = arguments_;
  for (std::size_t axis = 0; axis < launch_.grid.size(); ++axis)
    launch_.grid[axis] = range.highest(range.formulas[axis]);
  for (std::size_t i = 0; i < arguments_.size() && is_uniform_; ++i)
    is_uniform_ = arguments_[i].view == nullptr || add_tensor(i);
  for (std::size_t i = 0; i < arguments_.size() && is_uniform_; ++i)
    is_uniform_ = arguments_[i].kind != Argument::Kind::integer || add_integer(i);
  is_uniform_ = is_uniform_ && (!has_varying_strides_ || has_no_layout_to_prove());
}

std::span<const Formula> LargestLaunch::shape(std::size_t tensor) const {
  return std::span(range_.formulas).subspan(range_.starts[tensor], arguments_[tensor].view->rank());
}

std::span<const Formula> LargestLaunch::strides(std::size_t tensor) const {
  const std::size_t rank = shape(tensor).size();
  return std::span(range_.formulas).subspan(range_.starts[tensor] + rank, rank);
}

Formula LargestLaunch::contiguous_stride(std::size_t tensor, std::size_t axis) const {
  Formula stride{.factor = 1};
  for (const Formula& size : shape(tensor).subspan(axis + 1)) stride = product_of(stride, size);
  return stride;
}

/// False if the tensor breaks rule 1 or 2.
bool LargestLaunch::add_tensor(std::size_t position) {
  const View& member = *arguments_[position].view;
  const std::span<const Formula> sizes = shape(position);
  const std::span<const Formula> steps = strides(position);
  const auto varying = std::ranges::find_if(sizes, &Formula::varies);
  if (varying == sizes.end()) return std::ranges::none_of(steps, &Formula::varies);
  if (member.empty() || std::any_of(varying + 1, sizes.end(), std::mem_fn(&Formula::varies)) ||
      varying->at(range_.variables[varying->variable].low) < 2)
    return false;

  const auto axis = static_cast<std::size_t>(varying - sizes.begin());
  const bool is_outermost = std::ranges::all_of(sizes.first(axis), is_unit) &&
                            std::ranges::none_of(steps.subspan(axis), &Formula::varies) &&
                            steps_clear(member, axis);
  Dims largest_shape;
  Dims largest_strides;
  for (std::size_t each = 0; each < sizes.size(); ++each) {
    if (!is_outermost && !is_unit(sizes[each]) && steps[each] != contiguous_stride(position, each))
      return false;
    largest_shape.push_back(range_.highest(sizes[each]));
    largest_strides.push_back(range_.highest(steps[each]));
  }
  has_varying_strides_ |= !is_outermost;
  arguments_[position].view =
      &views_.emplace_back(reinterpret_cast<const void*>(member.address()), member.dtype(),
                           largest_shape, largest_strides, member.device());
  return true;
}

/// False if the integer breaks rule 3.
bool LargestLaunch::add_integer(std::size_t position) {
  const Formula& value = range_.formulas[range_.starts[position]];
  arguments_[position].integer = range_.highest(value);
  if (launch_.origins.empty()) return true;
  const Origin& origin = launch_.origins[position];
  has_varying_strides_ |= value.varies() && origin.is_derived();
  if (!origin.is_stride()) return true;

  bool is_constant = !value.varies();
  std::optional<bool> is_contiguous_stride;
  for (const std::size_t tensor : origin.tensors) {
    const View* view = arguments_[tensor].view;
    if (view == nullptr) continue;
    const std::optional<int> axis = detail::find_axis(origin.axis, view->rank());
    if (!axis) return false;
    const Formula& own = strides(tensor)[*axis];
    const Formula usual = contiguous_stride(tensor, *axis);
    is_constant = is_constant && !own.varies() && !usual.varies();
    // The first tensor that bears an origin out is the one that counts.
    if (!is_contiguous_stride)
      is_contiguous_stride = own == usual && value == product_of(own, {.factor = origin.scale});
  }
  has_varying_strides_ |= !is_constant;
  return is_constant || is_contiguous_stride.value_or(false);
}

bool LargestLaunch::has_no_layout_to_prove() const {
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].view != nullptr && !arguments_[i].view->is_contiguous()) return false;
    if (launch_.origins.empty()) continue;
    const Origin origin = confirmed(launch_.origins[i], arguments_, i);
    if (contiguous_value(origin, arguments_, i) != arguments_[i].integer) return false;
  }
  return true;
}

}  // namespace strideguard::ir
