#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "common/gpu_traits.hpp"
#include "common/tuning.hpp"
#include "reduce/problem.hpp"

// How a block of `exact` reads inputs that it cannot load as matching vectors: those that are
// transposed, misaligned, of mixed dtypes, or in rows of an odd length. It copies a piece of each
// input to shared memory as that piece lies, and then picks single terms from there.
//   tile   that piece: some terms of one reduced axis, for some rows
//   row    a position on the tile's other axis, which is one of outputs or is reduced too
//   line   a stretch of an input's memory within a tile, which is copied as aligned vectors
//   band   the outputs of one block
//   seat   the lanes that share a row
//   round  the rows that a block works on at once, one for each seat

namespace strideguard::detail {

enum TileAxis : std::uint8_t { along_terms, along_rows };

/// How one input's part of a tile lies. Each line keeps its address modulo 16 in shared memory, so
/// an element's place there follows from two strides, however the lines are aligned.
struct InputLines {
  /// The input's own strides within a line, in bytes, and 0 for the axis that counts the lines.
  std::array<int, 2> strides{};
  int element_bytes = 0;
  int lines_axis = -1;  ///< The TileAxis that counts the lines, or -1 if there is only one.
  std::int64_t pitch = 0;
  int shared_pitch = 0;
  int vectors = 0;  ///< The most that one line touches.
  int shared_offset = 0;
  /// What the addresses are kept modulo. A warp copies whole cache lines of a single long line.
  int period = tuning::vector_bytes;

  constexpr int line_bytes(const std::array<int, 2>& sizes) const {
    int bytes = element_bytes;
    for (int axis = 0; axis < 2; ++axis) {
      bytes += (sizes[axis] - 1) * (strides[axis] < 0 ? -strides[axis] : strides[axis]);
    }
    return bytes;
  }
  constexpr int lines(const std::array<int, 2>& sizes) const {
    return lines_axis < 0 ? 1 : lines_axis == along_terms ? sizes[0] : sizes[1];
  }
  constexpr int shared_stride(TileAxis axis) const {
    return axis == lines_axis ? shared_pitch : strides[axis];
  }
};

struct ExactTiles {
  /// The operands of `walk`, after the two inputs.
  enum Operand : std::uint8_t { first_term = 2, first_row };

  std::array<std::int64_t, 2> extents{};  ///< Of the two axes that are cut into tiles.
  std::array<int, 2> sizes{};             ///< Of a whole tile.
  /// If not, the rows run along the first axis of the outputs.
  bool rows_are_reduced = false;
  int threads = 0;
  int seats = 1;  ///< A power of two.
  /// Neighbouring threads take neighbouring rows, and not the lanes of one.
  bool across = false;
  std::array<InputLines, 2> inputs{};
  int shared_bytes = 0;
  Axes<4> walk;  ///< Over the tiles of one band.
  std::int64_t bands = 0;

  int lanes() const { return threads / seats; }
  int rounds() const { return static_cast<int>(ceil_div(sizes[along_rows], seats)); }
  int band_outputs() const { return rows_are_reduced ? 1 : sizes[along_rows]; }
};

/// Nothing if no two axes make a tile that is worth a block. Otherwise, if the tile's rows are
/// outputs, their axis becomes the reduction's first.
std::optional<ExactTiles> plan_exact_tiles(Reduction& reduction, const GpuTraits& gpu,
                                           const tuning::ExactTiles& tuning);

/// Into how many chunks, up to `most`, each band is best cut.
std::int64_t count_tile_chunks(const ExactTiles& tiles, std::int64_t most, const GpuTraits& gpu,
                               const tuning::ExactTiles& tuning);

}  // namespace strideguard::detail
