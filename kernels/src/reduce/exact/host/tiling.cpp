#include "reduce/exact/host/tiling.hpp"

#include <algorithm>
#include <utility>

namespace strideguard::detail {
namespace {

/// Lower is better: the densest of the axes that are long enough, or else the longest.
template <std::size_t Operands>
std::pair<std::int64_t, std::int64_t> cost_as_run(const Axis<Operands>& axis) {
  return {-lesser(axis.size, tuning::host_least_run),
          std::max(std::abs(axis.strides[Reduction::x]), std::abs(axis.strides[Reduction::y]))};
}

template <std::size_t Operands>
const Axis<Operands>& best_run(const Axes<Operands>& axes) {
  return *std::ranges::min_element(axes, {}, cost_as_run<Operands>);
}

bool is_long_and_dense(const Axis<2>& run, const Reduction& reduction) {
  const auto is_dense = [&](std::size_t input) {
    return run.strides[input] == info(reduction.input_dtypes[input]).size;
  };
  return run.size >= tuning::host_least_dense_run && is_dense(Reduction::x) &&
         (!reduction.is_dot || is_dense(Reduction::y));
}

}  // namespace

Tiling::Walk Tiling::choose_walk(const Reduction& reduction, const Options& options) {
  const Axis<2>& along = best_run(reduction.reduced);
  const Axis<4>& across = best_run(reduction.outputs);
  Walk walk;
  walk.is_across = options.may_cross && across.size > 1 && cost_as_run(across) < cost_as_run(along);
  walk.run = walk.is_across ? across : Axis<4>{along.size, {along.strides[0], along.strides[1]}};
  walk.is_dense = options.may_be_dense && !walk.is_across && is_long_and_dense(along, reduction);
  walk.width = round_up_to_power_of_two(walk.run.size,
                                        walk.is_dense ? tuning::host_dense_run : tuning::host_tile);
  walk.places = cut_into_tiles(reduction.outputs, walk.is_across ? &across : nullptr, walk.width);
  walk.steps = cut_into_tiles(reduction.reduced, walk.is_across ? nullptr : &along, walk.width);
  return walk;
}

Tiling::Tiling(const Reduction& reduction, const TileKernels& kernels, const Options& options)
    : reduction_(reduction),
      kernels_(kernels),
      walk_(choose_walk(reduction, options)),
      places_(walk_.places),
      steps_(walk_.steps) {}

Tiling::Place Tiling::place(std::int64_t index) const {
  const auto [x, y, value, bound, first] = places_(index);
  return {{x, y, value, bound},
          is_across() ? static_cast<int>(lesser(walk_.run.size - first, width())) : 1};
}

Tiling::Place Tiling::output(const Place& place, int index) const {
  Place one{place.offsets, 1};
  for (std::size_t i = 0; i < one.offsets.size(); ++i) {
    one.offsets[i] += index * walk_.run.strides[i];
  }
  return one;
}

Tiling::Terms<std::byte> Tiling::locate(const Place& place, std::int64_t step) const {
  const auto offsets = steps_(step);
  const auto first = [&](std::size_t input) {
    return reduction_.inputs[input] + place.offsets[input] + offsets[input];
  };
  return {
      first(Reduction::x), reduction_.is_dot ? first(Reduction::y) : nullptr,
      is_across() ? place.outputs : static_cast<int>(lesser(walk_.run.size - offsets[2], width()))};
}

Tiling::Terms<double> Tiling::load(const Place& place, std::int64_t step, Buffers& buffers) const {
  const Terms<std::byte> terms = locate(place, step);
  const auto widen = [&](std::size_t input, const std::byte* first, Tile& tile) {
    return kernels_.widen(first, walk_.run.strides[input], reduction_.input_dtypes[input],
                          terms.count, tile);
  };
  return {widen(Reduction::x, terms.x, buffers.x),
          reduction_.is_dot ? widen(Reduction::y, terms.y, buffers.y) : nullptr, terms.count};
}

}  // namespace strideguard::detail
