#include "copy/word_plan.hpp"

#include <strideguard/layout.hpp>

#include "common/portable.hpp"
#include "common/tuning.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// Turns a plan whose fastest axis is a run of bytes into one of the widest possible words.
void widen(CopyPlan& plan) {
  Axis<2>& run = plan.axes.front();
  const auto outer = std::span(plan.axes).subspan(1);
  const std::int64_t widest = lowest_bit(tuning::vector_bytes | run.size);
  plan.word_bytes = static_cast<int>(lesser(common_alignment(plan.destination, outer, to, widest),
                                            common_alignment(plan.source, outer, from, widest)));
  run = {run.size / plan.word_bytes, {plan.word_bytes, plan.word_bytes}};
  plan.axes = merge_axes(std::move(plan.axes));
}

}  // namespace

std::size_t fastest_source_axis(const Axes<2>& axes) {
  std::size_t fastest = 0;
  for (std::size_t i = 1; i < axes.size(); ++i) {
    const std::int64_t stride = std::abs(axes[i].strides[from]);
    if (stride != 0 && stride < std::abs(axes[fastest].strides[from])) fastest = i;
  }
  return fastest;
}

std::array<const std::byte*, 2> source_span(const CopyPlan& copy, int word_bytes) {
  std::array<const std::byte*, 2> span{copy.source, copy.source + word_bytes};
  for (const Axis<2>& axis : copy.axes) {
    span[axis.strides[from] < 0 ? 0 : 1] += (axis.size - 1) * axis.strides[from];
  }
  return span;
}

void walk_forwards(CopyPlan& plan) {
  for (Axis<2>& axis : plan.axes) {
    if (axis.strides[to] >= 0) continue;
    plan.destination += (axis.size - 1) * axis.strides[to];
    plan.source += (axis.size - 1) * axis.strides[from];
    axis.strides = {-axis.strides[to], -axis.strides[from]};
  }
}

CopyPlan plan_copy(const View& destination, const View& source) {
  CopyPlan plan;
  plan.destination = static_cast<std::byte*>(destination.data());
  plan.source = static_cast<const std::byte*>(source.data());
  plan.crosses_devices = destination.device() != source.device();
  const std::int64_t element = source.element_size();
  for (int i = 0; i < source.rank(); ++i) {
    if (!stride_matters(source, i)) continue;
    plan.axes.push_back(
        {source.shape()[i], {destination.strides()[i] * element, source.strides()[i] * element}});
  }
  walk_forwards(plan);

  // The bytes of an element are the fastest axis, and absorb what is dense on both sides.
  plan.axes.insert(plan.axes.begin(), {element, {1, 1}});
  plan.axes = merge_axes(std::move(plan.axes));
  if (plan.axes.front().size == 1) plan.axes.clear();
  if (plan.axes.empty() || plan.axes.front().strides != std::array<std::int64_t, 2>{1, 1}) {
    plan.axes.insert(plan.axes.begin(), {1, {1, 1}});  // The merge drops a one-byte element.
  }
  if (plan.axes.size() > 1) widen(plan);
  return plan;
}

}  // namespace strideguard::detail
