#include "copy/gpu/tile_plan.hpp"

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/order.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;
using Run = TilePlan::Run;

/// Moves the axis that continues a run on its own side, if there is one, out of `rest`.
bool extend(Run& run, CopyPlan::Operand side, Axes<2>& rest) {
  const auto next = std::ranges::find_if(
      rest, [&](const Axis<2>& axis) { return axis.strides[side] == run.words * run.stride; });
  if (next == rest.end() || run.crossing.size() == max_axes<NarrowIndex>) return false;
  run.words *= next->size;
  run.crossing.push_back({next->size, {next->strides[side == to ? from : to]}});
  rest.erase(next);
  return true;
}

/// The greatest power of two that divides the start of each of a side's runs.
std::int64_t run_alignment(const std::byte* first, const Run& other, const Axes<2>& rest,
                           CopyPlan::Operand side) {
  std::uint64_t crossing = 1U << 30;
  for (const Axis<1>& axis : other.crossing) crossing |= axis.strides[0];
  return common_alignment(first, rest, side, lowest_bit(crossing));
}

/// Sets the kind and the halo.
void choose_kind(TilePlan& plan, const Axes<2>& rest, const tuning::Copy& tuning) {
  const std::int64_t word = plan.word_bytes;
  if (plan.row.stride != word || plan.column.stride != word) return;

  const std::int64_t rows = run_alignment(plan.source, plan.column, rest, from);
  const std::int64_t columns = run_alignment(plan.destination, plan.row, rest, to);
  const std::int64_t whole =
      lowest_bit(rows | columns | (plan.row.words | plan.column.words) * word);
  const bool is_long = plan.column.words * word >= tuning.min_sectored_bytes;
  const std::int64_t alignment = is_long ? tuning.sector_bytes : tuning::vector_bytes;
  // Shifting small words costs more than split sectors do.
  if (whole >= tuning::vector_bytes && (columns >= alignment || word < lane_bytes)) {
    plan.kind = TileKind::aligned;
    return;
  }
  plan.kind = TileKind::skewed;
  plan.halo = static_cast<int>(columns < alignment ? alignment / word : 0);
}

/// The words that a column's tiles must cover, since they start early.
std::int64_t skewed_height(const TilePlan& plan) {
  return plan.column.words + std::max(plan.halo - 1, 0);
}

/// A side near `wanted` that cuts `words` into tiles of about one size. It is a multiple of `step`,
/// or only of `grain` where there is one tile. A block has a thread for each grain.
int fit(std::int64_t words, std::int64_t wanted, std::int64_t step, std::int64_t grain) {
  wanted = std::max(std::min(wanted, grain * tuning::max_tile_threads / 2) / step * step, step);
  const std::int64_t tiles = (words + wanted / 2) / wanted;
  if (tiles <= 1) return static_cast<int>(round_up(words, grain));
  // Among many tiles, a ragged last one matters little.
  return static_cast<int>(tiles >= 16 ? wanted : round_up(ceil_div(words, tiles), step));
}

/// Sets the sides of a tile of about this shape, and its padding.
void shape_tile(TilePlan& plan, tuning::TileShape shape) {
  const std::int64_t step =
      std::max<std::int64_t>(tuning::tile_step_words(plan.word_bytes), plan.halo);
  const auto fit_row = [&](std::int64_t wanted) {
    plan.row.tile_words = fit(plan.row.words, wanted, step, plan.words_per_cell());
  };
  const auto fit_column = [&](std::int64_t wanted) {
    plan.column.tile_words = fit(skewed_height(plan), wanted, step, plan.words_per_store());
  };
  // Where one side is short, the other makes up for it.
  const std::int64_t words = shape.row_words * shape.column_words;
  if (plan.row.words * shape.column_words <= plan.column.words * shape.row_words) {
    fit_row(shape.row_words);
    fit_column(words / plan.row.tile_words);
  } else {
    fit_column(shape.column_words);
    fit_row(words / plan.column.tile_words);
  }

  // The threads of a warp store neighbouring squares of a row, and of the next if it is short.
  const auto banks = static_cast<int>(tuning::shared_row_bytes / plan.cell_bytes());
  const int square_cells = plan.column_cells() * plan.words_per_cell();
  plan.padding =
      plan.row_cells() >= banks
          ? 1 - square_cells % 2
          : static_cast<int>(ceil_div(banks, plan.row_cells()) - square_cells) & (banks - 1);
}

/// Sets a tile that fits shared memory, and its threads.
void size_block(TilePlan& plan, const tuning::Copy& tuning) {
  const auto& shapes = plan.kind == TileKind::aligned ? tuning.aligned_tiles : tuning.other_tiles;
  tuning::TileShape shape = shapes.at(ceil_log2(plan.word_bytes));
  shape_tile(plan, shape);
  while (plan.shared_bytes() > tuning::max_shared_bytes) {
    (shape.row_words > shape.column_words ? shape.row_words : shape.column_words) /= 2;
    shape_tile(plan, shape);
  }
  const int square_words = plan.words_per_cell() * plan.words_per_cell();
  const std::int64_t squares = round_up(ceil_div(shape.thread_words, square_words), plan.batch());
  const std::int64_t threads =
      std::max<std::int64_t>(plan.row_cells() * ceil_div(plan.column_cells(), squares),
                             plan.column.tile_words / plan.words_per_store());
  plan.threads =
      static_cast<int>(lesser(round_up(threads, tuning::warp_threads), tuning::max_tile_threads));
}

Axes<4> walk_tiles(const TilePlan& plan, const Axes<2>& rest) {
  const std::int64_t height = plan.column.tile_words;
  const std::int64_t width = plan.row.tile_words;
  Axes<4> tiles{
      {ceil_div(skewed_height(plan), height), {height * plan.column.stride, 0, height, 0}},
      {ceil_div(plan.row.words, width), {0, width * plan.row.stride, 0, width}}};
  if (tiles[1].size == 1) tiles.erase(tiles.begin() + 1);
  append_axes(tiles, rest);
  order_for_both_sides(tiles);
  return tiles;
}

}  // namespace

int TilePlan::cells_offset() const {
  const std::int64_t lines = column_cells() * words_per_cell() + row.tile_words;
  return static_cast<int>(
      round_up(lines * std::int64_t{sizeof(std::int64_t)}, tuning::vector_bytes));
}

int TilePlan::shared_bytes() const {
  // A skewed column looks one cell past its end.
  const int cells = row.tile_words * column_cells() + row_cells() * padding + 1;
  return cells_offset() + cells * cell_bytes();
}

std::optional<TilePlan> plan_tiles(const CopyPlan& copy, const tuning::Copy& tuning) {
  const std::size_t fastest = fastest_source_axis(copy.axes);
  if (fastest == 0) return std::nullopt;

  TilePlan plan{copy};
  plan.source_span = source_span(copy, copy.word_bytes);
  const Axis<2>& down = copy.axes[0];
  const Axis<2>& along = copy.axes[fastest];
  plan.column = {down.size, down.strides[to], {{down.size, {down.strides[from]}}}};
  plan.row = {along.size, along.strides[from], {{along.size, {along.strides[to]}}}};
  Axes<2> rest = copy.axes;
  rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(fastest));
  rest.erase(rest.begin());
  // An axis that could continue either run goes to the shorter.
  const auto extend_row = [&] { return extend(plan.row, from, rest); };
  const auto extend_column = [&] { return extend(plan.column, to, rest); };
  while (plan.row.words < plan.column.words ? extend_row() || extend_column()
                                            : extend_column() || extend_row()) {
  }
  if (plan.row.words * plan.column.words < tuning.min_tile_words ||
      rest.size() + 2 > TilePlan::max_axes) {
    return std::nullopt;
  }

  choose_kind(plan, rest, tuning);
  if (plan.kind == TileKind::strided && plan.word_bytes < tuning::min_strided_word_bytes)
    return std::nullopt;
  size_block(plan, tuning);
  plan.tiles = walk_tiles(plan, rest);
  return plan;
}

}  // namespace strideguard::detail
