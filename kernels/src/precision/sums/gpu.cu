#include "common/executors.hpp"
#include "common/start.cuh"
#include "precision/sums/terms.hpp"

namespace strideguard::detail {
namespace {

constexpr int moments_threads = sums_per_side * sums_per_side;

/// A block takes a tile, and each of its threads one sum.
__global__ void __launch_bounds__(moments_threads)
    moments_kernel(const __grid_constant__ TermWalk terms, const __grid_constant__ TermRule rule,
                   Moments* moments) {
  // The extra column puts the rows of a chunk in different banks.
  __shared__ double x[sums_per_side][terms_per_chunk + 1];
  __shared__ double y[sums_per_side][terms_per_chunk + 1];
  const int row = static_cast<int>(threadIdx.x) / sums_per_side;
  const int column = static_cast<int>(threadIdx.x) % sums_per_side;
  for (std::int64_t index = blockIdx.x; index < terms.tiles(); index += gridDim.x) {
    const TermWalk::Tile tile = terms.tile(index);
    const bool has_row = tile.row + row < terms.rows.size;
    const bool has_column = tile.column + column < terms.columns.size;
    const auto first = terms.first_of(tile.batch, tile.row + row, tile.column + column);
    MomentSums sums;
    for (std::int64_t k = 0; k < terms.count; k += terms_per_chunk) {
      const auto size = static_cast<int>(lesser(terms_per_chunk, terms.count - k));
      for (int i = column; has_row && i < size; i += sums_per_side) {
        x[row][i] = terms.factor(0, first[0], k + i, rule);
      }
      for (int i = row; has_column && i < size; i += sums_per_side) {
        y[column][i] = terms.factor(1, first[1], k + i, rule);
      }
      __syncthreads();
      if (has_row && has_column) sums.add(x[row], y[column], k, size, terms, rule);
      __syncthreads();
    }
    if (has_row && has_column) {
      moments[terms.position(tile.batch, tile.row + row, tile.column + column)] = sums.finish();
    }
  }
}

}  // namespace

void moments_on_gpu(const TermWalk& terms, const TermRule& rule, Moments* moments, Stream stream) {
  start(moments_kernel, {terms.tiles(), moments_threads}, stream, terms, rule, moments);
}

}  // namespace strideguard::detail
