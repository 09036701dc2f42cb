#include "copy_plan.hpp"

#include <strideguard/layout.hpp>

#include "portable.hpp"
#include "tuning.hpp"

namespace strideguard::detail {
namespace {

constexpr auto to = CopyPlan::to;
constexpr auto from = CopyPlan::from;

/// Turns a plan whose fastest axis is a run of bytes into one of the widest possible words.
void widen(CopyPlan& plan) {
  Axis<2>& run = plan.axes.front();
  std::uintptr_t bits = tuning::vector_bytes | run.size |
                        reinterpret_cast<std::uintptr_t>(plan.destination) |
                        reinterpret_cast<std::uintptr_t>(plan.source);
  for (std::size_t i = 1; i < plan.axes.size(); ++i) {
    bits |= plan.axes[i].strides[to] | plan.axes[i].strides[from];
  }
  plan.word_bytes = std::int64_t{1} << std::countr_zero(bits);
  run = {run.size / plan.word_bytes, {plan.word_bytes, plan.word_bytes}};
  plan.axes = merge_axes(plan.axes);
}

/// The axis along which the source's words lie closest, leaving broadcast axes aside.
std::size_t fastest_source_axis(const Axes<2>& axes) {
  std::size_t fastest = 0;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    const std::int64_t stride = std::abs(axes[i].strides[from]);
    if (stride != 0 && stride < std::abs(axes[fastest].strides[from])) fastest = i;
  }
  return fastest;
}

}  // namespace

CopyPlan plan_copy(const View& destination, const View& source) {
  CopyPlan plan;
  plan.destination = static_cast<std::byte*>(destination.data());
  plan.source = static_cast<const std::byte*>(source.data());
  const std::int64_t element = source.element_size();
  for (int i = 0; i < source.rank(); ++i) {
    if (!stride_matters(source, i)) continue;
    Axis<2> axis{source.shape()[i],
                 {destination.strides()[i] * element, source.strides()[i] * element}};
    if (axis.strides[to] < 0) {  // The order of a copy is free, so walk this axis from its far end.
      plan.destination += (axis.size - 1) * axis.strides[to];
      plan.source += (axis.size - 1) * axis.strides[from];
      axis.strides = {-axis.strides[to], -axis.strides[from]};
    }
    plan.axes.push_back(axis);
  }

  // The bytes of an element are the fastest axis, and absorb what is dense on both sides.
  plan.axes.insert(plan.axes.begin(), {element, {1, 1}});
  plan.axes = merge_axes(plan.axes);
  if (plan.axes.front().size == 1) plan.axes.clear();
  if (plan.axes.empty() || plan.axes.front().strides != std::array<std::int64_t, 2>{1, 1}) {
    plan.axes.insert(plan.axes.begin(), {1, {1, 1}});  // The merge drops a one-byte element.
  }
  if (plan.axes.size() == 1) return plan;

  widen(plan);
  const std::size_t fastest = fastest_source_axis(plan.axes);
  const bool tiled = fastest != 0 && plan.axes[0].size >= tuning::min_tiled_size &&
                     plan.axes[fastest].size >= tuning::min_tiled_size;
  plan.strategy = tiled ? CopyPlan::Strategy::tiles : CopyPlan::Strategy::words;
  if (tiled) std::swap(plan.axes[1], plan.axes[fastest]);
  return plan;
}

Axes<4> tile_axes(const CopyPlan& plan) {
  const std::int64_t side = tuning::tile_side(plan.word_bytes);
  Axes<4> tiles;
  for (const Axis<2>& axis : plan.axes) {
    const std::int64_t step = tiles.size() < 2 ? std::min(side, axis.size) : 1;
    tiles.push_back(
        {ceil_div(axis.size, step), {axis.strides[to] * step, axis.strides[from] * step}});
  }
  tiles[0].strides[CopyPlan::first_column] = side;
  tiles[1].strides[CopyPlan::first_row] = side;
  return tiles;
}

}  // namespace strideguard::detail
