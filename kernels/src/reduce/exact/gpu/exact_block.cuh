#pragma once

#include <bit>

#include "common/start.cuh"
#include "reduce/exact/first_pass.hpp"
#include "reduce/exact/gpu/exact_warp.cuh"
#include "reduce/exact/gpu/finer_step.cuh"

// The first pass as a block runs it.

namespace strideguard::detail {

template <class Enclosure>
__device__ Enclosure from_thread_above(const Enclosure& own, int distance) {
  auto parts = std::bit_cast<std::array<unsigned, sizeof(Enclosure) / sizeof(unsigned)>>(own);
  STRIDEGUARD_UNROLL
  for (unsigned& part : parts) part = __shfl_down_sync(whole_warp, part, distance);
  return std::bit_cast<Enclosure>(parts);
}

template <class Pass>
__device__ bool merges_within_warps(const Pass& pass) {
  return pass.lanes * pass.lane_distance <= tuning::warp_threads;
}

/// Leaves the totals of a place's lanes with its lane 0.
template <class Pass, class Totals>
__device__ void merge_lanes(const Pass& pass, int lane, Totals& totals) {
  const int span = pass.lanes * pass.lane_distance;
  int distance = pass.lane_distance;
  STRIDEGUARD_NO_UNROLL
  for (; distance < span && distance < tuning::warp_threads; distance *= 2) {
    STRIDEGUARD_UNROLL
    for (auto& total : totals) total.merge(from_thread_above(total, distance));
  }
  if (distance == span) return;

  Totals* const own =
      reinterpret_cast<Totals*>(block_memory() + block_memory_bytes(0)) + threadIdx.x;
  *own = totals;
  __syncthreads();
  if (lane != 0) return;
  STRIDEGUARD_UNROLL_FOUR
  for (int other = distance; other < span; other += distance) {
    STRIDEGUARD_UNROLL
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i].merge(own[other][i]);
  }
}

/// Whether it holds for any of the threads that merge_lanes() makes wait for this one.
template <class Pass>
__device__ bool any_in_step(const Pass& pass, bool holds) {
  return merges_within_warps(pass) ? __any_sync(whole_warp, holds) : __syncthreads_or(holds);
}

/// The same index, in a way that the compiler cannot see through. What follows from it is then
/// worked out again, and takes no registers in the meantime.
__device__ inline unsigned afresh(unsigned index) {
  asm volatile("" : "+r"(index));
  return index;
}

/// Every thread then calls then(first_output, unsettled), with a function that finds the first
/// output of its place, and a bit for each output there that is unsettled.
template <class Pass, class Then>
__global__ void __launch_bounds__(tuning::block_threads, Pass::resident_blocks)
    enclose_kernel(const __grid_constant__ Pass pass, std::int64_t first_block, FinerStep step,
                   const __grid_constant__ Then then) {
  using Enclosure = Pass::Enclosure;
  const auto seat = [&] {
    return pass.seat(static_cast<Pass::Index>(first_block + afresh(blockIdx.x)),
                     static_cast<int>(threadIdx.x));
  };
  const auto start = [&](bool) { return pass.start(seat()); };
  const auto finish_in = [&]<class Kind>(Kind) {
    return [&](const Pass::Started& started) {
      auto totals = pass.template enclose<Kind>(started);
      merge_lanes(pass, started.seat.lane, totals);
      return pass.finish(started.seat, totals);
    };
  };
  follow_earlier_kernel();
  if (then.is_followed()) let_later_kernel_start();
  unsigned unsettled = 0;
  const auto any = [&](bool holds) { return any_in_step(pass, holds); };
  using Finer = Enclosure::Finer;
  if constexpr (Pass::loads_early) {
    unsettled = step.run(start, any, finish_in(Enclosure{}), finish_in(Finer{}));
  } else if constexpr (Pass::is_worth_refining) {
    unsettled = step.run_unmarked(start, any, finish_in(Enclosure{}), finish_in(Finer{}));
  } else {
    unsettled = finish_in(Enclosure{})(start(false));
  }
  then([&] { return seat().place * Pass::outputs; }, unsettled);
}

template <class Pass, class Then>
void start_enclosing(const ExactPlan& plan, const Pass& pass, const Then& then, Stream stream) {
  for (std::int64_t first = 0; first < pass.blocks; first += max_blocks) {
    using Finest = Pass::template Totals<typename Pass::Enclosure::Finer>;
    using Totals = Pass::template Totals<typename Pass::Enclosure>;
    const bool refines = Pass::is_worth_refining && pass.is_whole;
    const Grid grid(pass.blocks - first, tuning::block_threads,
                    block_memory_bytes(refines ? sizeof(Finest) : sizeof(Totals)));
    start_early<enclose_kernel<Pass, Then>>(grid, stream, pass, first, FinerStep(plan, pass.blocks),
                                            then);
  }
}

/// After a pass over terms. A whole output that is unsettled is short, so its warp does it at once.
template <class Index>
struct SettleOnTheSpot {
  SettleOnTheSpot(const ExactPlan& plan, void* scratch)
      : listed(plan.first.chunks > 1 ? static_cast<std::int64_t*>(scratch) : nullptr),
        second_pass(second_pass_on_the_spot<Index>(plan)) {}

  std::int64_t* listed;  ///< If outputs are cut into chunks: the count that the next kernel raises.
  SecondPass<Index> second_pass;

  __device__ bool is_followed() const { return listed != nullptr; }

  template <class FirstOutput>
  __device__ void operator()(const FirstOutput& first_output, unsigned unsettled,
                             int step = 1) const {
    if (listed != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *listed = 0;
    if (__any_sync(whole_warp, unsettled != 0)) {
      settle_in_warp(second_pass, first_output(), unsettled, step);
    }
  }
};

/// Each packing has a file of its own, for the sake of the build's time.
template <Packing How>
void start_first_pass(const ExactPlan& plan, void* scratch, Stream stream) {
  with_first_pass<How>(plan, scratch, [&]<class Pass>(const Pass& pass) {
    start_enclosing(plan, pass, SettleOnTheSpot<typename Pass::Index>(plan, scratch), stream);
  });
}

void start_few_rows_pass(const ExactPlan& plan, Stream stream);
void start_tiled_pass(const ExactPlan& plan, void* scratch, Stream stream);

extern template void start_first_pass<Packing::rows>(const ExactPlan&, void*, Stream);
extern template void start_first_pass<Packing::short_rows>(const ExactPlan&, void*, Stream);
extern template void start_first_pass<Packing::columns>(const ExactPlan&, void*, Stream);
extern template void start_first_pass<Packing::weighted_columns>(const ExactPlan&, void*, Stream);

}  // namespace strideguard::detail
