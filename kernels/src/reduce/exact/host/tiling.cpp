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

/// The two axes of a block. One is reduced. The other is among the outputs, unless there is only
/// one output.
struct BlockAxes {
  BlockKind kind;
  const Axis<2>* terms;
  const Axis<4>* outputs = nullptr;
  const Axis<2>* more_terms = nullptr;

  std::int64_t size() const {
    return lesser(terms->size, tuning::host_block) * lesser(outputs != nullptr ? outputs->size
                                                            : more_terms != nullptr
                                                                ? more_terms->size
                                                                : 1,
                                                            tuning::host_block);
  }
};

BlockAxes choose_axes(const Axes<2>& reduced, const Axes<4>& outputs, int long_enough) {
  const Axis<2>* const terms = best_axis(reduced, long_enough);
  const Axis<4>* const across = best_axis(outputs, long_enough);
  if (across->size <= 1) {
    return {BlockKind::whole, terms, nullptr, best_axis(reduced, long_enough, terms)};
  }
  const bool runs_across = cost_of(*across, long_enough) < cost_of(*terms, long_enough);
  return {runs_across ? BlockKind::columns : BlockKind::rows, terms, across};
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
void choose_size(Tiling::Shape& shape, const Reduction& reduction, int lanes) {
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
  choose_size(shape, reduction, lanes);

  walk.places = cut_into_tiles(outputs, axes.outputs, is_columns ? shape.max_run : shape.max_lines);
  const Axis<2>* const run = is_columns ? nullptr : axes.terms;
  const Axis<2>* const lines = is_columns ? axes.terms : axes.more_terms;
  const Axes<3> cut = cut_into_tiles(reduction.reduced, run, shape.max_run);
  walk.steps = cut_into_tiles(
      cut, lines != nullptr ? &cut[lines - reduction.reduced.data()] : nullptr, shape.max_lines);
  return walk;
}

Tiling::Tiling(const Reduction& reduction, Walk walk)
    : reduction_(reduction), walk_(std::move(walk)), places_(walk_.places), steps_(walk_.steps) {}

Tiling::Tiling(const Reduction& reduction, int lanes)
    : Tiling(reduction, choose_walk(reduction, reduction.outputs, lanes)) {}

Tiling Tiling::of_one_output(const Reduction& reduction, int lanes) {
  return {reduction, choose_walk(reduction, Axes<4>(1), lanes)};
}

Tiling::Place Tiling::place(std::int64_t index) const {
  const auto [x, y, value, bound, first] = places_(index);
  std::int64_t outputs = 1;
  if (shape().kind == BlockKind::rows)
    outputs = lesser(shape().lines.size - first, shape().max_lines);
  if (shape().kind == BlockKind::columns)
    outputs = lesser(shape().run.size - first, shape().max_run);
  return {{x, y, value, bound}, static_cast<int>(outputs)};
}

Tiling::Step Tiling::step(const Place& place, std::int64_t index) const {
  const auto [x, y, along_run, along_lines] = steps_(index);
  const auto run = static_cast<int>(lesser(shape().run.size - along_run, shape().max_run));
  const auto lines = static_cast<int>(lesser(shape().lines.size - along_lines, shape().max_lines));
  const auto& inputs = reduction_.inputs;
  return {{inputs[Reduction::x] + place.offsets[Reduction::x] + x,
           reduction_.is_dot ? inputs[Reduction::y] + place.offsets[Reduction::y] + y : nullptr},
          shape().kind == BlockKind::columns ? place.outputs : run,
          shape().kind == BlockKind::rows ? place.outputs : lines};
}

}  // namespace strideguard::detail
