#include "reduce/exact/host/tiling.hpp"

#include <algorithm>
#include <utility>

namespace strideguard::detail {
namespace {

template <std::size_t Operands>
std::int64_t max_input_stride(const Axis<Operands>& axis) {
  return std::max(std::abs(axis.strides[Reduction::x]), std::abs(axis.strides[Reduction::y]));
}

/// Lower is better: the densest of the axes that are long enough, or else the longest.
template <std::size_t Operands>
std::pair<std::int64_t, std::int64_t> cost_of(const Axis<Operands>& axis, int long_enough) {
  return {-lesser(axis.size, long_enough), max_input_stride(axis)};
}

/// Null if there is no axis but `taken`.
template <std::size_t Operands>
const Axis<Operands>* best_axis(const Axes<Operands>& axes, int long_enough,
                                const void* taken = nullptr) {
  const Axis<Operands>* best = nullptr;
  for (const Axis<Operands>& axis : axes) {
    if (&axis == taken) continue;
    if (best == nullptr || cost_of(axis, long_enough) < cost_of(*best, long_enough)) best = &axis;
  }
  return best;
}

template <std::size_t Operands>
std::int64_t capped_size(const Axis<Operands>* axis) {
  return axis != nullptr ? lesser(axis->size, tuning::host_block) : 1;
}

/// The two axes of a block. One is reduced. The other is among the outputs, unless the block is
/// summed whole.
struct BlockAxes {
  std::int64_t size() const {
    return capped_size(terms) * capped_size(outputs) * capped_size(more_terms);
  }

  BlockKind kind;
  const Axis<2>* terms;
  const Axis<4>* outputs = nullptr;
  const Axis<2>* more_terms = nullptr;
};

/// The run is the best axis of all. If it is reduced, the lines are the denser of the best output
/// axis and the next reduced axis, among those that make a block that is worth a call.
BlockAxes choose_axes(const Axes<2>& reduced, const Axes<4>& outputs, int long_enough) {
  const Axis<2>* const terms = best_axis(reduced, long_enough);
  const Axis<4>* const across = best_axis(outputs, long_enough);
  const BlockAxes whole{BlockKind::whole, terms, nullptr, best_axis(reduced, long_enough, terms)};
  if (across->size <= 1) return whole;
  if (cost_of(*across, long_enough) < cost_of(*terms, long_enough)) {
    return {BlockKind::columns, terms, across};
  }
  const BlockAxes rows{BlockKind::rows, terms, across};
  if (whole.more_terms == nullptr || whole.size() < tuning::host_min_block) return rows;
  const bool is_denser = max_input_stride(*whole.more_terms) < max_input_stride(*across);
  return is_denser || rows.size() < tuning::host_min_block ? whole : rows;
}

/// The axes with two more operands, and with up to two of them cut into tiles.
template <std::size_t Operands>
Axes<Operands + 2> cut_twice(const Axes<Operands>& axes, const Axis<Operands>* first,
                             int first_width, const Axis<Operands>* second, int second_width) {
  const Axes<Operands + 1> cut = cut_into_tiles(axes, first, first_width);
  return cut_into_tiles(cut, second != nullptr ? &cut[second - axes.data()] : nullptr,
                        second_width);
}

Axis<4> with_results(const Axis<2>* axis) {
  return axis != nullptr ? Axis<4>{axis->size, {axis->strides[0], axis->strides[1]}} : Axis<4>{};
}

/// The size of the pieces that cut an axis most evenly, in multiples of the longest vector.
int piece_size(std::int64_t size, std::int64_t limit) {
  if (size <= limit) return static_cast<int>(std::max<std::int64_t>(size, 1));
  const std::int64_t unit = lesser(limit, tuning::host_max_lanes);
  const std::int64_t pieces = (size - 1) / (limit / unit * unit) + 1;
  return static_cast<int>(round_up((size - 1) / pieces + 1, unit));
}

/// Sets the size of a block. Its runs are as long as they can be, and its lines fill it up.
void choose_block_size(Tiling::Shape& shape, const Reduction& reduction, int lanes) {
  bool is_packed = false;
  bool is_transposed = false;
  for (std::size_t input = 0; input < (reduction.is_dot ? 2U : 1U); ++input) {
    const std::int64_t stride = shape.run.strides[input];
    const std::int64_t pitch = shape.lines.strides[input];
    is_packed |= !is_read_in_place(reduction, input, stride, shape.run.size, lanes);
    is_transposed |= pitch != 0 && std::abs(pitch) < std::abs(stride);
  }
  const bool is_columns = shape.kind == BlockKind::columns;
  const int terms = is_transposed ? tuning::host_transposed_block
                    : is_packed   ? tuning::host_packed_block
                    : is_columns  ? tuning::host_column_block
                                  : tuning::host_block;
  const int min_lines = is_transposed ? tuning::host_min_transposed_lines
                        : is_columns  ? tuning::host_band
                                      : lanes;
  const std::int64_t max_run = terms / std::clamp<std::int64_t>(shape.lines.size, 1, min_lines);
  shape.max_run = piece_size(shape.run.size, lesser(max_run, is_columns ? tuning::host_tile_outputs
                                                                        : tuning::host_max_run));
  shape.max_lines = piece_size(
      shape.lines.size, lesser(terms / std::max(shape.max_run, lanes), tuning::host_tile_outputs));
}

/// The outputs in a whole layer.
int max_width(const Tiling::Shape& shape) {
  if (shape.kind == BlockKind::whole) return 1;
  return shape.kind == BlockKind::rows ? shape.max_lines : shape.max_run;
}

/// Sets the layers of a place, which fill up a step. If layers lie between the lines of a block,
/// the block gives up lines for them, so that a step reads one piece of memory.
void choose_layers(Tiling::Shape& shape, int lanes) {
  const auto count_layers = [&](int lines) {
    const std::int64_t in_step = tuning::host_block / (std::int64_t{shape.max_run} * lines);
    const std::int64_t in_tile = tuning::host_tile_outputs / round_up(max_width(shape), lanes);
    return piece_size(shape.layers.size, std::max<std::int64_t>(lesser(in_step, in_tile), 1));
  };
  const bool are_between_lines =
      shape.layers.size > 1 && max_input_stride(shape.layers) < max_input_stride(shape.lines);
  if (are_between_lines && shape.kind != BlockKind::rows) {
    const int min_lines =
        std::max(tuning::host_interleaved_block / shape.max_run, tuning::host_interleaved_lines);
    const int lines = tuning::host_block / (shape.max_run * count_layers(min_lines));
    shape.max_lines =
        piece_size(shape.lines.size, std::min(std::max(lines, min_lines), shape.max_lines));
  }
  shape.max_layers = count_layers(shape.max_lines);
}

}  // namespace

Tiling::Walk Tiling::choose_walk(const Reduction& reduction, const Axes<4>& outputs, int lanes) {
  // A run of one vector is enough, as long as the lines make a block that is worth a call.
  BlockAxes axes = choose_axes(reduction.reduced, outputs, std::max(lanes, 2));
  if (axes.size() < tuning::host_min_block) {
    const BlockAxes longer = choose_axes(reduction.reduced, outputs, tuning::host_min_block);
    if (longer.size() > axes.size()) axes = longer;
  }

  Walk walk;
  Shape& shape = walk.shape;
  const bool is_columns = axes.kind == BlockKind::columns;
  shape.kind = axes.kind;
  shape.run = with_results(axes.terms);
  shape.lines = axes.outputs != nullptr ? *axes.outputs : with_results(axes.more_terms);
  if (is_columns) std::swap(shape.run, shape.lines);
  const Axis<4>* const layers = best_axis(outputs, 1, axes.outputs);
  if (layers != nullptr) shape.layers = *layers;
  choose_block_size(shape, reduction, lanes);
  choose_layers(shape, lanes);

  walk.places = cut_twice(outputs, axes.outputs, max_width(shape), layers, shape.max_layers);
  walk.steps = cut_twice(reduction.reduced, is_columns ? nullptr : axes.terms, shape.max_run,
                         is_columns ? axes.terms : axes.more_terms, shape.max_lines);
  return walk;
}

Tiling::Tiling(const Reduction& reduction, Walk walk, int lanes)
    : reduction_(reduction),
      lanes_(lanes),
      walk_(std::move(walk)),
      places_(walk_.places),
      steps_(walk_.steps) {}

Tiling::Tiling(const Reduction& reduction, int lanes)
    : Tiling(reduction, choose_walk(reduction, reduction.outputs, lanes), lanes) {}

Tiling Tiling::of_one_output(const Reduction& reduction, int lanes) {
  return {reduction, choose_walk(reduction, Axes<4>(1), lanes), lanes};
}

Tiling::Place Tiling::place(std::int64_t index) const {
  const auto [x, y, value, bound, first_output, first_layer] = places_(index);
  const Axis<4>& across = shape().kind == BlockKind::columns ? shape().run : shape().lines;
  const std::int64_t width =
      shape().kind == BlockKind::whole ? 1 : lesser(across.size - first_output, max_width(shape()));
  return {{x, y, value, bound},
          static_cast<int>(width),
          static_cast<int>(lesser(shape().layers.size - first_layer, shape().max_layers)),
          static_cast<int>(round_up(width, lanes_))};
}

Tiling::Place Tiling::output(const Place& place, int sum) const {
  const int layer = sum / place.pitch;
  const int index = sum % place.pitch;
  Place one{place.offsets};
  for (std::size_t i = 0; i < one.offsets.size(); ++i) {
    one.offsets[i] += layer * shape().layers.strides[i] + index * output_strides()[i];
  }
  return one;
}

Tiling::Step Tiling::step(const Place& place, std::int64_t index) const {
  const auto [x, y, along_run, along_lines] = steps_(index);
  const auto run = static_cast<int>(lesser(shape().run.size - along_run, shape().max_run));
  const auto lines = static_cast<int>(lesser(shape().lines.size - along_lines, shape().max_lines));
  const auto& inputs = reduction_.inputs;
  return {{inputs[Reduction::x] + place.offsets[Reduction::x] + x,
           reduction_.is_dot ? inputs[Reduction::y] + place.offsets[Reduction::y] + y : nullptr},
          shape().kind == BlockKind::columns ? place.width : run,
          shape().kind == BlockKind::rows ? place.width : lines};
}

}  // namespace strideguard::detail
