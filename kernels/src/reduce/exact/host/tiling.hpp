#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "reduce/exact/host/two_sum_simd.hpp"
#include "reduce/problem.hpp"

// How the host walks a reduction: a tile at a time, along one axis that it calls the run.
//   place   one output or, if the run is across outputs, a tile of them
//   step    one tile of terms for a place

namespace strideguard::detail {

class Tiling {
 public:
  /// Each operand's byte offset, and how many outputs lie from there along the run.
  struct Place {
    std::array<std::int64_t, 4> offsets;
    int outputs;
  };
  /// The inputs of one step, as bytes where they lie or as widened values.
  template <class T>
  struct Terms {
    const T* x;
    const T* y;  ///< Null for a sum.
    int count;
  };
  /// Where a thread widens its inputs.
  struct alignas(64) Buffers {
    Tile x;
    Tile y;
  };
  struct Options {
    bool may_cross = false;     ///< Run across outputs, if that reads memory better.
    bool may_be_dense = false;  ///< Take steps longer than a tile, if the run is dense and long.
  };

  Tiling(const Reduction& reduction, const TileKernels& kernels, const Options& options);

  Place place(std::int64_t index) const;
  /// One of a place's outputs, as a place of its own.
  Place output(const Place& place, int index) const;
  Terms<std::byte> locate(const Place& place, std::int64_t step) const;
  /// Not for a dense tiling, whose steps are read where they lie.
  Terms<double> load(const Place& place, std::int64_t step, Buffers& buffers) const;

  bool is_across() const { return walk_.is_across; }
  bool is_dense() const { return walk_.is_dense; }
  int width() const { return walk_.width; }  ///< A power of two.
  std::int64_t places() const { return count_positions(walk_.places); }
  std::int64_t steps() const { return count_positions(walk_.steps); }

 private:
  /// The last operand of `places` and `steps` is the index along the run.
  struct Walk {
    bool is_across = false;
    bool is_dense = false;
    Axis<4> run;
    int width = 1;
    Axes<5> places;
    Axes<3> steps;
  };
  static Walk choose_walk(const Reduction& reduction, const Options& options);

  const Reduction& reduction_;
  const TileKernels& kernels_;
  Walk walk_;
  Indexer<5, WideIndex> places_;
  Indexer<3, WideIndex> steps_;
};

}  // namespace strideguard::detail
