#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/tile_plan.hpp"

// The three steps of a tile, between which its threads wait for each other. They are apart from the
// kernel so that host tests can run them.

namespace strideguard::detail {

template <int WordBytes, TileKind Kind>
class TileCopy {
  static constexpr int cell_bytes = loaded_bytes(Kind, WordBytes);
  static constexpr int cell_words = cell_bytes / WordBytes;
  static constexpr int store_bytes = stored_bytes(Kind, WordBytes);
  static constexpr bool is_skewed = Kind == TileKind::skewed;
  static constexpr bool shifts = is_skewed && cell_words > 1;
  using Cell = Word<cell_bytes>;

 public:
  static constexpr int resident_blocks = tuning::tile_resident_blocks(cell_words);

  struct Tile {
    std::byte* destination;
    const std::byte* source;
    int first_row;
    int first_column;
    int rows;  ///< After the halo. The last tile of a skewed column may have none.
    int columns;
    const std::byte** row_starts;
    std::byte** column_starts;
    Cell* cells;  ///< Column by column.
  };

  explicit TileCopy(const TilePlan& plan)
      : destination_(plan.destination),
        source_(plan.source),
        source_span_(plan.source_span),
        row_(plan.row, cell_words, plan.threads),
        column_(plan.column, store_bytes / WordBytes, plan.threads),
        halo_(plan.halo),
        column_cells_(plan.column_cells()),
        padding_(plan.padding),
        cells_offset_(plan.cells_offset()),
        tiles_(plan.tiles) {}

  STRIDEGUARD_HOST_DEVICE Tile locate(NarrowIndex index, std::byte* shared) const {
    const auto at = tiles_(index);
    const auto first_row = static_cast<int>(at[TilePlan::first_row]);
    const auto first_column = static_cast<int>(at[TilePlan::first_column]);
    return {destination_ + at[CopyPlan::to],
            source_ + at[CopyPlan::from],
            first_row,
            first_column,
            column_.words_from(first_row),
            row_.words_from(first_column),
            reinterpret_cast<const std::byte**>(shared) + row_.tile_words,
            reinterpret_cast<std::byte**>(shared),
            reinterpret_cast<Cell*>(shared + cells_offset_)};
  }

  /// Works out where each row and column starts. Returns whether one of this thread's rows is so
  /// near an end of the source that shifted loads would pass it.
  STRIDEGUARD_HOST_DEVICE bool list_lines(const Tile& tile, int thread, int threads) const {
    const int rows = column_cells_ * cell_words;
    bool is_near_an_end = false;
    STRIDEGUARD_NO_UNROLL
    for (int line = thread; line < rows + tile.columns; line += threads) {
      if (const int column = line - rows; column >= 0) {
        tile.column_starts[column] =
            tile.destination + row_.crossing(tile.first_column + column)[0];
        continue;
      }
      // Rows that do not exist repeat one that does, which spares each load a test.
      const int row = tile.first_row + std::min(line - halo(), tile.rows - 1);
      const std::byte* const start = tile.source + column_.crossing(std::max(row, 0))[0];
      tile.row_starts[line] = start;
      if constexpr (shifts) {
        is_near_an_end |= start - source_span_[0] < misalignment(start, lane_bytes) ||
                          source_span_[1] - start < tile.columns * WordBytes + 2 * lane_bytes;
      }
    }
    return is_near_an_end;
  }

  /// A thread keeps to the same columns, which leaves little to work out for each load.
  STRIDEGUARD_HOST_DEVICE void read(const Tile& tile, int thread, bool is_near_an_end) const {
    const auto [first, along] = row_.split(thread);
    if (first >= row_.lines_at_once || along * cell_words >= tile.columns) return;
    if (shifts && is_near_an_end) {
      read_word_by_word(tile, first, along);
    } else {
      read_squares(tile, first, along);
    }
  }

  STRIDEGUARD_HOST_DEVICE void write(const Tile& tile, int thread) const {
    const auto [first, down] = column_.split(thread);
    if (first >= column_.lines_at_once) return;
    if (!is_skewed && down * store_bytes >= tile.rows * WordBytes) return;
    const std::int64_t offset = down * (Kind == TileKind::strided ? column_.stride : store_bytes);
    STRIDEGUARD_UNROLL_FOUR
    for (int column = first; column < tile.columns; column += column_.lines_at_once) {
      std::byte* const start = in_global_memory(tile.column_starts[column]);
      const Cell* const cells = column_at(tile, column);
      if constexpr (is_skewed) {
        const int halo_bytes = halo_ * WordBytes;
        const int byte = down * store_bytes - misalignment(start, std::max(halo_bytes, 1));
        store_part<WordBytes>(start + byte, join(cells, halo_bytes + byte),
                              tile.first_row == 0 ? -byte : 0, tile.rows * WordBytes - byte);
      } else {
        store(start + offset, join(cells, down * store_bytes));
      }
    }
  }

 private:
  struct Run {
    Run(const TilePlan::Run& run, int words_at_once, int threads)
        : stride(run.stride),
          words(static_cast<int>(run.words)),
          tile_words(run.tile_words),
          line_threads(run.tile_words / words_at_once),
          lines_at_once(threads / (run.tile_words / words_at_once)),
          crossing(run.crossing) {}

    STRIDEGUARD_HOST_DEVICE int words_from(int first) const {
      return std::min(words - first, int{tile_words});
    }
    /// A thread's first line, and its place along that.
    STRIDEGUARD_HOST_DEVICE std::array<int, 2> split(int thread) const {
      const auto line = static_cast<int>(line_threads.divide(thread));
      return {line, thread - line * static_cast<int>(line_threads.divisor)};
    }

    std::int64_t stride;
    int words;
    int tile_words;
    Divisor<NarrowIndex> line_threads;
    int lines_at_once;
    Indexer<1, NarrowIndex> crossing;
  };

  STRIDEGUARD_HOST_DEVICE int halo() const { return is_skewed ? halo_ : 0; }
  STRIDEGUARD_HOST_DEVICE std::int64_t offset_along(int cell) const {
    return Kind == TileKind::strided ? cell * row_.stride : cell * cell_bytes;
  }
  STRIDEGUARD_HOST_DEVICE Cell* column_at(const Tile& tile, unsigned column) const {
    return tile.cells + (column * column_cells_ + column / cell_words * padding_);
  }

  /// Each square is transposed in registers, so that shared memory is used a cell at a time.
  STRIDEGUARD_HOST_DEVICE void read_squares(const Tile& tile, int first, int along) const {
    constexpr int batch = tuning::squares_at_once(cell_words, cell_bytes);
    Cell* const columns = column_at(tile, along * cell_words);
    STRIDEGUARD_NO_UNROLL
    for (int down = first * batch; down < column_cells_; down += row_.lines_at_once * batch) {
      // Any test among these would make each load wait for the one before.
      std::array<Square<WordBytes, cell_bytes>, batch> squares;
      STRIDEGUARD_UNROLL
      for (int row = 0; row < batch * cell_words; ++row) {
        squares[row / cell_words][row % cell_words] =
            fetch(tile.row_starts[down * cell_words + row] + offset_along(along));
      }
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        const auto square = transposed<WordBytes, cell_bytes>(squares[i]);
        STRIDEGUARD_UNROLL
        for (int column = 0; column < cell_words; ++column) {
          columns[column * column_cells_ + down + i] = square[column];
        }
      }
    }
  }

  STRIDEGUARD_HOST_DEVICE void read_word_by_word(const Tile& tile, int first, int along) const {
    const int end = std::min((along + 1) * cell_words, tile.columns);
    STRIDEGUARD_NO_UNROLL
    for (int column = along * cell_words; column < end; ++column) {
      STRIDEGUARD_NO_UNROLL
      for (int down = first; down < column_cells_; down += row_.lines_at_once) {
        Cell cell{};
        STRIDEGUARD_UNROLL
        for (int i = 0; i < cell_words; ++i) {
          const std::byte* const row = tile.row_starts[down * cell_words + i];
          insert(cell, i, load<Word<WordBytes>>(row + std::int64_t{column} * WordBytes));
        }
        column_at(tile, column)[down] = cell;
      }
    }
  }

  STRIDEGUARD_HOST_DEVICE static Cell fetch(const std::byte* cell) {
    const std::byte* const address = in_global_memory(cell);
    if constexpr (shifts) {
      const int shift = misalignment(address, lane_bytes);
      return {straddle(load<std::uint32_t>(address - shift),
                       load<std::uint32_t>(address - shift + lane_bytes), shift)};
    } else {
      return load<Cell>(address);
    }
  }

  /// What one store takes from a column, starting at this byte.
  STRIDEGUARD_HOST_DEVICE static Word<store_bytes> join(const Cell* column, unsigned byte) {
    const Cell* const cells = column + byte / cell_bytes;
    Word<store_bytes> joined{};
    STRIDEGUARD_UNROLL
    for (int i = 0; i < store_bytes / cell_bytes; ++i) {
      if constexpr (shifts) {
        joined.lanes[i] = straddle(cells[i].lanes[0], cells[i + 1].lanes[0], byte % cell_bytes);
      } else {
        insert(joined, i, Cell{cells[i]});
      }
    }
    return joined;
  }

  std::byte* destination_;
  const std::byte* source_;
  std::array<const std::byte*, 2> source_span_;
  Run row_;
  Run column_;
  int halo_;
  int column_cells_;
  int padding_;
  int cells_offset_;
  Indexer<4, NarrowIndex, TilePlan::max_axes> tiles_;
};

/// Calls run(copy) with the plan's own TileCopy.
template <class Run>
void with_tile_copy(const TilePlan& plan, const Run& run) {
  with_word_type(plan.word_bytes, [&]<std::size_t Bytes>(Word<Bytes>) {
    switch (plan.kind) {
      case TileKind::aligned:
        return run(TileCopy<Bytes, TileKind::aligned>(plan));
      case TileKind::skewed:
        return run(TileCopy<Bytes, TileKind::skewed>(plan));
      case TileKind::strided:
        if constexpr (Bytes >= tuning::min_strided_word_bytes)
          run(TileCopy<Bytes, TileKind::strided>(plan));
        return;
    }
  });
}

}  // namespace strideguard::detail
