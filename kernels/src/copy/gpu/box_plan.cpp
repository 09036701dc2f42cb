#include "copy/gpu/box_plan.hpp"

#include <cstdlib>
#include <numeric>

#include "copy/gpu/box_shape.hpp"
#include "copy/gpu/box_staging.hpp"
#include "copy/gpu/cell.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// How many threads share a run of the source: those that leave the block the fewest steps.
int choose_staging_threads(const BoxPlan& plan) {
  const int vectors = plan.staging.run_vectors;
  if (2 * vectors <= plan.threads) return vectors;
  return plan.threads / round_up_to_power_of_two(plan.staging.runs / 2 + 1, plan.threads / tuning::warp_threads);
}

}  // namespace

std::int64_t BoxPlan::boxes() const {
  std::int64_t count = 1;
  for (const BoxSide& side : sides) count *= side.boxes();
  return count;
}

std::int64_t BoxPlan::run_alignment() const {
  const BoxSide& last = sides[gathering.last_side];
  std::uintptr_t starts = reinterpret_cast<std::uintptr_t>(destination) | tuning::sector_bytes;
  if (last.step < last.size) starts |= last.step * last.strides[to];
  for (std::size_t i = gathering.last_side + 1; i < sides.size(); ++i)
    starts |= sides[i].strides[to];
  return lowest_bit(starts);
}

int BoxPlan::max_loose_words() const {
  if (!gathering.is_dense) return run_words();
  const BoxSide& last = sides[gathering.last_side];
  const bool is_whole = (run_alignment() | last.size * last.strides[to]) % cell_bytes() == 0;
  return is_whole ? 0 : 2 * (cell_words() - 1);
}

int BoxPlan::staged_offset() const {
  const std::int64_t table_bytes =
      std::int64_t{sizeof(std::uint16_t)} * cell_words() * gathering.period;
  return static_cast<int>(round_up(table_offset() + table_bytes, tuning::vector_bytes));
}

std::optional<BoxPlan> plan_boxes(const CopyPlan& copy, int source_word_bytes,
                                  const tuning::Boxes& tuning) {
  if (copy.axes.size() > BoxPlan::max_sides) return std::nullopt;
  BoxPlan plan{copy, source_word_bytes, source_span(copy, source_word_bytes)};
  plan.sides.reserve(copy.axes.size());
  for (const Axis<2>& axis : copy.axes) plan.sides.push_back({axis});
  plan.threads = tuning.threads;
  plan.order = tuning.order;
  shape_box(plan, {tuning.bytes, tuning.run_bytes, tuning.rounds}, tuning);
  if (plan.run_words() > tuning::max_box_words || !lay_out_staging(plan, {}, tuning::max_shared_bytes)) return std::nullopt;
  plan.gathering.run_threads = std::min(tuning.run_threads, plan.threads);
  plan.gathering.starts_at_sectors =
      plan.run_words() * plan.word_bytes >= tuning.min_sectored_bytes &&
      plan.gathering.run_threads * plan.cell_bytes() >= tuning::sector_bytes;
  plan.passes = avoid_bank_conflicts(plan, tuning);
  plan.staging.run_threads = choose_staging_threads(plan);
  return plan;
}

}  // namespace strideguard::detail
