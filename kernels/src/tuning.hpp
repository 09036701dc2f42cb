#pragma once

#include <cstdint>

// Chosen on Hopper. Any powers of two give right results, and bounds that follow them.
namespace strideguard::detail::tuning {

inline constexpr int block_threads = 256;
inline constexpr int warp_threads = 32;
/// The widest load and store.
inline constexpr int vector_bytes = 16;

/// Words that each thread of a copy loads before it stores any.
inline constexpr int copy_words_per_thread = 4;
/// The side of a transposing tile, in words.
constexpr int tile_side(std::int64_t word_bytes) { return word_bytes <= 4 ? 64 : 32; }
/// Along a shorter axis, most of a tile's threads would idle.
inline constexpr int min_tiled_size = 16;

/// Elements that each thread converts, which spreads the cost of working out their formats.
inline constexpr int converts_per_thread = 8;
/// Elements in one load of the usual conversions.
inline constexpr int convert_lanes = 4;

/// Loads that each lane of a reduction has in flight. It adds them as a tree.
inline constexpr int reduce_batch = 4;
/// Batches that a lane adds one after another, which deepens the tree.
inline constexpr int reduce_batches_per_lane = 4;

}  // namespace strideguard::detail::tuning
