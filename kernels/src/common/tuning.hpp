#pragma once

#include <cstddef>
#include <cstdint>

// Chosen on Hopper. Any powers of two give right results, and bounds that follow them.
namespace strideguard::detail::tuning {

inline constexpr int block_threads = 256;
inline constexpr int warp_threads = 32;
/// The widest load and store.
inline constexpr int vector_bytes = 16;
inline constexpr int gpu_cache_line_bytes = 128;
/// Shared memory's 32 banks, side by side.
inline constexpr int shared_row_bytes = 128;
/// The shared memory that a block may have without asking for more.
inline constexpr int max_shared_bytes = 48 << 10;
/// The shared memory that CUDA takes for itself in each block.
inline constexpr int reserved_shared_bytes = 1 << 10;

/// The fewest elements that each thread compares in a copy of changes.
inline constexpr int changes_per_thread = 4;
/// The least that a block of a comparison takes, since each block sends the host an answer.
inline constexpr int compared_block_bytes = 4 * block_threads * vector_bytes;

/// Elements that each thread converts, which spreads the cost of working out their formats.
inline constexpr int converts_per_thread = 8;
/// Elements in one load of the usual conversions.
inline constexpr int convert_lanes = 4;

/// Loads that each lane of a reduction has in flight. It adds them as a tree.
inline constexpr int reduce_batch = 4;
/// Batches that a lane adds one after another, which deepens the tree.
inline constexpr int reduce_batches_per_lane = 4;

/// What a lane of `exact` loads before it adds any of it: vectors, or single terms.
inline constexpr int exact_batch_loads = 8;
inline constexpr int exact_single_batch = 8;
/// With fewer threads side by side, neighbouring loads share cache lines.
inline constexpr int min_streaming_threads = 16;
/// Each output that a thread works on costs it four to six registers.
inline constexpr int exact_columns_per_thread = 4;
inline constexpr int exact_short_rows_per_thread = 2;
inline constexpr int max_short_row_items = 2;
/// Blocks that a multiprocessor must have registers for, by the bytes of a thread's data. With more
/// blocks, those would spill, which costs more than the blocks gain.
constexpr int exact_resident_blocks(std::size_t bytes, bool is_wide) {
  return bytes <= 160 && !is_wide ? 4 : 3;
}
inline constexpr int second_pass_resident_blocks = 4;

/// A GPU whose float32 is this many times as fast as its float64 adds in pairs of floats. They take
/// 21 instructions for a term, where float64 takes 4.
inline constexpr int slow_float64_ratio = 16;

inline constexpr int exact_tile_threads = 128;
inline constexpr int exact_tile_resident_blocks = 8;
/// The short rows of a tile that a thread adds up side by side.
inline constexpr int tile_rounds_at_once = 2;
/// A long row is cut at multiples of this, which keeps the pieces to whole cache lines.
inline constexpr std::int64_t tile_term_step = 64;
/// A thread has one bit for each round, to mark an output as unsettled.
inline constexpr int max_tile_rounds = 32;
/// However few its blocks, a wave takes this share of a whole one's time, as it waits for memory.
inline constexpr double least_wave_time = 0.3;
/// What a block takes to start and finish, as a share of a tile's time.
inline constexpr double block_start_time = 0.1;
/// The last blocks end at different times, which costs this share of a block's time.
inline constexpr double ragged_end_time = 0.05;
/// What it costs to store and merge one enclosure, as the input that could be read meanwhile.
inline constexpr int chunk_total_bytes = 96;
inline constexpr int max_further_waves = 6;

/// How `exact` cuts inputs into tiles.
struct ExactTiles {
  /// A smaller reduction goes term by term, in less time than its tiles would take to plan.
  std::int64_t min_positions = 1 << 12;
  int threads = exact_tile_threads;
  /// Of input, in a tile. A GPU with less shared memory than Hopper gets smaller ones.
  std::int64_t bytes = 27 << 10;
  /// With fewer tiles than this in all, they are made smaller.
  std::int64_t enough_tiles = 512;
  /// Elements that lie further apart have sectors between them that nothing needs.
  std::int64_t max_step_bytes = 32;

  /// Of a line along the rows: where the other input is dense along the terms, and down columns.
  std::int64_t crossed_line_bytes = 128;
  std::int64_t column_line_bytes = 512;
  /// The rows that share one copy of an input which is broadcast over them.
  std::int64_t sharing_rows = 8;
  /// A tile takes the runs of neighbouring outputs together if the input has this many bytes for
  /// each of them, or if a run is too short to be a line by itself.
  std::int64_t min_joined_bytes = 2 << 20;
  std::int64_t min_lone_line_bytes = 64;
  /// For each two bytes of an element: so many turns at one bank hide behind the GPU's memory.
  int free_bank_turns = 1;

  /// What the two kernels that merge chunks cost, as the input that a block could read meanwhile.
  std::int64_t merging_bytes = 20 << 10;
  /// The longer a lane's running sum, the wider its enclosure.
  std::int64_t max_chunk_tiles = 32;
};

/// How `exact` shares out its work. Tests shrink it, to reach every path with small inputs.
struct Exact {
  /// A place gets more lanes while each would have more than `most`, and none below `least`.
  std::int64_t min_lane_items = 4;
  std::int64_t max_lane_items = 8;
  /// With fewer threads, work is cut finer.
  std::int64_t enough_threads = 1 << 18;
  /// Down columns, the places that a block keeps side by side, and what takes the place of both
  /// other limits on a lane's items.
  int band_places = 32;
  std::int64_t max_across_lane_items = 128;

  /// A lane's share of a chunk. The longer its running sum, the wider its enclosure.
  std::int64_t min_chunk_lane_items = 8;
  std::int64_t max_chunk_lane_items = 32;
  /// The input that pays for a chunk's enclosure, and for a slot: together under 1% of it.
  std::int64_t min_chunk_bytes = 1 << 12;
  std::int64_t slot_bytes = 1 << 19;
  std::int64_t max_chunks = 1 << 16;
  std::int64_t max_partials = 1 << 24;

  std::int64_t max_second_pass_blocks = 1024;

  /// So few rows, with so many items each, get a block each.
  std::int64_t max_few_rows = 256;
  std::int64_t min_few_rows_items = 64;
  std::int64_t max_few_rows_items = 8192;
  /// Runs of float32 that are no longer than this go to tiles, if an output has several.
  std::int64_t max_scattered_run_items = 256;
  /// With so many columns of float32 or float64, tiles gain nothing over single terms.
  std::int64_t min_wide_columns = 256;
  /// A longer row has left the caches by the time that its first enclosure fails.
  std::int64_t max_cached_row_bytes = 128 << 10;

  ExactTiles tiles{};
};

}  // namespace strideguard::detail::tuning
