#include "reduce/exact/packing.hpp"

#include "common/indexer.hpp"

namespace strideguard::detail {
namespace {

/// Whether both inputs are dense along `run`, and each item there is one aligned load.
template <std::size_t Operands>
bool can_pack(const Reduction& reduction, const Axis<Operands>& run, std::int64_t bytes) {
  for (std::size_t input = 0; input < (reduction.is_dot ? 2 : 1); ++input) {
    if (run.strides[input] != info(reduction.dtype).size) return false;
    if (!reduction.is_aligned(input, &run, bytes)) return false;
  }
  return !reduction.is_mixed();
}

/// Whether that holds for one input, while the other is the same all along `across`.
bool can_pack_beside_weights(const Reduction& reduction, const Axis<4>& across,
                             std::int64_t bytes) {
  if (!reduction.is_dot || reduction.is_mixed() || reduction.reduced.size() > 1) return false;
  const std::size_t dense = across.strides[Reduction::x] == 0 ? Reduction::y : Reduction::x;
  return across.strides[dense] == info(reduction.dtype).size && across.strides[1 - dense] == 0 &&
         reduction.is_aligned(dense, &across, bytes);
}

/// Whether single terms load as well as tiles do: down wide columns of large elements, where a warp
/// reads whole cache lines of both inputs.
bool has_wide_columns(const ExactPlan& plan, const tuning::Exact& tuning) {
  const Axis<4>& across = plan.outputs.front();
  const std::int64_t bytes = info(plan.dtype).size;
  return bytes > 2 && !plan.is_mixed() && across.size >= tuning.min_wide_columns &&
         across.strides[Reduction::x] == bytes &&
         (!plan.is_dot || across.strides[Reduction::y] == bytes);
}

}  // namespace

ItemShape pack(ExactPlan& plan) {
  const auto element_bytes = static_cast<int>(info(plan.dtype).size);
  plan.items = plan.reduced;
  if (!fits_narrow_index(plan.outputs)) return {};

  const int row_bytes = pack_bytes(Packing::rows, element_bytes);
  const int terms = row_bytes / element_bytes;
  const Axis<2>& row = plan.reduced.front();
  const auto tail = static_cast<int>(row.size % terms);
  if (can_pack(plan, row, row_bytes) && (tail == 0 || plan.reduced.size() == 1)) {
    Axes<2> items = plan.reduced;
    items.front() = {row.size / terms, {row.strides[0] * terms, row.strides[1] * terms}};
    if (!fits_narrow_index(items)) return {};
    // Only the very last place may be short of outputs.
    constexpr int rows = tuning::exact_short_rows_per_thread;
    const bool is_short = tail == 0 && count_positions(items) <= tuning::max_short_row_items &&
                          (plan.outputs.size() == 1 || plan.outputs.front().size % rows == 0);
    plan.packing = is_short ? Packing::short_rows : Packing::rows;
    plan.items = items;
    plan.tail = tail;
    return {is_short ? rows : 1, terms};
  }

  const int column_bytes = pack_bytes(Packing::columns, element_bytes);
  const int outputs = column_bytes / element_bytes;
  const Axis<4>& across = plan.outputs.front();
  if (across.size % outputs != 0 || !fits_narrow_index(plan.items)) return {};
  if (can_pack(plan, across, column_bytes)) {
    plan.packing = Packing::columns;
  } else if (can_pack_beside_weights(plan, across, column_bytes)) {
    plan.packing = Packing::weighted_columns;
  } else {
    return {};
  }
  return {outputs, 1};
}

bool are_few_rows(const ExactPlan& plan, const tuning::Exact& tuning) {
  const bool has_its_enclosure = std::holds_alternative<Interval>(plan.enclosure) ||
                                 std::holds_alternative<OffsetInterval>(plan.enclosure);
  const std::int64_t items = plan.items.front().size;
  return plan.packing == Packing::rows && has_its_enclosure && plan.tail == 0 &&
         plan.items.size() == 1 && items >= tuning.min_few_rows_items &&
         items <= tuning.max_few_rows_items && plan.outputs.size() == 1 &&
         plan.outputs.front().size <= tuning.max_few_rows;
}

/// Tiles serve most of what cannot be packed. For float32, they also beat packed rows whose loads
/// would leave much of each cache line unused.
bool wants_tiles(const ExactPlan& plan, const tuning::Exact& tuning) {
  if (plan.packing == Packing::none) return !has_wide_columns(plan, tuning);
  if (packs_columns(plan) || plan.dtype != Dtype::float32) return false;
  const std::int64_t run = plan.items.front().size;
  if (plan.items.size() > 1) return run <= tuning.max_scattered_run_items;
  const bool has_few_lanes = run > tuning.min_lane_items && run <= 4 * tuning.min_lane_items;
  return run == 1 || has_few_lanes;
}

}  // namespace strideguard::detail
