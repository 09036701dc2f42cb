#include "common/executors.hpp"
#include "common/parallel.hpp"
#include "precision/sums/terms.hpp"

namespace strideguard::detail {
namespace {

/// Stores the moments of `height` x `width` sums from a tile's corner on, each at out(row, column).
template <int MaxSide, class Out>
void sum_tile(const TermWalk& terms, const TermRule& rule, const std::array<std::int64_t, 2>& first,
              int height, int width, const Out& out) {
  std::array<std::array<double, terms_per_chunk>, MaxSide> x;
  std::array<std::array<double, terms_per_chunk>, MaxSide> y;
  std::array<std::array<MomentSums, MaxSide>, MaxSide> sums{};
  for (std::int64_t k = 0; k < terms.count; k += terms_per_chunk) {
    const auto size = static_cast<int>(lesser(terms_per_chunk, terms.count - k));
    for (int i = 0; i < size; ++i) {
      for (int row = 0; row < height; ++row) {
        x[row][i] = terms.factor(0, first[0] + row * terms.rows.strides[0], k + i, rule);
      }
      for (int column = 0; column < width; ++column) {
        y[column][i] = terms.factor(1, first[1] + column * terms.columns.strides[1], k + i, rule);
      }
    }
    for (int row = 0; row < height; ++row) {
      for (int column = 0; column < width; ++column) {
        sums[row][column].add(x[row].data(), y[column].data(), k, size, terms, rule);
      }
    }
  }
  for (int row = 0; row < height; ++row) {
    for (int column = 0; column < width; ++column) out(row, column) = sums[row][column].finish();
  }
}

}  // namespace

Moments moments_at(const TermWalk& terms, const TermRule& rule, std::int64_t position) {
  Moments moments{};
  sum_tile<1>(terms, rule, terms.first_of(position), 1, 1,
              [&](int, int) -> Moments& { return moments; });
  return moments;
}

void moments_on_host(const TermWalk& terms, const TermRule& rule, Moments* moments) {
  const std::int64_t sums = terms.position(terms.batches, 0, 0);
  const auto sum_tiles = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t index = begin; index < end; ++index) {
      if (sums == terms.batches) {
        moments[index] = moments_at(terms, rule, index);
        continue;
      }
      const TermWalk::Tile tile = terms.tile(index);
      sum_tile<sums_per_side>(
          terms, rule, terms.first_of(tile.batch, tile.row, tile.column),
          static_cast<int>(lesser(sums_per_side, terms.rows.size - tile.row)),
          static_cast<int>(lesser(sums_per_side, terms.columns.size - tile.column)),
          [&](int row, int column) -> Moments& {
            return moments[terms.position(tile.batch, tile.row + row, tile.column + column)];
          });
    }
  };
  in_parallel(count_threads(0, sums * terms.count), terms.tiles(), sum_tiles);
}

}  // namespace strideguard::detail
