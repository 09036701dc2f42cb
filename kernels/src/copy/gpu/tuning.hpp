#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "common/tuning.hpp"

// The copies of a GPU, as chosen on an H200.
namespace strideguard::detail::tuning {

/// What a thread loads before it stores any of it: words,
constexpr int copy_words_per_thread(std::size_t word_bytes) {
  return word_bytes == vector_bytes ? 3 : 4;
}
/// the words of this many vectors,
constexpr int gathered_cells_per_thread(int word_bytes, bool shifts) {
  return word_bytes == 1 && !shifts ? 1 : 2;
}
/// the vectors of planes that it joins,
inline constexpr int joined_cells_per_thread = 2;
/// or the squares of a tile.
constexpr int squares_at_once(int cell_words, int cell_bytes) {
  return std::max((cell_words == 1 && cell_bytes <= 4 ? 8 : 4) / cell_words, 1);
}

inline constexpr int max_tile_threads = 512;
/// Blocks of that many that a multiprocessor must have registers for. Squares of 8 by 8 would
/// spill.
constexpr int tile_resident_blocks(int cell_words) { return cell_words == 8 ? 1 : 3; }
/// A tile's sides are multiples of this, which keeps its rows to whole cache lines.
constexpr std::int64_t tile_step_words(int word_bytes) { return std::min(128 / word_bytes, 64); }
/// The least that the L2 cache moves.
inline constexpr int sector_bytes = 32;
/// The banks of shared memory, side by side.
inline constexpr int shared_row_bytes = 128;
/// What every GPU gives a block unasked.
inline constexpr int max_shared_bytes = 48 << 10;
/// Neighbouring threads move this many neighbouring vectors of one plane.
inline constexpr int plane_group_cells = 8;

struct TileShape {
  std::int64_t row_words;
  std::int64_t column_words;
  std::int64_t thread_words;
};

/// For words of 1, 2, 4, 8 and 16 bytes.
template <class T>
using ByWord = std::array<T, 5>;

inline constexpr int max_box_threads = 256;
/// The cells that a thread of a box gathers before it stores any.
inline constexpr int box_cells_at_once = 2;
/// With a halo, a run's words must still be counted in 16 bits.
inline constexpr int max_box_words = 40'000;

struct Boxes {
  int threads = 256;
  std::int64_t bytes = 16 << 10;
  std::int64_t run_bytes = 256;
  bool rounds = true;
  int run_threads = 8;
  std::int64_t max_halo_percent = 60;
  std::int64_t max_period = 512;
  int max_padding = 3;
  int min_sectored_bytes = 512;
  int order = 0;
};

/// Where one strategy gives way to another. Tests shrink it, to reach every path with small inputs.
struct Copy {
  /// Of one launch. It leaves 32-bit indices room for a ragged last block.
  std::int64_t max_words = INT32_MAX - 4096;
  /// A smaller copy goes word by word, in less time than a better plan would take to make.
  std::int64_t min_planned_bytes = 1 << 18;

  std::int64_t min_boxed_conversions = 1 << 18;
  bool prefers_boxes = false;
  Boxes boxes;
  std::int64_t min_gathered_bytes = 16;  ///< Of a run.
  std::int64_t min_shifted_bytes = 256;  ///< Of a row.
  /// A smaller matrix would leave a block of its own idle, and is gathered through the L1 cache.
  std::int64_t min_staged_bytes = 4096;

  /// Of a pixel: where aligned tiles would do, where planes are stored at odd offsets, and
  /// elsewhere.
  std::int64_t max_aligned_pitch = 32;
  std::int64_t max_skewed_pitch = 128;
  std::int64_t max_pitch = 400;
  /// The short strip is for whole registers that go to aligned planes, which take the least work.
  std::int64_t strip_bytes = 12288;
  std::int64_t short_strip_bytes = 6144;

  /// A block takes enough small matrices to fill `stack_bytes`.
  std::int64_t max_matrix_bytes = 40 << 10;
  std::int64_t stack_bytes = 16 << 10;
  std::int64_t min_stacked_words = 4096;  ///< Of the matrices that follow each other.
  /// What a thread stores of them at once, the fastest first where banks are no limit.
  std::array<int, 3> matrix_cell_bytes{8, 16, 4};
  /// For each register: so many hide behind the GPU's memory, and more are slower than a gather.
  std::int64_t free_bank_turns = 8;
  std::int64_t max_bank_turns = 16;

  std::int64_t min_tile_words = 768;
  /// Shorter columns that are not aligned are better gathered.
  std::int64_t min_column_words = 32;
  /// A column this long is worth a halo that keeps its stores to whole sectors, of 64 bytes at
  /// most.
  std::int64_t min_sectored_bytes = 1024;
  std::int64_t sector_bytes = tuning::sector_bytes;
  ByWord<TileShape> aligned_tiles{
      {{256, 128, 64}, {128, 128, 64}, {64, 64, 16}, {32, 32, 8}, {32, 32, 4}}};
  ByWord<TileShape> other_tiles{
      {{128, 128, 64}, {128, 128, 32}, {128, 64, 24}, {64, 64, 12}, {32, 32, 4}}};
};

}  // namespace strideguard::detail::tuning
