#include <strideguard/detail/text.hpp>
#include <strideguard/layout.hpp>

#include "checks/checks.hpp"
#include "prove/shares.hpp"

// A contiguous tensor may have any stride on an axis of size 1, since no index moves along it. A
// kernel that merges that axis with the one before it moves by that stride all the same. For
// example, x is [16, 1, 4] with strides (4, 0, 1), and the kernel takes it for 16 rows that are
// x.stride(-2) apart. It then reads row 0 sixteen times.

namespace strideguard::ir {
namespace {

/// Whether the kernel is given the stride of a longer axis before this one, or there is none.
bool needs_no_merging(const LaunchContext& context, std::size_t pointer, int axis) {
  const View& view = *context.view(pointer);
  while (axis >= 0 && view.shape()[axis] == 1) --axis;
  for (std::size_t i = 0; i < context.launch.arguments.size() && axis >= 0; ++i) {
    const Origin origin = context.origin(i);
    if (origin.kind == Origin::Kind::stride && origin.tensors[0] == pointer &&
        detail::require_axis(origin.axis, view) == axis)
      return true;
  }
  return axis < 0;
}

}  // namespace

std::optional<Ruling> find_walk_on_unit_axis(LaunchContext& context, std::size_t pointer) {
  const View* view = context.view(pointer);
  if (view == nullptr || !view->is_contiguous() || std::ranges::count(view->shape(), 1) == 0)
    return std::nullopt;
  for (std::size_t scalar = 0; scalar < context.summary.parameters.size(); ++scalar) {
    const Origin origin = context.origin(scalar);
    if (!is_odd_unit_stride(origin, context.launch.arguments) || origin.tensors[0] != pointer)
      continue;
    const int axis = detail::require_axis(origin.axis, *view);
    if (needs_no_merging(context, pointer, axis)) continue;
    std::vector<bool> is_stride(context.summary.parameters.size());
    is_stride[scalar] = true;
    Splitter splitter(context.linearizer(), is_stride);
    for (const LinearAccess& each : context.accesses(pointer)) {
      const std::optional<Shares>& shares = splitter.split(each.access.offset);
      if (!shares || !shares->by_stride.contains(scalar)) continue;
      const Affine& index = shares->by_stride.at(scalar);
      if (index.is_open || find_highest(context, each.access, index, 1) <= 0) continue;
      Ruling ruling = ruling_on(
          each.access, Verdict::suspect, Rule::layout,
          detail::concat("the kernel moves by ", context.name(scalar), ", the stride of axis ",
                         axis, ", which has size 1 and so may have any stride"));
      ruling.advice = "merge the axes with reshape() before you take the stride";
      return ruling;
    }
  }
  return std::nullopt;
}

}  // namespace strideguard::ir
