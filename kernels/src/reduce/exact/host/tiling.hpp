#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "reduce/exact/host/tile_kernels.hpp"
#include "reduce/problem.hpp"

// How the host cuts a reduction into blocks. A block spans two axes: the run, along which vectors
// are loaded, and the axis of its lines. One of the two may be an axis of outputs.
//   layer   the outputs of one block
//   place   a tile of outputs, which is one layer or several along another axis of outputs
//   step    one block of terms for each layer of a place

namespace strideguard::detail {

class Tiling {
 public:
  /// Each operand's byte offset, in the order of Reduction::Operand.
  using Offsets = std::array<std::int64_t, 4>;

  /// Output i of a layer has its running sum at `layer * pitch + i`. The sums between two layers
  /// are zero.
  struct Place {
    int outputs() const { return layers * width; }
    int sums() const { return (layers - 1) * pitch + width; }

    Offsets offsets{};
    int width = 1;  ///< The outputs in a layer.
    int layers = 1;
    int pitch = 1;  ///< The width, rounded up to whole vectors.
  };
  /// One block's elements, where they lie in the inputs.
  struct Step {
    std::array<const std::byte*, 2> first;  ///< The second is null for a sum.
    int run;
    int lines;
  };
  /// The axes of a step. Their sizes are those of the whole reduction.
  struct Shape {
    BlockKind kind = BlockKind::whole;
    Axis<4> run;
    Axis<4> lines;
    Axis<4> layers;
    int max_run = 1;
    int max_lines = 1;
    int max_layers = 1;
  };

  /// For vectors of `lanes` doubles.
  Tiling(const Reduction& reduction, int lanes);
  /// For the terms of any one output, whose place the caller has from another tiling.
  static Tiling of_one_output(const Reduction& reduction, int lanes);

  Place place(std::int64_t index) const;
  /// The output of a place that has the running sum at this index, as a place of its own.
  Place output(const Place& place, int sum) const;
  /// The block for a place's first layer.
  Step step(const Place& place, std::int64_t index) const;
  /// Moves a block on to the next layer.
  void next_layer(Step& step) const {
    step.first[Reduction::x] += shape().layers.strides[Reduction::x];
    if (reduction_.is_dot) step.first[Reduction::y] += shape().layers.strides[Reduction::y];
  }

  const Shape& shape() const { return walk_.shape; }
  std::int64_t places() const { return count_positions(walk_.places); }
  std::int64_t steps() const { return count_positions(walk_.steps); }
  /// The bytes from each output of a layer to the next, for each operand.
  const Offsets& output_strides() const {
    return (shape().kind == BlockKind::columns ? shape().run : shape().lines).strides;
  }

 private:
  /// The last two operands of `places` are the indices of the first output and of the first layer.
  /// Those of `steps` are the indices of the first term along the run and along the lines.
  struct Walk {
    Shape shape;
    Axes<6> places;
    Axes<4> steps;
  };
  static Walk choose_walk(const Reduction& reduction, const Axes<4>& outputs, int lanes);
  Tiling(const Reduction& reduction, Walk walk, int lanes);

  const Reduction& reduction_;
  int lanes_;
  Walk walk_;
  Indexer<6, WideIndex> places_;
  Indexer<4, WideIndex> steps_;
};

/// Whether the kernels can read an input's runs where they lie. Other runs are packed first.
inline bool is_read_in_place(const Reduction& reduction, std::size_t input, std::int64_t stride,
                             std::int64_t run, int lanes) {
  return !reduction.is_mixed() && run >= lanes &&
         stride == info(reduction.input_dtypes[input]).size;
}

}  // namespace strideguard::detail
