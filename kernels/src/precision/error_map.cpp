#include "precision/error_map.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include <strideguard/detail/text.hpp>
#include <strideguard/precision.hpp>

#include "common/portable.hpp"

namespace strideguard::detail {
namespace {

constexpr std::int64_t max_map_lines = 16;
constexpr std::int64_t max_map_width = 64;

/// "all 64 rows", "row 3", "rows 96 to 99", or "12 of the rows from 3 to 60".
std::string span_text(const std::vector<bool>& is_hit, std::string_view noun) {
  const std::int64_t count = std::ranges::count(is_hit, true);
  const std::int64_t first = std::find(is_hit.begin(), is_hit.end(), true) - is_hit.begin();
  const std::int64_t last = is_hit.rend() - std::find(is_hit.rbegin(), is_hit.rend(), true) - 1;
  if (count == 1) return concat(noun, " ", first);
  if (count == std::ssize(is_hit)) return concat("all ", count, " ", noun, "s");
  if (count == last - first + 1) return concat(noun, "s ", first, " to ", last);
  return concat(count, " of the ", noun, "s from ", first, " to ", last);
}

/// ", of matrix [2, 1]" or ", in 3 of 8 matrices, the first at [0, 5]". It is empty for one matrix.
std::string matrices_text(const std::vector<bool>& is_hit, const Dims& leading) {
  if (is_hit.size() == 1) return "";
  const std::int64_t count = std::ranges::count(is_hit, true);
  if (count == std::ssize(is_hit)) return concat(", in all ", count, " matrices");
  const std::string first =
      shape_text(index_at(std::find(is_hit.begin(), is_hit.end(), true) - is_hit.begin(), leading));
  if (count == 1) return concat(", of matrix ", first);
  return concat(", in ", count, " of ", is_hit.size(), " matrices, the first at ", first);
}

/// The side of a tile. It is a power of two, as the tiles of kernels are.
std::int64_t tile_side(std::int64_t size, std::int64_t max_tiles) {
  return std::int64_t{1} << ceil_log2(ceil_div(size, max_tiles));
}

}  // namespace

std::string error_map(const Dims& shape, std::span<const std::uint8_t> failed) {
  if (failed.size() < 2 || std::ranges::count(failed, 1) == 0) return "";
  const std::size_t rank = shape.size();
  const std::int64_t columns = shape[rank - 1];
  const std::int64_t rows = rank > 1 ? shape[rank - 2] : 1;
  const std::int64_t matrices = std::ssize(failed) / (rows * columns);
  const std::int64_t height = tile_side(rows, max_map_lines);
  const std::int64_t width = tile_side(columns, max_map_width);
  const std::int64_t across = ceil_div(columns, width);

  std::vector<bool> hit_matrices(matrices);
  std::vector<bool> hit_rows(rows);
  std::vector<bool> hit_columns(columns);
  std::vector<std::int64_t> tiles(ceil_div(rows, height) * across);
  for (std::int64_t line = 0; line < matrices * rows; ++line) {
    const std::int64_t row = line % rows;
    std::int64_t* const tiles_of_row = &tiles[row / height * across];
    std::int64_t hits = 0;
    for (std::int64_t column = 0; column < columns; ++column) {
      if (failed[line * columns + column] == 0) continue;
      hit_columns[column] = true;
      ++tiles_of_row[column >> ceil_log2(width)];
      ++hits;
    }
    if (hits > 0) hit_matrices[line / rows] = hit_rows[row] = true;
  }

  const Dims leading(std::span(shape.begin(), std::max<std::size_t>(rank, 2) - 2));
  const std::string where =
      rank == 1 ? span_text(hit_columns, "element")
                : concat(span_text(hit_rows, "row"), " and ", span_text(hit_columns, "column"),
                         matrices_text(hit_matrices, leading));
  std::string text = wrapped(
      "  ", concat("The errors lie in ", where, ". Each mark is ",
                   height * width == 1 ? "an element: # if it fails"
                                       : concat("a tile of ", height, " x ", width,
                                                ": # if over a quarter of it fails, and + if less"),
                   "."));
  const std::int64_t layers = std::ranges::count(hit_matrices, true);
  for (std::int64_t row = 0; row < rows; row += height) {
    const std::string label = rank > 1 ? concat(row) : "";
    text += concat("\n", std::string(concat(rows).size() + 4 - label.size(), ' '), label, " ");
    for (std::int64_t column = 0; column < columns; column += width) {
      const std::int64_t hits = tiles[row / height * across + column / width];
      const std::int64_t size = lesser(height, rows - row) * lesser(width, columns - column);
      text += hits == 0 ? '.' : 4 * hits > size * layers ? '#' : '+';
    }
  }
  return text;
}

}  // namespace strideguard::detail
