#include "common/executors.hpp"
#include "reduce/exact/gpu/exact_block.cuh"
#include "reduce/exact/tiled_pass.hpp"

namespace strideguard::detail {
namespace {

/// Goes on from a band's first tile, whose copy has been started. Returns 1 to a thread whose
/// output is unsettled.
template <class Kind, class Pass>
__device__ __forceinline__ unsigned enclose_band(const Pass& pass, const typename Pass::Band& band,
                                                 typename Pass::StagedTile tile) {
  const auto thread = static_cast<int>(threadIdx.x);
  std::array<Kind, 1> totals{};
  for (NarrowIndex index = band.chunk;; tile = pass.stage(band, index, thread, block_memory())) {
    finish_staging();
    __syncthreads();
    pass.add(totals[0], tile, pass.seat(thread), block_memory());
    __syncthreads();
    index += pass.chunks.divisor;
    if (index >= pass.tiles) break;
  }
  const auto [row, lane] = pass.merging_seat(thread);
  merge_lanes(pass, lane, totals);
  return lane == 0 && row < band.outputs && pass.finish(band, row, totals[0]) ? 1 : 0;
}

template <class Pass>
__global__ void __launch_bounds__(tuning::exact_tile_threads, tuning::exact_tile_resident_blocks)
    tiles_kernel(const __grid_constant__ Pass pass, FinerStep step,
                 const __grid_constant__ SettleOnTheSpot<NarrowIndex> then) {
  using Enclosure = Pass::Enclosure;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto band = pass.band(blockIdx.x);
  const auto start = [&](bool is_again) {
    // Lanes of different warps are merged in the memory that held the tile.
    const bool is_staged = is_again && pass.tiles == 1 && merges_within_warps(pass);
    return pass.stage(band, band.chunk, thread, block_memory(), !is_staged);
  };
  const auto finish_in = [&]<class Kind>(Kind) {
    return [&](const Pass::StagedTile& tile) { return enclose_band<Kind>(pass, band, tile); };
  };
  follow_earlier_kernel();
  if (then.is_followed()) let_later_kernel_start();
  const unsigned unsettled = step.run(
      start, [](bool holds) { return __syncthreads_or(holds); }, finish_in(Enclosure{}),
      finish_in(typename Enclosure::Finer{}));
  then([&] { return band.first_output + pass.merging_seat(thread).row; }, unsettled);
}

/// For a pass that `finishes_each_round`.
template <class Pass>
__global__ void __launch_bounds__(tuning::exact_tile_threads, tuning::exact_tile_resident_blocks)
    rounds_kernel(const __grid_constant__ Pass pass, FinerStep step,
                  const __grid_constant__ SettleOnTheSpot<NarrowIndex> then) {
  using Enclosure = Pass::Enclosure;
  const auto thread = static_cast<int>(threadIdx.x);
  const auto band = pass.band(blockIdx.x);
  const auto seat = pass.seat(thread);
  const auto start = [&](bool is_again) {
    const auto tile = pass.stage(band, 0, thread, block_memory(), !is_again);
    if (!is_again) {
      finish_staging();
      __syncthreads();
    }
    return tile;
  };
  const auto finish_in = [&]<class Kind>(Kind) {
    return [&](const Pass::StagedTile& tile) {
      return pass.template finish_rounds<Kind>(band, tile, seat, block_memory());
    };
  };
  follow_earlier_kernel();
  const unsigned unsettled = step.run(
      start, [](bool holds) { return __any_sync(whole_warp, holds); }, finish_in(Enclosure{}),
      finish_in(typename Enclosure::Finer{}));
  __syncthreads();
  then([&] { return band.first_output + seat.row; }, unsettled, pass.seats);
}

}  // namespace

void start_tiled_pass(const ExactPlan& plan, void* scratch, Stream stream) {
  with_tiled_pass(plan, scratch, [&]<class Pass>(const Pass& pass) {
    const int merging_bytes =
        block_memory_bytes(sizeof(typename Pass::Enclosure::Finer), pass.threads);
    const Grid grid(pass.blocks, pass.threads, std::max(pass.tile_bytes, merging_bytes));
    const SettleOnTheSpot<NarrowIndex> then(plan, scratch);
    const FinerStep step(plan, pass.blocks);
    pass.finishes_each_round ? start_early<rounds_kernel<Pass>>(grid, stream, pass, step, then)
                             : start_early<tiles_kernel<Pass>>(grid, stream, pass, step, then);
  });
}

const void* an_exact_tiles_kernel() {
  return reinterpret_cast<const void*>(&tiles_kernel<TiledPass<Interval>>);
}

}  // namespace strideguard::detail
