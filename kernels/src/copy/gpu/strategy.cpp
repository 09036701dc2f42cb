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

/// Sets the halo and the strips. `rest` has the axes that are neither pixels nor planes.
void cut_into_strips(PlanesPlan& plan, const Axes<2>& rest, const tuning::Copy& tuning) {
  const std::int64_t alignment =
      common_alignment(plan.joins ? plan.source : plan.destination, rest, plan.planar(),
                       lowest_bit(plan.planes.strides[plan.planar()] | tuning::vector_bytes));
  const std::int64_t cell_words = tuning::vector_bytes / plan.word_bytes;
  plan.halo = static_cast<int>(cell_words - alignment / plan.word_bytes);

  // Planes that are stored start early, and end so. Those that are loaded overlap by a vector.
  const std::int64_t height = plan.pixels.size + (plan.joins ? 0 : plan.halo);
  const std::int64_t overlap = plan.joins && plan.halo > 0 ? cell_words : 0;
  const bool is_light = !plan.joins && plan.halo == 0 && plan.word_bytes >= lane_bytes;
  const std::int64_t strip_bytes = is_light ? tuning.short_strip_bytes : tuning.strip_bytes;
  const std::int64_t wanted = ceil_div(height, ceil_div(height * plan.pitch(), strip_bytes));
  plan.plane_cells =
      static_cast<int>(round_up(ceil_div(wanted + overlap, cell_words), tuning::plane_group_cells));
  const std::int64_t pixels = plan.plane_cells * cell_words - overlap;
  plan.strip_pixels = static_cast<int>(pixels);
  plan.strips = {{ceil_div(height, pixels),
                  {pixels * plan.pixels.strides[to], pixels * plan.pixels.strides[from], pixels}}};
  append_axes(plan.strips, rest);
}

std::optional<PlanesPlan> plan_planes(const CopyPlan& copy, bool joins, std::int64_t max_pitch,
                                      const tuning::Copy& tuning) {
  const std::size_t fastest = fastest_source_axis(copy.axes);
  PlanesPlan plan{copy};
  plan.joins = joins;
  plan.pixels = copy.axes[joins ? fastest : 0];
  plan.planes = copy.axes[joins ? 0 : fastest];
  const std::int64_t pitch = plan.pixels.strides[plan.packed()];
  const std::int64_t step = plan.planes.strides[plan.packed()];
  // Gaps among the pixels may be read, but not written.
  const bool is_run = joins ? step == plan.word_bytes && step * plan.planes.size == pitch
                            : step >= 0 && step * plan.planes.size <= pitch;
  const bool shares_one_bank = pitch / plan.word_bytes * lane_bytes % tuning::shared_row_bytes == 0;
  if (fastest == 0 || plan.pixels.strides[plan.planar()] != plan.word_bytes || !is_run ||
      pitch > max_pitch || shares_one_bank || plan.pixels.size * pitch < tuning.min_staged_bytes) {
    return std::nullopt;
  }

  Axes<2> rest(copy.axes.begin() + 1, copy.axes.end());
  rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(fastest) - 1);
  cut_into_strips(plan, rest, tuning);
  if (!joins && plan.halo > 0 && pitch > tuning.max_skewed_pitch) return std::nullopt;
  if (!fits_narrow_index(plan.strips) || plan.shared_bytes() > tuning::max_shared_bytes) {
    return std::nullopt;
  }
  return plan;
}

std::optional<GatherPlan> plan_gather(const CopyPlan& copy, const tuning::Copy& tuning) {
  const std::int64_t word = copy.word_bytes;
  if (word == tuning::vector_bytes || copy.axes[0].strides[to] != word) return std::nullopt;

  GatherPlan plan{copy};
  plan.row = copy.axes[0];
  auto rest = copy.axes.begin() + 1;
  if (rest != copy.axes.end() && rest->strides[to] == plan.row.size * word) plan.rows = *rest++;
  plan.runs = Axes<2>(rest, copy.axes.end());
  const std::int64_t run_bytes = plan.row.size * plan.rows.size * word;
  if (run_bytes < tuning.min_gathered_bytes) return std::nullopt;

  plan.run_cells =
      ceil_div(tuning::vector_bytes - run_alignment(copy, rest) + run_bytes, tuning::vector_bytes);
  plan.shifts = word < lane_bytes && plan.row.strides[from] == word &&
                plan.row.size * word >= tuning.min_shifted_bytes;
  if (plan.runs.empty()) plan.runs.emplace_back();
  if (!fits_narrow_index(plan.runs)) return std::nullopt;
  return plan;
}

}  // namespace

int PlanesPlan::staged_offset() const {
  return static_cast<int>(round_up(std::int64_t{halo} * pitch(), tuning::vector_bytes));
}

int PlanesPlan::shared_bytes() const {
  const int cell_words = tuning::vector_bytes / word_bytes;
  return staged_offset() + plane_cells * cell_words * pitch() + tuning::vector_bytes;
}

GpuCopyPlan plan_gpu_copy(const CopyPlan& copy, const tuning::Copy& tuning) {
  WordsPlan words{copy};
  if (copy.bytes() < tuning.min_planned_bytes) return words;
  if (tuning.prefers_boxes) {
    if (auto boxes = plan_boxes(copy, tuning.boxes)) return *boxes;
  }
  if (auto repeated = plan_repeats(copy)) return *repeated;

  const auto tiles = plan_tiles(copy, tuning);
  if (tiles && tiles->kind == TileKind::aligned) {
    if (copy.word_bytes < lane_bytes) return *tiles;  // They move small words in bulk.
    if (auto planes = plan_planes(copy, false, tuning.max_aligned_pitch, tuning)) return *planes;
    return *tiles;
  }
  if (auto matrices = plan_matrices(copy, tuning)) return *matrices;
  const auto gather = plan_gather(copy, tuning);
  const std::int64_t matrix_words = tiles ? tiles->row.words * tiles->column.words : 0;
  if (gather && matrix_words * copy.word_bytes < tuning.min_staged_bytes) return *gather;
  for (const bool joins : {false, true}) {
    if (auto planes = plan_planes(copy, joins, tuning.max_pitch, tuning)) return *planes;
  }
  if (tiles && tiles->column.words >= tuning.min_column_words) return *tiles;
  if (gather) return *gather;
  if (tiles) return *tiles;
  order_for_both_sides(words.axes);
  return words;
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
