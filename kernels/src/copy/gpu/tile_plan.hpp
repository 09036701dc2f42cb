#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "copy/gpu/cell.hpp"
#include "copy/gpu/tuning.hpp"
#include "copy/word_plan.hpp"

namespace strideguard::detail {

enum class TileKind : std::uint8_t {
  aligned,  ///< Rows and columns are whole, aligned vectors.
  /// They are dense, and start anywhere. Loads are shifted into place, and each column of a tile
  /// starts up to a halo's words early, where its stores are aligned.
  skewed,
  strided,  ///< Word by word, for large words.
};

/// A cell, which a thread loads at once. It holds a square of them, and 16 by 16 would be too many.
constexpr int loaded_bytes(TileKind kind, int word_bytes) {
  if (kind == TileKind::aligned) return std::min(8 * word_bytes, int{tuning::vector_bytes});
  return kind == TileKind::skewed ? std::max(word_bytes, int{lane_bytes}) : word_bytes;
}
constexpr int stored_bytes(TileKind kind, int word_bytes) {
  return kind == TileKind::strided ? word_bytes : tuning::vector_bytes;
}

/// The source is fastest along other axes than the destination. A block reads the rows of a tile
/// into shared memory, and writes its columns.
struct TilePlan : CopyEnds {
  /// Axes that one side walks at an even stride, taken as one.
  struct Run {
    std::int64_t words = 1;
    std::int64_t stride = 0;
    Axes<1> crossing{};  ///< The other side's strides along them.
    int tile_words = 0;
  };
  /// The operands of `tiles`, after CopyPlan's.
  enum Operand : std::uint8_t { first_row = 2, first_column };
  static constexpr std::size_t max_axes = 16;

  TileKind kind = TileKind::strided;
  Run row{};     ///< In the source.
  Run column{};  ///< In the destination.
  Axes<4> tiles{};
  int halo = 0;
  /// The source's first byte and the one after its last, beyond which no load may reach.
  std::array<const std::byte*, 2> source_span{};

  int threads = 0;
  /// Cells between the columns of one square and the next, against bank conflicts.
  int padding = 0;

  int cell_bytes() const { return loaded_bytes(kind, word_bytes); }
  int words_per_cell() const { return cell_bytes() / word_bytes; }
  int words_per_store() const { return stored_bytes(kind, word_bytes) / word_bytes; }
  int row_cells() const { return row.tile_words / words_per_cell(); }
  int batch() const { return tuning::squares_at_once(words_per_cell(), cell_bytes()); }
  int column_cells() const {
    return static_cast<int>(round_up((halo + column.tile_words) / words_per_cell(), batch()));
  }
  /// Shared memory holds the start of each column, that of each row, and then the cells.
  int cells_offset() const;
  int shared_bytes() const;
};

/// Nothing if tiles do not suit the copy.
std::optional<TilePlan> plan_tiles(const CopyPlan& copy, const tuning::Copy& tuning);

}  // namespace strideguard::detail
