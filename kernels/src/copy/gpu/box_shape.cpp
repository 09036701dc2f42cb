#include "copy/gpu/box_shape.hpp"

#include <cstdlib>

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// Lengthens a box along the fastest sides of one operand after another.
class BoxGrower {
 public:
  BoxGrower(BoxPlan& plan, bool keeps_sectors) : plan_(plan), keeps_sectors_(keeps_sectors) {
    for (BoxSide& side : plan.sides) {
      side.step = 1;
      side.halo = 0;
    }
  }

  /// Goes on until the box has about this many words.
  void grow(CopyPlan::Operand operand, std::int64_t words) {
    while (BoxSide* const side = fastest_cut_side(operand)) {
      const std::int64_t across = words_ / side->step;
      const std::int64_t step = fit_step(side->size, words / across, side->strides[operand]);
      side->step = static_cast<int>(std::max<std::int64_t>(step, side->step));
      words_ = across * side->step;
      if (side->step < side->size) return;
    }
  }

  std::int64_t words() const { return words_; }

 private:
  /// Broadcast sides are passed over, since they do not lengthen what is read.
  BoxSide* fastest_cut_side(CopyPlan::Operand operand) const {
    BoxSide* fastest = nullptr;
    for (BoxSide& side : plan_.sides) {
      if (side.step == side.size || side.strides[operand] == 0) continue;
      if (fastest == nullptr ||
          std::abs(side.strides[operand]) < std::abs(fastest->strides[operand])) {
        fastest = &side;
      }
    }
    return fastest;
  }

  std::int64_t fit_step(std::int64_t size, std::int64_t wanted, std::int64_t stride) const {
    if (wanted <= 1) return 1;
    if (!keeps_sectors_)
      return ceil_div(size, std::max<std::int64_t>((size + wanted / 2) / wanted, 1));
    std::int64_t multiple = tuning::sector_bytes / lowest_bit(stride | tuning::sector_bytes);
    if (wanted >= size || multiple > wanted) multiple = 1;
    const std::int64_t boxes = ceil_div(size, wanted / multiple * multiple);
    return round_up(ceil_div(size, boxes), multiple);
  }

  BoxPlan& plan_;
  bool keeps_sectors_;
  std::int64_t words_ = 1;
};

/// The bytes of shared memory that each word of a long run of the source takes.
std::int64_t staged_pitch(const BoxPlan& plan) {
  std::int64_t pitch = plan.source_word_bytes + tuning::vector_bytes + BoxPlan::entry_bytes;
  for (const BoxSide& side : plan.sides) {
    if (side.strides[from] != 0) pitch = lesser(pitch, std::abs(side.strides[from]));
  }
  return pitch;
}

/// Sets `gathering`, but for how threads share the runs, and the halo.
void find_destination_runs(BoxPlan& plan, std::int64_t wished_bytes, const tuning::Boxes& tuning) {
  BoxPlan::Gathering& runs = plan.gathering;
  const int cell_words = plan.cell_words();
  const std::int64_t stride = plan.sides[0].strides[to];
  const auto period_of = [&](std::int64_t slice_words, const BoxSide& last) {
    const std::int64_t period = slice_words * cell_words / lowest_bit(slice_words | cell_words);
    return lesser(period, round_up(slice_words * last.extent(), cell_words));
  };
  runs = {.is_dense = stride == plan.word_bytes};
  while (runs.last_side + 1 < std::min(plan.sides.size(), BoxPlan::max_run_axes)) {
    const BoxSide& last = plan.sides[runs.last_side];
    const BoxSide& next = plan.sides[runs.last_side + 1];
    const std::int64_t words = runs.slice_words * last.size;
    // A run that is shorter than was wished is worth a longer table.
    const std::int64_t max_period = tuning.max_period * (words * stride < wished_bytes ? 2 : 1);
    if (last.step < last.size || next.step == 1 || next.strides[to] != words * stride ||
        period_of(words, next) > max_period) {
      break;
    }
    runs.slice_words = static_cast<int>(words);
    ++runs.last_side;
  }

  BoxSide& last = plan.sides[runs.last_side];
  if (runs.is_dense && last.step < last.size) {
    const std::int64_t halo =
        ceil_div(tuning::sector_bytes - plan.run_alignment(), last.strides[to]);
    if (halo * 100 <= last.step * tuning.max_halo_percent && last.step + halo <= last.size) {
      last.halo = static_cast<int>(halo);
    }
  }
  if (runs.last_side > 0) {
    // BoxCopy's reciprocal needs a period of two cells or more.
    runs.period = std::max(static_cast<int>(period_of(runs.slice_words, last)), cell_words);
    if (runs.period == cell_words) runs.period *= 2;
  }
  runs.starts_at_sectors =
      plan.run_words() * std::int64_t{plan.word_bytes} >= tuning.min_sectored_bytes;
  for (std::size_t i = runs.last_side + 1; i < plan.sides.size(); ++i) {
    runs.runs *= plan.sides[i].step;
  }
}

}  // namespace

void shape_box(BoxPlan& plan, const tuning::BoxWish& wish, const tuning::Boxes& tuning) {
  const std::int64_t words = 2 * wish.bytes / (staged_pitch(plan) + plan.word_bytes);
  BoxGrower grower(plan, wish.keeps_sectors);
  grower.grow(to, lesser(wish.run_bytes / plan.word_bytes, words));
  grower.grow(from, words);
  // A short axis of the source may have left room.
  if (2 * grower.words() <= words) grower.grow(to, words);
  find_destination_runs(plan, wish.run_bytes, tuning);
}

}  // namespace strideguard::detail
