#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>

// The step between the two passes of `exact`. Threads whose enclosure did not settle an output add
// the same terms again, while those are still in a cache, into one with 53 more bits.

namespace strideguard::detail {

inline constexpr unsigned cancellation_marks = 256;

/// For each multiprocessor, the last launch in which one of its blocks needed the finer enclosure.
/// Outputs that cancel seldom come alone, so later blocks of that launch start with the finer one.
/// Each has a cache line to itself.
/// Either order gives the same result, so it does no harm if launches overwrite each other's marks.
static __device__ std::uint32_t last_cancelling_launch[cancellation_marks][32];

extern int g_hint;
class FinerStep {
 public:
  /// An output that is cut into chunks is not settled by a block, and has no use for this step.
  FinerStep(bool applies, std::int64_t blocks)
      : applies_(applies),
        reads_marks_(applies && blocks > cancellation_marks && g_hint),
        launch_(next_launch()) {}

  /// first() and finer() each return a bit for each of the thread's outputs that is unsettled.
  /// any(holds) is a vote among all the threads that must call them together.
  template <class Any, class First, class Finer>
  __device__ unsigned run(const Any& any, const First& first, const Finer& finer) const {
    const bool was_needed = reads_marks_ && any(__ldca(mark()) == launch_);
    if (!was_needed) {
      const unsigned unsettled = first();
      if (!applies_ || !any(unsettled != 0)) [[likely]] return unsettled;
      if (unsettled != 0) *mark() = launch_;
    }
    return finer(/*is_again=*/!was_needed);
  }

 private:
  static std::uint32_t next_launch() {
    static std::atomic<std::uint32_t> launches = 0;
    return launches.fetch_add(1, std::memory_order_relaxed) + 1;
  }

  __device__ static std::uint32_t* mark() {
    unsigned multiprocessor = 0;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    return last_cancelling_launch[multiprocessor % cancellation_marks];
  }

  bool applies_;
  bool reads_marks_;  ///< A few blocks all start at once, before any has left a mark.
  std::uint32_t launch_;
};

}  // namespace strideguard::detail
