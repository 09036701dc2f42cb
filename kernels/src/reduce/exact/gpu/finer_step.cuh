#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>

#include "reduce/exact/plan.hpp"

// The step between the two passes of `exact`. Threads whose enclosure did not settle an output add
// the same terms again, while those are still in a cache, into one with 53 more bits.

namespace strideguard::detail {

inline constexpr int cancellation_marks = 256;

/// A cache line that holds the last launch in which a block needed the finer enclosure.
struct alignas(tuning::gpu_cache_line_bytes) CancellationMark {
  std::uint32_t launch;
};

/// One mark for each multiprocessor. Outputs that cancel seldom come alone, so later blocks of a
/// marked launch start with the finer enclosure. The result is the same either way, so it does no
/// harm if launches overwrite each other's marks.
static __device__ CancellationMark marks_of_cancellation[cancellation_marks];

class FinerStep {
 public:
  /// A block cannot settle an output that is cut into chunks, so the step does not apply to those.
  /// A few blocks all start at once, before any of them has left a mark.
  FinerStep(const ExactPlan& plan, std::int64_t blocks)
      : applies_(plan.first.chunks == 1),
        reads_marks_(applies_ && plan.finer_is_cheap && blocks > cancellation_marks),
        launch_(next_launch()) {}

  /// start() begins to load terms, which hides the look at the mark. first() and finer() go on from
  /// what it returns, and return a bit for each of the thread's outputs that is unsettled.
  /// any(holds) is a vote among all the threads that must call those together.
  template <class Start, class Any, class First, class Finer>
  __device__ __forceinline__ unsigned run(const Start& start, const Any& any, const First& first,
                                          const Finer& finer) const {
    const std::uint32_t marked = reads_marks_ ? read_mark() : 0;
    auto started = start(/*is_again=*/false);
    if (!reads_marks_ || !any(marked == launch_)) [[likely]] {
      const unsigned unsettled = first(started);
      if (!applies_ || !any(unsettled != 0)) [[likely]] {
        return unsettled;
      }
      if (unsettled != 0) *mark() = launch_;
      started = start(/*is_again=*/true);
    }
    return finer(started);
  }

  /// The same with no marks, for a start() that has no loads to hide them behind.
  template <class Start, class Any, class First, class Finer>
  __device__ __forceinline__ unsigned run_unmarked(const Start& start, const Any& any,
                                                   const First& first, const Finer& finer) const {
    const unsigned unsettled = first(start(/*is_again=*/false));
    if (!applies_ || !any(unsettled != 0)) [[likely]] {
      return unsettled;
    }
    return finer(start(/*is_again=*/true));
  }

 private:
  static std::uint32_t next_launch() {
    static std::atomic<std::uint32_t> launches = 0;
    return launches.fetch_add(1, std::memory_order_relaxed) + 1;
  }

  __device__ static std::uint32_t* mark() {
    unsigned multiprocessor = 0;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
    return &marks_of_cancellation[multiprocessor % cancellation_marks].launch;
  }

  /// It goes through the L1 cache, and the compiler keeps it ahead of the loads of terms.
  __device__ static std::uint32_t read_mark() {
    std::uint32_t launch = 0;
    asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(launch) : "l"(mark()));
    return launch;
  }

  bool applies_;
  bool reads_marks_;
  std::uint32_t launch_;
};

}  // namespace strideguard::detail
