#include "copy/gpu/strategy.hpp"

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/order.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// The alignment, up to a vector's, of each run of the destination that the inner axes make.
std::int64_t run_alignment(const CopyPlan& copy, Axes<2>::const_iterator first_outside) {
  return common_alignment(copy.destination, {first_outside, copy.axes.end()}, to,
                          tuning::vector_bytes);
}

WordsPlan words_in_order(const CopyPlan& copy) {
  WordsPlan plan{copy};
  order_for_both_sides(plan.axes);
  return plan;
}

std::optional<WordsPlan> plan_repeats(const CopyPlan& copy) {
  const Axis<2>& row = copy.axes[0];
  const std::int64_t words = tuning::vector_bytes / copy.word_bytes;
  if (words == 1 || row.strides != std::array<std::int64_t, 2>{copy.word_bytes, 0} ||
      row.size % words != 0 || run_alignment(copy, copy.axes.begin() + 1) != tuning::vector_bytes) {
    return std::nullopt;
  }
  WordsPlan plan{copy, true};
  plan.axes[0] = {row.size / words, {tuning::vector_bytes, 0}};
  plan.axes = merge_axes(plan.axes);
  return plan;
}

/// `rest` has the axes that are neither pixels nor planes.
void cut_into_strips(PlanesPlan& plan, const Axes<2>& rest, const tuning::Copy& tuning) {
  const std::int64_t split_bytes =
      plan.word_bytes >= lane_bytes ? tuning.short_strip_bytes : tuning.strip_bytes;
  const std::int64_t strip_bytes = plan.joins ? tuning.joined_strip_bytes : split_bytes;
  const std::int64_t height = plan.pixels.size;
  const std::int64_t wanted = ceil_div(height, ceil_div(height * plan.pitch(), strip_bytes));
  const std::int64_t pixels = round_up(
      wanted, std::int64_t{tuning::plane_group_cells} * tuning::vector_bytes / plan.word_bytes);
  plan.strip_pixels = static_cast<int>(pixels);
  plan.strips = {{ceil_div(height, pixels),
                  {pixels * plan.pixels.strides[to], pixels * plan.pixels.strides[from], pixels}}};
  append_axes(plan.strips, rest);
}

std::optional<PlanesPlan> plan_planes(const CopyPlan& copy, bool joins,
                                      const tuning::Copy& tuning) {
  const std::size_t fastest = fastest_source_axis(copy.axes);
  PlanesPlan plan{copy};
  plan.joins = joins;
  plan.pixels = copy.axes[joins ? fastest : 0];
  plan.planes = copy.axes[joins ? 0 : fastest];
  const std::int64_t pitch = plan.pixels.strides[plan.packed()];
  const std::int64_t step = plan.planes.strides[plan.packed()];
  const bool is_run = step == plan.word_bytes && step * plan.planes.size == pitch;
  const bool shares_one_bank = pitch / plan.word_bytes * lane_bytes % tuning::shared_row_bytes == 0;
  if (plan.pixels.strides[plan.planar()] != plan.word_bytes || !is_run ||
      pitch > tuning.max_pitch || (joins && pitch < tuning.min_joined_pitch) || shares_one_bank ||
      plan.pixels.size * pitch < tuning.min_staged_bytes) {
    return std::nullopt;
  }

  Axes<2> rest(copy.axes.begin() + 1, copy.axes.end());
  rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(fastest) - 1);
  const std::int64_t alignment =
      common_alignment(joins ? plan.source : plan.destination, rest, plan.planar(),
                       lowest_bit(plan.planes.strides[plan.planar()] | tuning::vector_bytes));
  if (alignment < tuning::vector_bytes) return std::nullopt;
  cut_into_strips(plan, rest, tuning);
  if (!fits_narrow_index(plan.strips) || plan.shared_bytes() > tuning::max_shared_bytes) {
    return std::nullopt;
  }
  return plan;
}

std::optional<GatherPlan> plan_gather(const CopyPlan& copy, const tuning::Copy& tuning) {
  const std::int64_t word = copy.word_bytes;
  GatherPlan plan{copy};
  plan.row = copy.axes[0];
  plan.shifts = word < lane_bytes && plan.row.strides[from] == word;
  const std::int64_t min_bytes =
      word < lane_bytes ? tuning.min_narrow_gathered_bytes : tuning.min_gathered_bytes;
  // Single bytes take too many loads.
  if (plan.row.size * word < min_bytes || (word == 1 && !plan.shifts)) return std::nullopt;

  auto rest = copy.axes.begin() + 1;
  if (rest != copy.axes.end() && rest->strides[to] == plan.row.size * word) plan.rows = *rest++;
  plan.runs = Axes<2>(rest, copy.axes.end());
  const std::int64_t run_bytes = plan.row.size * plan.rows.size * word;
  plan.run_cells =
      ceil_div(tuning::vector_bytes - run_alignment(copy, rest) + run_bytes, tuning::vector_bytes);
  if (plan.runs.empty()) plan.runs.emplace_back();
  if (!fits_narrow_index(plan.runs)) return std::nullopt;
  return plan;
}

/// For a copy whose two sides are fastest along the same axis. Nothing if boxes would be faster.
std::optional<GpuCopyPlan> plan_rows(const CopyPlan& copy, const tuning::Copy& tuning) {
  if (copy.word_bytes == tuning::vector_bytes || copy.axes[0].strides[to] != copy.word_bytes) {
    return words_in_order(copy);
  }
  return plan_gather(copy, tuning);
}

/// Whether tiles are faster than boxes.
bool beats_boxes(const TilePlan& tiles, const tuning::Copy& tuning) {
  const std::int64_t word = tiles.word_bytes;
  if (std::min(tiles.row.words, tiles.column.words) * word < tuning.min_tile_side_bytes)
    return false;
  if (tiles.kind == TileKind::aligned) return true;
  if (tiles.column.words * word < tuning.min_column_bytes) return false;
  // A box would stage each of these words in a vector of its own.
  if (tiles.kind == TileKind::strided) return true;
  const std::int64_t fastest_bytes = tiles.column.crossing[0].size * word;
  const auto [least, most] = tuning.coarse_axis_bytes;
  return tiles.column.crossing.size() > 1 && fastest_bytes < most &&
         (word == 1 || fastest_bytes >= least);
}

/// For a copy whose two sides are fastest along different axes. Nothing if boxes would be faster.
std::optional<GpuCopyPlan> plan_transpose(const CopyPlan& copy, const tuning::Copy& tuning) {
  const std::optional<TilePlan> tiles = plan_tiles(copy, tuning);
  const bool prefers_tiles = tiles && beats_boxes(*tiles, tuning);
  if (prefers_tiles && tiles->kind == TileKind::aligned) return *tiles;
  for (const bool joins : {false, true}) {
    if (auto planes = plan_planes(copy, joins, tuning)) return *planes;
  }
  if (prefers_tiles) return *tiles;
  return std::nullopt;
}

}  // namespace

bool suits_memcpy(const CopyPlan& copy, const tuning::Copy& tuning) {
  const bool are_aligned_alike = misalignment(copy.destination, tuning::vector_bytes) ==
                                 misalignment(copy.source, tuning::vector_bytes);
  return copy.is_one_block() &&
         (are_aligned_alike || copy.crosses_devices || copy.bytes() < tuning.min_planned_bytes);
}

GpuCopyPlan plan_gpu_copy(const CopyPlan& copy, const tuning::Copy& tuning) {
  if (copy.bytes() < tuning.min_planned_bytes) return WordsPlan{copy};
  if (auto repeated = plan_repeats(copy)) return *repeated;
  const bool transposes = fastest_source_axis(copy.axes) != 0;
  if (auto special = transposes ? plan_transpose(copy, tuning) : plan_rows(copy, tuning)) {
    return std::move(*special);
  }
  if (auto boxes = plan_boxes(copy, tuning.boxes)) return std::move(*boxes);
  return words_in_order(copy);
}

std::array<CopyPlan, 2> halve(const CopyPlan& copy) {
  const auto longest = std::ranges::max_element(copy.axes, {}, &Axis<2>::size);
  const auto index = static_cast<std::size_t>(longest - copy.axes.begin());
  // A round number leaves the second half as well aligned as the first.
  const std::int64_t size = std::int64_t{1} << (ceil_log2(longest->size) - 1);
  std::array<CopyPlan, 2> halves{copy, copy};
  halves[0].axes[index].size = size;
  halves[1].axes[index].size -= size;
  halves[1].destination += size * longest->strides[to];
  halves[1].source += size * longest->strides[from];
  return halves;
}

}  // namespace strideguard::detail
