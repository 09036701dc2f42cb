#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "reduce/exact/host/tile_kernels.hpp"
#include "reduce/problem.hpp"

// How the host cuts a reduction into blocks. A block spans two axes: the run, along which vectors
// are loaded, and the axis of its lines.
//   place   a tile of outputs, which lie along one of those two axes
//   step    one block of terms for a place

namespace strideguard::detail {

class Tiling {
 public:
  /// Each operand's byte offset, and how many outputs lie from there.
  struct Place {
    std::array<std::int64_t, 4> offsets;
    int outputs;
  };
  /// One step's elements, where they lie in the inputs.
  struct Step {
    std::array<const std::byte*, 2> first;  ///< The second is null for a sum.
    int run;
    int lines;
  };
  /// The axes of a block. Their sizes are those of the whole reduction.
  struct Shape {
    BlockKind kind = BlockKind::whole;
    Axis<4> run;
    Axis<4> lines;
    int max_run = 1;
    int max_lines = 1;
  };

  /// For vectors of `lanes` doubles.
  Tiling(const Reduction& reduction, int lanes);
  /// For the terms of any one output, whose place the caller has from another tiling.
  static Tiling of_one_output(const Reduction& reduction, int lanes);

  Place place(std::int64_t index) const;
  /// One of a place's outputs, as a place of its own.
  Place output(const Place& place, int index) const {
    Place one{place.offsets, 1};
    for (std::size_t i = 0; i < one.offsets.size(); ++i) {
      one.offsets[i] += index * output_strides()[i];
    }
    return one;
  }
  Step step(const Place& place, std::int64_t index) const;

  const Shape& shape() const { return walk_.shape; }
  std::int64_t places() const { return count_positions(walk_.places); }
  std::int64_t steps() const { return count_positions(walk_.steps); }
  /// The bytes from each output of a place to the next, for each operand.
  const std::array<std::int64_t, 4>& output_strides() const {
    return (shape().kind == BlockKind::columns ? shape().run : shape().lines).strides;
  }

 private:
  /// The last operand of `places` is the index of the first output along its axis. The last two of
  /// `steps` are the indices of the first term along the run and along the lines.
  struct Walk {
    Shape shape;
    Axes<5> places;
    Axes<4> steps;
  };
  static Walk choose_walk(const Reduction& reduction, const Axes<4>& outputs, int lanes);
  Tiling(const Reduction& reduction, Walk walk);

  const Reduction& reduction_;
  Walk walk_;
  Indexer<5, WideIndex> places_;
  Indexer<4, WideIndex> steps_;
};

/// Whether the kernels can read an input's runs where they lie. Other runs are packed first.
inline bool is_read_in_place(const Reduction& reduction, std::size_t input, std::int64_t stride,
                             std::int64_t run, int lanes) {
  return !reduction.is_mixed() && run >= lanes &&
         stride == info(reduction.input_dtypes[input]).size;
}

}  // namespace strideguard::detail
