#pragma once

#include <cstdint>

namespace strideguard::detail::tuning {

inline constexpr int cache_line_bytes = 64;

/// The elements of a tile, which stays in the L1 cache with its running sums,
inline constexpr int host_tile = 256;
/// the tiles that are added before those sums are folded into wider ones,
inline constexpr int host_fold_depth = 256;
/// the shortest axis that is worth making tiles along,
inline constexpr int host_least_run = 16;
/// the shortest dense run that is worth changing the rounding mode for,
inline constexpr int host_least_dense_run = 32;
/// the terms of such a run that are added before their sum is merged into a wider one,
inline constexpr int host_dense_run = 8192;
/// how far ahead of those terms memory is asked for,
inline constexpr int host_prefetch_bytes = 1024;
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
