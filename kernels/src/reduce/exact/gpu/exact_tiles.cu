#include "common/executors.hpp"
#include "reduce/exact/gpu/exact_block.cuh"
#include "reduce/exact/tiled_pass.hpp"

namespace strideguard::detail {
namespace {

#ifndef RESIDENT
#define RESIDENT 4
#endif

template <class Pass>
__global__ void __launch_bounds__(tuning::block_threads, RESIDENT)
    tiles_kernel(const __grid_constant__ Pass pass,
                 const __grid_constant__ SettleOnTheSpot<NarrowIndex> then) {
  const auto thread = static_cast<int>(threadIdx.x);
  const auto band = pass.band(blockIdx.x);
  const auto seat = pass.seat(thread);
  std::array<typename Pass::Enclosure, 1> totals{};
  unsigned unsettled = 0;
  unsigned round_bit = 1;
  follow_earlier_kernel();
  for (NarrowIndex index = band.chunk; index < pass.tiles; index += pass.chunks.divisor) {
    const auto tile = pass.stage(band, index, thread, block_memory());
    finish_staging();
    __syncthreads();
    pass.add(totals[0], tile, seat, block_memory(), [&](int row) {
      if (!pass.finishes_each_round) return;
      if (pass.finish(band, row, totals[0])) unsettled |= round_bit;
      round_bit *= 2;
      totals = {};
    });
    __syncthreads();
  }
  const auto [row, lane] = pass.merging_seat(thread);
  if (!pass.finishes_each_round) {
    merge_lanes(pass, lane, totals);
    if (lane == 0 && row < band.outputs && pass.finish(band, row, totals[0])) unsettled = 1;
  }
  then(band.first_output + row, unsettled, pass.seats);
}

}  // namespace

void start_tiled_pass(const ExactPlan& plan, void* scratch, Stream stream) {
  with_tiled_pass(plan, scratch, [&]<class Pass>(const Pass& pass) {
    const int bytes = std::max(pass.tile_bytes,
                               block_memory_bytes(sizeof(typename Pass::Enclosure), pass.threads));
    start_early<tiles_kernel<Pass>>({pass.blocks, pass.threads, bytes}, stream, pass,
                                    SettleOnTheSpot<NarrowIndex>(plan, scratch));
  });
}

const void* an_exact_tiles_kernel() {
  return reinterpret_cast<const void*>(&tiles_kernel<TiledPass<Interval>>);
}

}  // namespace strideguard::detail
