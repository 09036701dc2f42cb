#pragma once

#include <cstdint>
#include <functional>

#include "common/host_tuning.hpp"

// Threads last for one call. A pool would save a few microseconds of work that takes hundreds, and
// would be dead in a forked child.

namespace strideguard::detail {

/// The threads that this much work is worth, up to `limit`, or up to the cores if that is 0.
int count_threads(int limit, std::int64_t work,
                  std::int64_t work_per_thread = tuning::host_terms_per_thread);

/// Calls run(begin, end) for ranges that cover [0, count), in the caller's floating-point mode.
/// If it throws, one such exception is thrown here once every thread has ended.
void in_parallel(int threads, std::int64_t count,
                 const std::function<void(std::int64_t, std::int64_t)>& run);

}  // namespace strideguard::detail
