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

}  // namespace strideguard::detail::tuning
