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
inline constexpr int gathered_cells_per_thread = 2;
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
/// Smaller words that lie apart go in boxes.
inline constexpr int min_strided_word_bytes = 8;
/// The least that the L2 cache moves.
inline constexpr int sector_bytes = 32;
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
/// Blocks of that many that a multiprocessor must have registers for.
inline constexpr int box_resident_blocks = 4;
/// The cells that a thread of a box gathers before it stores any.
inline constexpr int box_cells_at_once = 2;
/// With a halo, a run's words must still be counted in 16 bits.
inline constexpr int max_box_words = 40'000;
/// The share of a multiprocessor's on-chip memory that boxes take. Loads that are on their way need
/// the rest, which is the L1 cache.
inline constexpr int box_shared_percent = 71;

/// The weights of BoxCost, fitted to the times of random boxes on several hundred layouts. The unit
/// is about the time in which memory moves a byte.
namespace box_costs {
// Memory.
inline constexpr double written_byte = 1.6;
inline constexpr double read_byte = 0.45;
inline constexpr double read_stretch = 27;
inline constexpr double ragged_run = 150;  ///< One that starts and ends inside sectors.
inline constexpr double store = 5;
inline constexpr double split_store = 12;  ///< One that does so too.
// The instructions of a warp.
inline constexpr double warp = 340;
inline constexpr double cut = 140;  ///< For each side that has several boxes.
inline constexpr double listing = 290;
inline constexpr double staging = 22;
inline constexpr double tabling = 430;
inline constexpr double run = 180;
inline constexpr double batch = 92;
inline constexpr double table_batch = 62;
inline constexpr double converted_batch = 400;
inline constexpr double loose_word = 190;
// Passes over shared memory.
inline constexpr double load_pass = 11;
inline constexpr double staged_vector_passes = 8;
inline constexpr double staged_run_passes = 26;
inline constexpr double table_passes = 19;
// Latency: a block's own, and a multiple of the instructions of each busy warp.
inline constexpr double block_latency = 58'000;
inline constexpr double serial_share = 16.5;
/// So many boxes' bytes are lost while the first blocks start and the last ones end.
inline constexpr double lost_boxes = 270;
/// Of a multiprocessor.
inline constexpr int shared_bytes = 164 << 10;
inline constexpr int resident_threads = 1536;
}  // namespace box_costs

/// What a box should be like, as far as the copy's axes allow.
struct BoxWish {
  std::int64_t bytes = 0;      ///< The mean of what it reads and what it writes.
  std::int64_t run_bytes = 0;  ///< Of the destination. The source's runs take the rest.
  /// Steps are whole sectors. Otherwise they are equal shares of an axis, which overlap the least.
  bool keeps_sectors = true;
};

/// The most useful come first, since a small copy tries only a few.
inline constexpr auto box_wishes = std::to_array<BoxWish>(
    {{16 << 10, 256, true},  {16 << 10, 128, true},  {12 << 10, 1024, false},
     {32 << 10, 256, true},  {24 << 10, 128, true},  {32 << 10, 512, false},
     {24 << 10, 256, true},  {12 << 10, 4096, true}, {16 << 10, 512, false},
     {24 << 10, 512, true},  {24 << 10, 256, false}, {32 << 10, 4096, false},
     {32 << 10, 128, true},  {24 << 10, 128, false}, {32 << 10, 1024, true},
     {12 << 10, 256, true},  {8 << 10, 128, true},   {16 << 10, 256, false},
     {32 << 10, 256, false}, {16 << 10, 512, true},  {24 << 10, 1024, false}});

struct Boxes {
  /// Planning should take less time than the copy. For each so many bytes that the copy moves, the
  /// planner tries three more wishes, and searches one more box for bank conflicts.
  std::int64_t bytes_per_trial = 16 << 20;
  std::int64_t max_trials = 8;
  /// Boxes shrink until there are this many, as long as they keep `min_bytes`.
  std::int64_t min_boxes = 256;
  std::int64_t min_bytes = 4 << 10;
  std::array<int, 2> threads{128, max_box_threads};  ///< Of a block: either, the fewer first.
  std::int64_t max_halo_percent = 60;                ///< Of a step.
  std::int64_t max_period = 1024;                    ///< The words of a table of offsets.
  /// A run this long is worth the threads that idle to let it start at a sector.
  int min_sectored_bytes = 512;
};

/// Where one strategy gives way to another. Tests shrink it, to reach every path with small inputs.
struct Copy {
  /// Of one launch. It leaves 32-bit indices room for a ragged last block.
  std::int64_t max_words = INT32_MAX - 4096;
  /// A smaller copy goes word by word, in less time than a better plan would take to make.
  std::int64_t min_planned_bytes = 1 << 18;

  /// Fewer conversions go element by element, for the same reason.
  std::int64_t min_boxed_conversions = 1 << 18;
  /// Aligned runs of the usual pairs of dtypes go without shared memory.
  bool packs_conversions = true;
  Boxes boxes;

  /// Shorter rows go in boxes. The first is for words that are smaller than a register.
  std::int64_t min_narrow_gathered_bytes = 512;
  std::int64_t min_gathered_bytes = 64;

  /// Fewer pixels would leave a block of their own idle.
  std::int64_t min_staged_bytes = 4096;
  /// Of a pixel. Boxes join narrow pixels faster.
  std::int64_t min_joined_pitch = 33;
  std::int64_t max_pitch = 400;
  /// The short strip is for whole registers that go to planes, which take the least work.
  std::int64_t strip_bytes = 12288;
  std::int64_t short_strip_bytes = 6144;
  std::int64_t joined_strip_bytes = 24576;  ///< Wide pixels need it for long runs of each plane.

  std::int64_t min_tile_words = 768;
  /// Shorter rows or columns go in boxes. Columns that are not aligned must be longer still.
  std::int64_t min_tile_side_bytes = 128;
  std::int64_t min_column_bytes = 512;
  /// Boxes cut a column only at whole steps of its slower axes. That costs most where the fastest
  /// axis has between these many bytes, or for one-byte words has fewer.
  std::array<std::int64_t, 2> coarse_axis_bytes{64, 1024};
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
