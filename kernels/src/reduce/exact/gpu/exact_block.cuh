#pragma once

#include <bit>

#include "common/start.cuh"
#include "reduce/exact/first_pass.hpp"
#include "reduce/exact/gpu/exact_warp.cuh"

// The first pass as a block runs it.

namespace strideguard::detail {

template <class Enclosure>
__device__ Enclosure from_thread_above(const Enclosure& own, int distance) {
  auto parts = std::bit_cast<std::array<unsigned, sizeof(Enclosure) / sizeof(unsigned)>>(own);
  STRIDEGUARD_UNROLL
  for (unsigned& part : parts) part = __shfl_down_sync(whole_warp, part, distance);
  return std::bit_cast<Enclosure>(parts);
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

  Totals* const own = reinterpret_cast<Totals*>(block_memory() + block_memory_bytes(0)) + threadIdx.x;
  *own = totals;
  __syncthreads();
  if (lane != 0) return;
  STRIDEGUARD_UNROLL_FOUR
  for (int other = distance; other < span; other += distance) {
    STRIDEGUARD_UNROLL
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i].merge(own[other][i]);
  }
}

/// Every thread then calls then(the first output of its place, a bit for each that is unsettled).
template <class Pass, class Then>
__global__ void __launch_bounds__(tuning::block_threads, Pass::resident_blocks)
    enclose_kernel(const __grid_constant__ Pass pass, const __grid_constant__ Then then,
                   std::int64_t first_block) {
  const auto seat = pass.seat(static_cast<typename Pass::Index>(first_block + blockIdx.x),
                              static_cast<int>(threadIdx.x));
  typename Pass::Totals totals = pass.enclose(seat, [] { follow_earlier_kernel(); });
  merge_lanes(pass, seat.lane, totals);
  then(seat.place * Pass::outputs, pass.finish(seat, totals));
}

template <class Pass, class Then>
void start_enclosing(const Pass& pass, const Then& then, Stream stream) {
  for (std::int64_t first = 0; first < pass.blocks; first += max_blocks) {
    const Grid grid(pass.blocks - first, tuning::block_threads,
                    block_memory_bytes(sizeof(typename Pass::Totals)));
    start_early<enclose_kernel<Pass, Then>>(grid, stream, pass, then, first);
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

  __device__ void operator()(std::int64_t first_output, unsigned unsettled, int step = 1) const {
    if (listed != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *listed = 0;
    if (__any_sync(whole_warp, unsettled != 0)) {
      settle_in_warp(second_pass, first_output, unsettled, step);
    }
  }
};

/// Each packing has a file of its own, for the sake of the build's time.
template <Packing How>
void start_first_pass(const ExactPlan& plan, void* scratch, Stream stream) {
  with_first_pass<How>(plan, scratch, [&]<class Pass>(const Pass& pass) {
    start_enclosing(pass, SettleOnTheSpot<typename Pass::Index>(plan, scratch), stream);
  });
}

void start_tiled_pass(const ExactPlan& plan, void* scratch, Stream stream);

extern template void start_first_pass<Packing::rows>(const ExactPlan&, void*, Stream);
extern template void start_first_pass<Packing::short_rows>(const ExactPlan&, void*, Stream);
extern template void start_first_pass<Packing::columns>(const ExactPlan&, void*, Stream);

}  // namespace strideguard::detail
