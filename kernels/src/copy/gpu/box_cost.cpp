#include "copy/gpu/box_cost.hpp"

#include <cmath>
#include <cstdlib>

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;
namespace costs = tuning::box_costs;

struct Stretches {
  std::int64_t count = 1;
  std::int64_t bytes = 0;  ///< Of each.
};

/// The parts of the source that a box reads. Memory moves short gaps too.
Stretches source_stretches(const BoxPlan& plan) {
  Stretches stretches{1, plan.source_word_bytes};
  std::uint32_t taken = 0;
  while (const auto next = plan.fastest_in_source(taken)) {
    const BoxSide& side = plan.sides[*next];
    const std::int64_t stride = std::abs(side.strides[from]);
    if (stretches.count == 1 && stride - stretches.bytes < 2 * std::int64_t{tuning::sector_bytes}) {
      stretches.bytes += (side.extent() - 1) * stride;
    } else {
      stretches.count *= side.extent();
    }
    taken |= 1U << *next;
  }
  return stretches;
}

double warps_for(std::int64_t threads) {
  return static_cast<double>(ceil_div(threads, tuning::warp_threads));
}

double fourth_power(double value) { return value * value * (value * value); }

}  // namespace

BoxCost::BoxCost(const BoxPlan& plan, bool converts)
    : cell_words_(plan.cell_words()),
      runs_(plan.gathering.runs),
      is_even_(plan.gathering.is_even()),
      resident_blocks_(costs::shared_bytes / (plan.shared_bytes() + tuning::reserved_shared_bytes)),
      boxes_(static_cast<double>(plan.boxes())) {
  const BoxSide& last = plan.sides[plan.gathering.last_side];
  const std::int64_t alignment = plan.run_alignment();
  const int step_words = plan.gathering.slice_words * last.step;
  const auto run_boxes = static_cast<double>(last.boxes());
  const bool has_halo = last.halo > 0;
  const bool splits_sectors = alignment < tuning::sector_bytes;
  run_cells_ = static_cast<int>(ceil_div(step_words, cell_words_));
  const bool ends_vary = has_halo ? step_words * plan.word_bytes % tuning::sector_bytes != 0
                                  : splits_sectors && plan.gathering.starts_at_sectors;
  late_cells_ = ends_vary ? tuning::vector_bytes / plan.cell_bytes() : 0;
  for (const BoxSide& side : plan.sides) cuts_ += side.step < side.size ? 1 : 0;

  // A halo leaves only the first and the last box of a run with ragged ends.
  const double ragged_share = has_halo ? 1 / run_boxes : 1;
  const bool stores_split = splits_sectors && !plan.gathering.starts_at_sectors;
  store_ = costs::store + (stores_split ? costs::split_store * ragged_share : 0);
  const bool is_ragged = splits_sectors || last.size * last.strides[to] % tuning::sector_bytes != 0;
  const double split_share =
      1 - static_cast<double>(lesser(alignment, tuning::vector_bytes)) / tuning::sector_bytes;
  const double written = static_cast<double>(last.size) / run_boxes * plan.gathering.slice_words *
                         runs_ * plan.word_bytes;
  const Stretches source = source_stretches(plan);
  const auto read = static_cast<double>(source.count * source.bytes);
  bytes_ = written + read;
  memory_ = costs::written_byte * written + costs::read_byte * read +
            costs::read_stretch * static_cast<double>(source.count) +
            (is_ragged ? costs::ragged_run * runs_ * ragged_share * split_share : 0);

  const std::int64_t vectors = std::int64_t{plan.staging.runs} * plan.staging.run_vectors;
  const double loose_share = std::min(1.0, 2 * ragged_share);
  instructions_ =
      costs::listing * (warps_for(plan.staging.runs) + warps_for(runs_)) +
      costs::staging * warps_for(vectors) + costs::tabling * warps_for(plan.gathering.period) +
      costs::loose_word * loose_share * warps_for(std::int64_t{runs_} * plan.max_loose_words());
  batch_instructions_ =
      costs::batch + (is_even_ ? 0 : costs::table_batch) + (converts ? costs::converted_batch : 0);
  staging_passes_ = costs::staged_vector_passes * static_cast<double>(vectors) +
                    costs::staged_run_passes * plan.staging.runs;
}

double BoxCost::operator()(int threads, int run_threads, double passes) const {
  const double warps = warps_for(threads);
  const double run_warps = warps_for(std::int64_t{runs_} * run_threads);
  const auto stores = static_cast<double>(runs_ * ceil_div(run_cells_, run_threads));
  const double batches = run_warps * static_cast<double>(ceil_div(
                                         run_cells_ + late_cells_,
                                         std::int64_t{run_threads} * tuning::box_cells_at_once));

  const double memory = memory_ + stores * store_;
  const double instructions = instructions_ + warps * (costs::warp + costs::cut * cuts_) +
                              costs::run * run_warps + batch_instructions_ * batches;
  const double shared = staging_passes_ + batches * (costs::load_pass * passes *
                                                         tuning::box_cells_at_once * cell_words_ +
                                                     (is_even_ ? 0 : costs::table_passes));
  const int blocks = std::min(resident_blocks_, costs::resident_threads / threads);
  const double latency =
      (costs::block_latency + costs::serial_share * instructions / std::min(warps, run_warps)) /
      blocks;

  const double box = std::sqrt(std::sqrt(fourth_power(memory) + fourth_power(instructions) +
                                         fourth_power(shared) + fourth_power(latency)));
  return boxes_ * box + costs::lost_boxes * bytes_;
}

}  // namespace strideguard::detail
