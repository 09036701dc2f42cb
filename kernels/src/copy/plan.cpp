#include "copy/plan.hpp"

#include "copy/cell.hpp"
#include "copy/order.hpp"
#include "indexer.hpp"

namespace strideguard::detail {
namespace {

constexpr auto to = CopyPlan::to;
constexpr auto from = CopyPlan::from;

/// The alignment, up to a vector's, of each run of the destination that the inner axes make.
std::int64_t run_alignment(const CopyPlan& copy, Axes<2>::const_iterator first_outside) {
  std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(copy.destination) | tuning::vector_bytes;
  std::for_each(first_outside, copy.axes.end(),
                [&](const Axis<2>& axis) { bits |= axis.strides[to]; });
  return lowest_bit(bits);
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

std::optional<PlanesPlan> plan_planes(const CopyPlan& copy, std::int64_t most_pitch,
                                      const tuning::Copy& tuning) {
  const std::size_t fastest = fastest_source_axis(copy.axes);
  PlanesPlan plan{.destination = copy.destination,
                  .source = copy.source,
                  .word_bytes = copy.word_bytes,
                  .pixels = copy.axes[0],
                  .planes = copy.axes[fastest]};
  const std::int64_t pitch = plan.pixels.strides[from];
  const std::int64_t step = plan.planes.strides[from];
  if (fastest == 0 || plan.pixels.strides[to] != plan.word_bytes || pitch > most_pitch ||
      step < 0 || step * plan.planes.size > pitch ||
      plan.pixels.size * pitch < tuning.least_strip_bytes) {
    return std::nullopt;
  }

  const std::int64_t cell_words = tuning::vector_bytes / plan.word_bytes;
  plan.halo =
      static_cast<int>(cell_words - run_alignment(copy, copy.axes.begin() + 1) / plan.word_bytes);
  const std::int64_t height = plan.pixels.size + plan.halo;
  const std::int64_t wanted =
      ceil_div(height, ceil_div(height * pitch, tuning.strip_bytes.at(ceil_log2(plan.word_bytes))));
  const std::int64_t pixels = round_up(wanted, cell_words * tuning::plane_group_cells);
  plan.strip_pixels = static_cast<int>(pixels);
  plan.strips = {{ceil_div(height, pixels), {pixels * plan.word_bytes, pixels * pitch, pixels}}};
  for (std::size_t i = 1; i < copy.axes.size(); ++i) {
    const Axis<2>& axis = copy.axes[i];
    if (i != fastest) plan.strips.push_back({axis.size, {axis.strides[to], axis.strides[from]}});
  }
  if (!fits_narrow_index(plan.strips) || plan.shared_bytes() > tuning::most_shared_bytes) {
    return std::nullopt;
  }
  return plan;
}

std::optional<GatherPlan> plan_gather(const CopyPlan& copy, const tuning::Copy& tuning) {
  const std::int64_t word = copy.word_bytes;
  if (word == tuning::vector_bytes || copy.axes[0].strides[to] != word) return std::nullopt;

  GatherPlan plan{.destination = copy.destination, .source = copy.source, .word_bytes = word};
  plan.row = copy.axes[0];
  auto rest = copy.axes.begin() + 1;
  if (rest != copy.axes.end() && rest->strides[to] == plan.row.size * word) plan.rows = *rest++;
  plan.runs = Axes<2>(rest, copy.axes.end());
  const std::int64_t run_bytes = plan.row.size * plan.rows.size * word;
  if (run_bytes < tuning.least_gathered_bytes) return std::nullopt;

  plan.run_cells =
      ceil_div(tuning::vector_bytes - run_alignment(copy, rest) + run_bytes, tuning::vector_bytes);
  plan.shifts = word < lane_bytes && plan.row.strides[from] == word &&
                plan.row.size * word >= tuning.least_shifted_bytes;
  if (plan.runs.empty()) plan.runs.emplace_back();
  if (!fits_narrow_index(plan.runs)) return std::nullopt;
  return plan;
}

}  // namespace

int PlanesPlan::staged_offset() const {
  return static_cast<int>(round_up(halo * pixels.strides[from], tuning::vector_bytes));
}

int PlanesPlan::shared_bytes() const {
  return staged_offset() + strip_pixels * static_cast<int>(pixels.strides[from]) +
         tuning::vector_bytes;
}

GpuCopyPlan plan_gpu_copy(const CopyPlan& copy, const tuning::Copy& tuning) {
  WordsPlan words{copy};
  if (copy.bytes() < tuning.least_planned_bytes) return words;
  if (auto repeated = plan_repeats(copy)) return *repeated;

  const auto tiles = plan_tiles(copy, tuning);
  const bool is_aligned = tiles && tiles->kind == TileKind::aligned;
  const std::int64_t most_pitch = is_aligned ? tuning.most_aligned_pitch : tuning.most_pitch;
  if (auto planes = plan_planes(copy, most_pitch, tuning)) return *planes;
  if (is_aligned || (tiles && tiles->column.words >= tuning.least_column_words)) return *tiles;
  if (auto gather = plan_gather(copy, tuning)) return *gather;
  if (tiles) return *tiles;
  order_for_both_sides(words.axes);
  return words;
}

std::array<CopyPlan, 2> halve(const CopyPlan& copy) {
  const auto longest =
      std::max_element(copy.axes.begin(), copy.axes.end(),
                       [](const auto& a, const auto& b) { return a.size < b.size; });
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
