#include "reduce/exact/plan.hpp"

#include <algorithm>

#include "reduce/exact/packing.hpp"
#include "reduce/exact/second_pass.hpp"

namespace strideguard::detail {
namespace {

using tuning::block_threads;
using tuning::warp_threads;

/// A lane should have no more than `most` items. `side_by_side` places stay together in a warp, so
/// that its loads coalesce.
int choose_lanes(const Sharing& sharing, std::int64_t most, int side_by_side,
                 const tuning::Exact& tuning) {
  const std::int64_t least = tuning.min_lane_items;
  int lanes =
      sharing.across ? 1 : round_up_to_power_of_two(ceil_div(sharing.items, least), warp_threads);
  while (lanes < block_threads / side_by_side && sharing.items > lanes * least &&
         (sharing.items > lanes * most || sharing.places < tuning.enough_threads / lanes)) {
    lanes *= 2;
  }
  return lanes;
}

void cut_into_chunks(Sharing& sharing, std::int64_t min_items, const tuning::Exact& tuning) {
  const std::int64_t wanted = ceil_div(tuning.enough_threads / sharing.lanes, sharing.places);
  const std::int64_t lane_items =
      std::clamp(sharing.items / sharing.lanes / std::max<std::int64_t>(wanted, 1),
                 tuning.min_chunk_lane_items,
                 sharing.across ? tuning.max_across_lane_items : tuning.max_chunk_lane_items);
  // Never fewer than two, so that an output of one chunk is sure to be short.
  const std::int64_t most =
      std::clamp<std::int64_t>(tuning.max_partials / sharing.places, 2, tuning.max_chunks);
  const std::int64_t chunks = std::clamp<std::int64_t>(
      sharing.items / std::max(lane_items * sharing.lanes, min_items), 1, most);
  const std::int64_t items = std::max<std::int64_t>(sharing.items, 1);
  sharing.chunk_items = round_up(ceil_div(items, chunks), sharing.lanes);
  sharing.chunks = ceil_div(items, sharing.chunk_items);
}

/// The most chunks whose enclosures an output of tiles can pay for.
std::int64_t affordable_chunks(const ExactPlan& plan, const tuning::Exact& tuning) {
  const std::int64_t most = std::clamp<std::int64_t>(
      tuning.max_partials / count_positions(plan.outputs), 2, tuning.max_chunks);
  return std::clamp<std::int64_t>(
      plan.terms() / ceil_div(tuning.min_chunk_bytes, plan.term_bytes()), 1, most);
}

/// Whether to start with the finer enclosure, because trying again would cost a second reading.
/// That is only worth its few percent for many rows of float32, such as a softmax has.
bool starts_finer(const ExactPlan& plan, const tuning::Exact& tuning) {
  const Axis<2>& row = plan.reduced.front();
  return std::holds_alternative<Interval>(plan.enclosure) && plan.dtype == Dtype::float32 &&
         plan.value_dtype == Dtype::float32 && plan.reduced.size() == 1 &&
         count_positions(plan.outputs) > 1 && spacing(row) <= info(plan.dtype).size &&
         row.size * plan.term_bytes() > tuning.max_cached_row_bytes;
}

/// `together` threads load neighbouring items.
bool reads_once(const ExactPlan& plan, std::int64_t together) {
  return together >= tuning::min_streaming_threads && !repeats(plan, plan.reduced) &&
         !repeats(plan, plan.outputs);
}

void share_items(ExactPlan& plan, ItemShape item, const tuning::Exact& tuning) {
  Sharing& first = plan.first;
  first.places = ceil_div(count_positions(plan.outputs), item.outputs);
  first.items = count_positions(plan.items);
  first.across =
      packs_columns(plan) || (plan.packing == Packing::none && plan.runs_across_outputs());
  const std::int64_t neighbours = first.across ? plan.outputs.front().size / item.outputs : 1;
  // In a sum, or where rows share a weight, an item brings in half as much from memory.
  const bool is_light =
      plan.packing == Packing::rows && (plan.distinct_inputs() == 1 || repeats(plan, plan.outputs));
  const std::int64_t most =
      first.across ? tuning.max_across_lane_items : tuning.max_lane_items * (is_light ? 2 : 1);
  first.lanes =
      choose_lanes(first, most, round_up_to_power_of_two(neighbours, tuning.band_places), tuning);
  plan.reads_once = reads_once(plan, first.across ? neighbours : first.lanes);
  cut_into_chunks(first, tuning.min_chunk_bytes / (plan.term_bytes() * item.terms), tuning);
}

/// Returns false if the reduction has no tiles that are worth it.
bool share_tiles(ExactPlan& plan, const GpuTraits& gpu, const tuning::Exact& tuning) {
  std::optional<ExactTiles> tiles = plan_exact_tiles(plan, gpu, tuning.tiles);
  if (!tiles) return false;
  plan.packing = Packing::tiles;
  plan.tiles = std::move(*tiles);
  plan.first.chunks =
      count_tile_chunks(plan.tiles, affordable_chunks(plan, tuning), gpu, tuning.tiles);
  return true;
}

void plan_merge(ExactPlan& plan, const tuning::Exact& tuning) {
  const std::int64_t outputs = count_positions(plan.outputs);
  plan.merge = {.places = outputs, .items = plan.first.chunks, .chunk_items = plan.first.chunks};
  plan.merge.lanes = choose_lanes(plan.merge, tuning.max_lane_items, 1, tuning);
  plan.second_pass_blocks = count_second_pass_blocks(outputs * plan.terms(), tuning);

  ExactScratch& scratch = plan.scratch;
  const std::int64_t warps = plan.second_pass_blocks * (block_threads / warp_threads);
  const std::int64_t affordable = outputs * plan.terms() / (tuning.slot_bytes / plan.term_bytes());
  scratch.slot_count = std::clamp<std::int64_t>(affordable, 1, std::min(outputs, warps / 2));
  const auto enclosure_bytes =
      std::visit([](auto enclosure) { return std::int64_t{sizeof(enclosure)}; }, plan.enclosure);
  scratch.partials = alignof(std::max_align_t);
  scratch.list = scratch.partials +
                 round_up(outputs * plan.first.chunks * enclosure_bytes, sizeof(std::int64_t));
  scratch.slots = scratch.list + outputs * std::int64_t{sizeof(std::int64_t)};
  scratch.bytes = scratch.slots + scratch.slot_count * std::int64_t{sizeof(Slot)};
}

}  // namespace

std::int64_t count_second_pass_blocks(std::int64_t terms, const tuning::Exact& tuning) {
  return std::clamp<std::int64_t>(terms / (block_threads * tuning.min_chunk_lane_items), 1,
                                  tuning.max_second_pass_blocks);
}

ExactPlan plan_exact(const Reduction& reduction, const GpuTraits& gpu,
                     const tuning::Exact& tuning) {
  ExactPlan plan;
  static_cast<Reduction&>(plan) = reduction;
  if (plan.dtype == Dtype::float64) {
    plan.enclosure = OffsetInterval{};
  } else if (plan.value_dtype == Dtype::float64) {
    plan.enclosure = FloatOffsetInterval{};
  } else if (gpu.float64_is_slow) {
    plan.enclosure = FloatPair{};
  }
  plan.finer_is_cheap = !gpu.float64_is_slow;

  const ItemShape item = pack(plan);
  if (are_few_rows(plan, tuning)) {
    plan.packing = Packing::few_rows;
    return plan;
  }
  if (starts_finer(plan, tuning)) plan.enclosure = Interval::Finer{};
  if (!wants_tiles(plan, tuning) || !share_tiles(plan, gpu, tuning)) {
    share_items(plan, item, tuning);
  }
  if (plan.first.chunks > 1) plan_merge(plan, tuning);
  return plan;
}

}  // namespace strideguard::detail
