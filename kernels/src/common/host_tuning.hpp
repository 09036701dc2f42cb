#pragma once

#include <cstdint>

namespace strideguard::detail::tuning {

inline constexpr int cache_line_bytes = 64;

/// The elements that scalar code takes at a time, which stay in the L1 cache.
inline constexpr int host_tile = 256;
/// The doubles in the longest vector of any instruction set.
inline constexpr int host_max_lanes = 8;

/// The most terms in a block of a reduction, which stays in the L2 cache,
inline constexpr int host_block = 1 << 15;
/// the most in a block of columns, whose parts must be long enough to be prefetched,
inline constexpr int host_column_block = 1 << 19;
/// the most in a block that is packed, which stays in the L2 cache with its copy,
inline constexpr int host_packed_block = 1 << 14;
/// the most in a block that is transposed, where each term may take a cache line,
inline constexpr int host_transposed_block = 1 << 11;
/// the fewest that are worth a call of a kernel,
inline constexpr int host_min_block = 48;
/// the fewest terms and lines that a block keeps when other blocks lie between its lines,
inline constexpr int host_interleaved_block = 256;
inline constexpr int host_interleaved_lines = 8;
/// the longest run of terms that is added into one vector,
inline constexpr int host_max_run = 8192;
/// the shortest run that is worth a loop of the second pass,
inline constexpr int host_min_scalar_run = 16;
/// the lines that use up the cache lines of a transposed input,
inline constexpr int host_min_transposed_lines = 32;
/// the most outputs whose running sums are kept together,
inline constexpr int host_tile_outputs = 4096;
/// the vectors of terms that are added before they join a running sum,
inline constexpr int host_band = 4;
/// the additions to a running sum before it is folded into a wider one,
inline constexpr int host_fold_depth = 512;
/// how far ahead of the terms memory is asked for,
inline constexpr int host_prefetch_bytes = 1024;
/// what the second pass costs for each term, where a term of the compensated summation costs 1,
inline constexpr int host_second_pass_term_cost = 12;
/// what it costs for each output,
inline constexpr int host_second_pass_output_cost = 256;
/// the pieces of work for each thread, which even out their speeds,
inline constexpr std::int64_t host_tasks_per_thread = 8;
/// and the terms that are worth starting a thread for.
inline constexpr std::int64_t host_terms_per_thread = 1 << 18;

/// The bytes of a copy's tile, which stays in the L2 cache,
inline constexpr std::int64_t host_copy_tile_bytes = 1 << 18;
/// those of a box that needs no tiles, since it stays in the L1 cache,
inline constexpr std::int64_t host_small_box_bytes = 1 << 15;
/// the shortest run that uses its cache lines well,
inline constexpr std::int64_t host_long_run_bytes = 256;
/// the most rows that can be walked side by side without a buffer,
inline constexpr std::int64_t host_most_streams = 8;
/// the words of the shortest axis that is worth an inner loop,
inline constexpr std::int64_t host_least_row = 8;
/// how many rows ahead a transpose asks for its source,
inline constexpr int host_prefetch_rows = 8;
/// the smallest copy that no cache would keep,
inline constexpr std::int64_t host_least_streamed_bytes = 1 << 24;
/// and the bytes that are worth starting a thread for.
inline constexpr std::int64_t host_copy_bytes_per_thread = 1 << 22;

}  // namespace strideguard::detail::tuning
