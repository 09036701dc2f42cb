#pragma once

#include <cstdint>

namespace strideguard::detail::tuning {

/// The elements of a tile, which stays in the L1 cache with its running sums,
inline constexpr int host_tile = 256;
/// the tiles that are added before those sums are folded into wider ones,
inline constexpr int host_fold_depth = 256;
/// the shortest axis that is worth making tiles along,
inline constexpr int host_least_run = 16;
/// the pieces of work for each thread, which even out their speeds,
inline constexpr std::int64_t host_tasks_per_thread = 8;
/// and the terms that are worth starting a thread for.
inline constexpr std::int64_t host_terms_per_thread = 1 << 18;

}  // namespace strideguard::detail::tuning
