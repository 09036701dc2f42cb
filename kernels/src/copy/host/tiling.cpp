#include "copy/host/tiling.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "common/portable.hpp"

namespace strideguard::detail {
namespace {

using Order = std::vector<std::size_t>;
using Extents = std::vector<std::int64_t>;

Order destination_order_of(const Axes<2>& axes) {
  Order order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// Broadcast axes keep their places, since the source does not mind where they are.
Order source_order_of(const Axes<2>& axes) {
  const auto distance = [&](std::size_t i) { return std::abs(axes[i].strides[CopyPlan::from]); };
  Order order = destination_order_of(axes);
  Order moving = order;
  std::erase_if(moving, [&](std::size_t i) { return distance(i) == 0; });
  std::ranges::stable_sort(moving, {}, distance);
  auto next = moving.begin();
  for (std::size_t& i : order) {
    if (distance(i) != 0) i = *next++;
  }
  return order;
}

/// The words that a tile has in a row on one side, and the axis that cuts that row short.
struct AxisRun {
  std::int64_t words = 1;
  std::size_t axis = 0;
};

AxisRun run_of(const Axes<2>& axes, const Extents& extents, const Order& order) {
  AxisRun run;
  for (const std::size_t i : order) {
    run = {run.words * extents[i], i};
    if (extents[i] < axes[i].size) break;
  }
  return run;
}

/// Doubles the shorter of the two sides' runs for as long as the tile has room.
Extents choose_extents(const Axes<2>& axes, const Order& source_order, std::int64_t max_words) {
  const Order destination_order = destination_order_of(axes);
  const std::int64_t all_words = count_positions(axes);
  Extents extents(axes.size(), 1);
  for (std::int64_t words = 1; words < all_words && 2 * words <= max_words;) {
    const AxisRun written = run_of(axes, extents, destination_order);
    const AxisRun read = run_of(axes, extents, source_order);
    const std::size_t i = written.words <= read.words ? written.axis : read.axis;
    words /= extents[i];
    extents[i] = lesser(2 * extents[i], axes[i].size);
    words *= extents[i];
  }
  return extents;
}

}  // namespace

CopyTiling::CopyTiling(const CopyPlan& plan, std::int64_t tile_bytes)
    : plan_(plan),
      source_order_(source_order_of(plan.axes)),
      extents_(choose_extents(plan.axes, source_order_, tile_bytes / plan.word_bytes)) {}

std::int64_t CopyTiling::count() const {
  std::int64_t tiles = 1;
  for (std::size_t i = 0; i < extents_.size(); ++i)
    tiles *= ceil_div(plan_.axes[i].size, extents_[i]);
  return tiles;
}

std::size_t CopyTiling::common_axes() const {
  std::size_t i = 0;
  while (i < source_order_.size() && source_order_[i] == i) ++i;
  return i;
}

CopyPlan CopyTiling::tile(std::int64_t index) const {
  CopyPlan box = plan_;
  for (std::size_t i = 0; i < extents_.size(); ++i) {
    Axis<2>& axis = box.axes[i];
    const std::int64_t tiles = ceil_div(axis.size, extents_[i]);
    const std::int64_t first = index % tiles * extents_[i];
    index /= tiles;
    box.destination += first * axis.strides[CopyPlan::to];
    box.source += first * axis.strides[CopyPlan::from];
    axis.size = lesser(extents_[i], axis.size - first);
  }
  return box;
}

}  // namespace strideguard::detail
