#pragma once

#include "copy_plan.hpp"
#include "indexer.hpp"
#include "start.cuh"
#include "tuning.hpp"

// A block reads a square tile along the source's fastest axis and writes it along the
// destination's, so that both sides of a transpose are coalesced.

namespace strideguard::detail {

template <class Word, class Index>
__global__ void __launch_bounds__(tuning::block_threads)
    copy_tiles_kernel(std::byte* destination, const std::byte* source,
                      const __grid_constant__ Indexer<4, Index> tiles, Index tile_count,
                      Axis<2> along, Axis<2> down) {
  constexpr int side = tuning::tile_side(sizeof(Word));
  constexpr int lines_at_once = tuning::block_threads / side;
  constexpr int steps = side / lines_at_once;
  // One bank of padding puts the words of a column in different banks.
  __shared__ Word tile[side][side + ceil_div(4, sizeof(Word))];

  const int place = static_cast<int>(threadIdx.x % side);
  const int first_line = static_cast<int>(threadIdx.x / side);
  for (Index index = blockIdx.x; index < tile_count; index += gridDim.x) {
    const auto at = tiles(index);
    const int columns = static_cast<int>(lesser(along.size - at[CopyPlan::first_column], side));
    const int rows = static_cast<int>(lesser(down.size - at[CopyPlan::first_row], side));

    const std::byte* read = source + at[CopyPlan::from] + place * down.strides[CopyPlan::from] +
                            first_line * along.strides[CopyPlan::from];
    Word words[steps] = {};
#pragma unroll
    for (int i = 0; i < steps; ++i) {
      if (place < rows && first_line + i * lines_at_once < columns) {
        words[i] = *reinterpret_cast<const Word*>(read);
      }
      read += lines_at_once * along.strides[CopyPlan::from];
    }
#pragma unroll
    for (int i = 0; i < steps; ++i) tile[first_line + i * lines_at_once][place] = words[i];
    __syncthreads();

    std::byte* write = destination + at[CopyPlan::to] + place * along.strides[CopyPlan::to] +
                       first_line * down.strides[CopyPlan::to];
#pragma unroll
    for (int i = 0; i < steps; ++i) {
      const int row = first_line + i * lines_at_once;
      if (place < columns && row < rows) *reinterpret_cast<Word*>(write) = tile[place][row];
      write += lines_at_once * down.strides[CopyPlan::to];
    }
    __syncthreads();
  }
}

template <class Word>
void copy_tiles(const CopyPlan& plan, cudaStream_t stream) {
  const Axes<4> tiles = tile_axes(plan);
  const std::int64_t count = count_positions(tiles);
  const auto run = [&]<class Index>(Index) {
    start(copy_tiles_kernel<Word, Index>, count, stream, plan.destination, plan.source,
          Indexer<4, Index>(tiles), static_cast<Index>(count), plan.axes[0], plan.axes[1]);
  };
  with_index_type(run, tiles);
}

}  // namespace strideguard::detail
