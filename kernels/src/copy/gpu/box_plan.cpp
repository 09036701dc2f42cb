#include "copy/gpu/box_plan.hpp"

#include <cstdlib>
#include <numeric>

#include "copy/gpu/box_staging.hpp"
#include "copy/gpu/cell.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// Chooses how long a box is along each side.
class BoxShaper {
 public:
  BoxShaper(BoxPlan& plan, const tuning::Boxes& tuning) : plan_(plan), tuning_(tuning) {
    std::iota(orders_[to].begin(), orders_[to].end(), 0);
    orders_[from] = orders_[to];
    std::sort(orders_[from].begin(), orders_[from].begin() + std::ssize(plan.sides),
              [&](std::size_t a, std::size_t b) {
                return std::pair(std::abs(plan.sides[a].strides[from]), a) <
                       std::pair(std::abs(plan.sides[b].strides[from]), b);
              });
  }

  /// Takes the box with the longest runs that moves about this many bytes each way.
  void fill(std::int64_t bytes) {
    std::int64_t fitting = 1;
    std::int64_t too_long = 2 * bytes;
    while (too_long > fitting + 1 + fitting / 16) {
      const auto between = static_cast<std::int64_t>(
          __builtin_sqrt(static_cast<double>(fitting) * static_cast<double>(too_long)) + 1);
      (fits(between, bytes) ? fitting : too_long) = between;
    }
    fits(fitting, 2 * bytes + tuning::max_shared_bytes);
  }

 private:
  bool fits(std::int64_t run_bytes, std::int64_t bytes) {
    for (BoxSide& side : plan_.sides) {
      side.step = 1;
      side.halo = 0;
    }
    lengthen(from, plan_.source_word_bytes, run_bytes * 100 / tuning_.destination_run_percent);
    lengthen(to, plan_.word_bytes, run_bytes);
    std::int64_t words = 1;
    for (const BoxSide& side : plan_.sides) words *= side.step;
    if (words > tuning::max_box_words) return false;
    find_destination_runs();
    const std::int64_t left = 2 * bytes - words * plan_.word_bytes;
    return lay_out_staging(plan_, {}, lesser(left, tuning::max_shared_bytes));
  }

  /// Lengthens the box along one operand's fastest sides, until it covers about this many bytes.
  void lengthen(CopyPlan::Operand operand, std::int64_t bytes, std::int64_t wanted) {
    for (std::size_t i = 0; i < plan_.sides.size() && bytes < wanted; ++i) {
      BoxSide& side = plan_.sides[orders_[operand][i]];
      const std::int64_t stride = std::abs(side.strides[operand]);
      if (stride == 0) continue;
      // Memory moves short gaps too.
      const std::int64_t pitch = lesser(stride, bytes + tuning::sector_bytes);
      side.step = std::max(side.step, fit_step(side.size, ceil_div(wanted, pitch), stride));
      if (side.step < side.size) return;
      bytes = std::max(bytes, pitch * side.size);
    }
  }

  /// A step near `wanted` at which the last box overlaps little. If it can, it keeps whole cache
  /// lines or sectors of an operand with this stride.
  int fit_step(std::int64_t size, std::int64_t wanted, std::int64_t stride) const {
    const std::int64_t boxes = (size + wanted / 2) / wanted;
    if (boxes <= 1) return static_cast<int>(size);
    const auto overlaps_little = [&](std::int64_t step) {
      return (round_up(size, step) - size) * 100 <= size * tuning_.max_overlap_percent;
    };
    std::int64_t step = ceil_div(size, boxes);
    for (const std::int64_t alignment : {tuning_.line_bytes, int{tuning::sector_bytes}}) {
      const std::int64_t multiple = alignment / lowest_bit(stride | alignment);
      const std::int64_t rounded = round_up(step, multiple);
      if (rounded < size && 2 * rounded <= 3 * step && overlaps_little(rounded)) {
        return static_cast<int>(rounded);
      }
    }
    while (!overlaps_little(step)) --step;
    return static_cast<int>(step);
  }

  /// Sets `gathering`, but for its threads and turns, and the halo.
  void find_destination_runs() {
    BoxPlan::Gathering& runs = plan_.gathering;
    const int cell_words = plan_.cell_words();
    const std::int64_t stride = plan_.sides[0].strides[to];
    const auto period_of = [&](std::int64_t slice_words, const BoxSide& last) {
      const std::int64_t period = slice_words * cell_words / lowest_bit(slice_words | cell_words);
      return lesser(period, round_up(slice_words * last.extent(), cell_words));
    };
    runs = {.is_dense = stride == plan_.word_bytes};
    while (runs.last_side + 1 < std::min(plan_.sides.size(), BoxPlan::max_run_axes)) {
      const BoxSide& last = plan_.sides[runs.last_side];
      const BoxSide& next = plan_.sides[runs.last_side + 1];
      const std::int64_t words = runs.slice_words * last.size;
      if (last.step < last.size || next.step == 1 || next.strides[to] != words * stride ||
          period_of(words, next) > tuning_.max_period) {
        break;
      }
      runs.slice_words = static_cast<int>(words);
      ++runs.last_side;
    }

    BoxSide& last = plan_.sides[runs.last_side];
    if (runs.is_dense && last.step < last.size) {
      const std::int64_t early =
          std::max<std::int64_t>(tuning_.halo_bytes - plan_.run_alignment(), 0);
      const std::int64_t halo = ceil_div(early, last.strides[to]);
      if (halo * 100 <= last.step * tuning_.max_halo_percent && last.step + halo <= last.size) {
        last.halo = static_cast<int>(halo);
      }
    }
    runs.period = static_cast<int>(period_of(runs.slice_words, last));
    if (runs.period == cell_words) runs.period *= 2;  // See BoxCopy's reciprocal.
    for (std::size_t i = runs.last_side + 1; i < plan_.sides.size(); ++i) {
      runs.runs *= plan_.sides[i].step;
    }
  }

  BoxPlan& plan_;
  const tuning::Boxes& tuning_;
  std::array<std::array<std::size_t, BoxPlan::max_sides>, 2> orders_{};
};

/// How many threads share a run of the destination: those that leave the block the fewest steps.
int choose_gathering_threads(const BoxPlan& plan, const tuning::Boxes& tuning) {
  const int cell_bytes = plan.cell_words() * plan.word_bytes;
  const int step = plan.sides[plan.gathering.last_side].step;
  const std::int64_t cells =
      ceil_div(std::int64_t{plan.gathering.slice_words} * step, plan.cell_words());
  const auto steps = [&](int threads) {
    const std::int64_t batches = ceil_div(cells, std::int64_t{threads} * tuning::box_cells_at_once);
    return ceil_div(plan.gathering.runs, plan.threads / threads) * (2 * batches + 1);
  };
  int best = round_up_to_power_of_two(ceil_div(cells, tuning::box_cells_at_once),
                                      std::max(tuning.min_stored_bytes / cell_bytes, 1));
  best = std::min(best, plan.threads);
  for (int threads = 2 * best; threads <= plan.threads; threads *= 2) {
    if (steps(threads) <= steps(best)) best = threads;
  }
  return best;
}

int choose_staging_threads(const BoxPlan& plan) {
  const int granule = plan.staging.granule_bytes;
  const std::int64_t granules =
      ceil_div(plan.staging.run_bytes + granule - plan.source_word_bytes, granule);
  if (2 * granules <= plan.threads) return static_cast<int>(granules);
  return plan.threads /
         round_up_to_power_of_two(plan.staging.runs / 2 + 1, plan.threads / tuning::warp_threads);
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

int BoxPlan::destination_list_offset() const {
  return static_cast<int>(
      round_up(std::int64_t{staging.runs} * source_entry_bytes, tuning::vector_bytes));
}

int BoxPlan::table_offset() const {
  return destination_list_offset() + gathering.runs * destination_entry_bytes;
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
  plan.halo_bytes = tuning.halo_bytes;
  plan.order = tuning.order;

  const std::int64_t share =
      count_positions(copy.axes) * (source_word_bytes + copy.word_bytes) / 2 / tuning.min_boxes;
  BoxShaper(plan, tuning).fill(std::clamp(share, tuning.min_bytes, tuning.bytes));
  plan.gathering.run_threads = choose_gathering_threads(plan, tuning);
  plan.gathering.starts_at_sectors =
      plan.run_words() * plan.word_bytes >= tuning.min_sectored_bytes &&
      plan.gathering.run_threads * plan.cell_words() * plan.word_bytes >= tuning::sector_bytes;
  avoid_bank_conflicts(plan, tuning);
  plan.staging.run_threads = choose_staging_threads(plan);
  return plan;
}

}  // namespace strideguard::detail
