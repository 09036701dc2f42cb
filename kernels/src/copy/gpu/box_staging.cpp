#include "copy/gpu/box_staging.hpp"

#include <cmath>
#include <cstdlib>
#include <utility>

#include "copy/gpu/cell.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// The words that one warp gathers at once, in a box in the middle of the copy.
class WarpWords {
 public:
  /// `is_late` takes a warp that differs from the first in its runs, its place along them, the word
  /// that it loads and where the source starts in a lane.
  WarpWords(const BoxPlan& plan, bool is_late)
      : cell_words_(plan.cell_words()),
        word_(is_late ? cell_words_ - 1 : 0),
        origin_(is_late ? plan.source_word_bytes : 0) {
    const BoxPlan::Gathering& gathering = plan.gathering;
    const int warp_runs = plan.warp_runs();
    const int words = warp_threads / warp_runs * cell_words_;
    const int first_run =
        is_late ? std::max(gathering.runs - 1 - (warp_runs - 1) * gathering.run_spacing, 0) : 0;
    const int first_word = is_late && plan.run_words() >= 2 * words ? words : 0;
    const bool rounds = plan.sides[gathering.last_side].halo > 0;
    for (int i = 0; i < warp_runs; ++i) {
      Indices at{};
      set_indices(plan, at, gathering.last_side + 1, plan.sides.size(),
                  first_run + i * gathering.run_spacing);
      std::int64_t start = misalignment(plan.destination, tuning::sector_bytes);
      for (std::size_t side = gathering.last_side + 1; side < plan.sides.size(); ++side) {
        start += at[side] * plan.sides[side].strides[to];
        std::fill_n(indices_[side].begin() + std::ptrdiff_t{i} * words, words, at[side]);
      }
      const int early =
          static_cast<int>(-start & ((rounds ? int{tuning::sector_bytes} : plan.cell_bytes()) - 1));
      set_indices(plan, at, 0, gathering.last_side + 1, first_word + early / plan.word_bytes);
      for (int word = i * words; word < (i + 1) * words; ++word) {
        for (std::size_t side = 0; side <= gathering.last_side; ++side)
          indices_[side][word] = at[side];
        for (std::size_t side = 0; side <= gathering.last_side; ++side) {
          if (++at[side] < plan.sides[side].extent()) break;
          at[side] = 0;
        }
      }
    }
  }

  void place(const BoxPlan& plan) {
    offsets_.fill(static_cast<std::uint16_t>(plan.staging.origin + origin_));
    for (std::size_t i = 0; i < plan.sides.size(); ++i) {
      if (plan.sides[i].extent() == 1) continue;
      const auto stride = static_cast<std::uint16_t>(plan.sides[i].staged_stride);
      for (std::size_t word = 0; word < max_words; ++word) {
        offsets_[word] =
            static_cast<std::uint16_t>(offsets_[word] + unsigned{indices_[i][word]} * stride);
      }
    }
  }

  /// How often shared memory is read for one word of each thread, as the box was last placed. A
  /// bank serves one of its rows in each pass.
  int passes(int word_bytes, int turn_shift) const {
    const int unit_shift = ceil_log2(std::max(word_bytes, int{lane_bytes}));
    const int banks = tuning::shared_row_bytes >> unit_shift;
    int passes = 0;
    for (int first = 0; first < warp_threads; first += banks) {
      // A bank's rows are a set of hashes. A rare collision only makes the estimate low.
      std::array<std::uint64_t, warp_threads> rows{};
      std::array<std::uint8_t, warp_threads> counts{};
      for (int thread = first; thread < first + banks; ++thread) {
        const unsigned offset =
            offsets_[thread * cell_words_ + ((word_ ^ thread >> turn_shift) & (cell_words_ - 1))];
        const unsigned bank = offset >> unit_shift & (banks - 1);
        const std::uint64_t row = std::uint64_t{1}
                                  << (offset / tuning::shared_row_bytes * 0x9E37'79B9U >> 26);
        counts[bank] = static_cast<std::uint8_t>(counts[bank] + ((rows[bank] & row) == 0 ? 1 : 0));
        rows[bank] |= row;
      }
      passes += std::ranges::max(counts);
    }
    return passes;
  }

 private:
  static constexpr int warp_threads = tuning::warp_threads;
  static constexpr std::size_t max_words = std::size_t{warp_threads} * box_cell_words(1);
  using Indices = std::array<std::uint16_t, BoxPlan::max_sides>;

  static void set_indices(const BoxPlan& plan, Indices& at, std::size_t first_side,
                          std::size_t end_side, int position) {
    for (std::size_t i = first_side; i < end_side; ++i) {
      at[i] = static_cast<std::uint16_t>(position % plan.sides[i].extent());
      position /= plan.sides[i].extent();
    }
  }

  int cell_words_;
  int word_;
  int origin_;
  std::array<std::array<std::uint16_t, max_words>, BoxPlan::max_sides> indices_{};
  std::array<std::uint16_t, max_words> offsets_{};
};

/// The first side along which a run of the destination leaves a vector of the source.
std::size_t first_wide_side(const BoxPlan& plan) {
  for (std::size_t i = 0; i <= plan.gathering.last_side; ++i) {
    if (std::abs(plan.sides[i].strides[from]) >= tuning::vector_bytes) return i;
  }
  return BoxPlan::max_sides;
}

}  // namespace

bool lay_out_staging(BoxPlan& plan, const StagingChoice& choice, std::int64_t max_bytes) {
  BoxPlan::Staging& staging = plan.staging;
  constexpr std::int64_t vector = tuning::vector_bytes;
  staging = {};
  std::int64_t bytes = plan.source_word_bytes;
  std::uintptr_t starts = reinterpret_cast<std::uintptr_t>(plan.source) | vector;

  // A run takes in gaps that are shorter than a vector, so each vector has a byte of the source.
  while (const auto next = plan.fastest_in_source(staging.run_sides)) {
    BoxSide& side = plan.sides[*next];
    const std::int64_t stride = side.strides[from];
    if (*next == choice.padded_side || std::abs(stride) - bytes >= tuning::vector_bytes) break;
    bytes += (side.extent() - 1) * std::abs(stride);
    if (bytes > max_bytes) return false;
    if (stride < 0) staging.origin -= static_cast<int>((side.extent() - 1) * stride);
    side.staged_stride = static_cast<int>(stride);
    staging.run_sides |= 1U << *next;
  }
  staging.run_bytes = static_cast<int>(bytes);

  for (std::size_t i = 0; i < plan.sides.size(); ++i) {
    const BoxSide& side = plan.sides[i];
    const std::int64_t steps = staging.spans(i) ? side.step | side.halo | side.size : 1;
    if (!staging.spans(i) || side.boxes() > 1) starts |= lowest_bit(steps) * side.strides[from];
  }
  // No two runs share a vector, wherever in one they start.
  const std::int64_t alignment = lowest_bit(starts | staging.origin);
  const std::int64_t slack = vector - alignment;
  bytes = round_up(bytes, alignment);
  staging.run_vectors = static_cast<int>(ceil_div(bytes + slack, vector));
  std::int64_t padding = choice.padding * vector;
  for (std::size_t i = 0; i < plan.sides.size(); ++i) {
    BoxSide& side = plan.sides[i];
    if (staging.spans(i)) continue;
    side.staged_stride = 0;
    if (side.extent() == 1) continue;
    const std::int64_t least = bytes + slack + std::exchange(padding, 0);
    const std::int64_t stride = least + ((side.strides[from] - least) & (vector - 1));
    bytes += (side.extent() - 1) * stride;
    if (bytes > max_bytes) return false;
    side.staged_stride = static_cast<int>(stride);
    staging.runs *= side.extent();
  }
  // The box starts as far into a row of shared memory as it does into a cache line.
  staging.bytes =
      static_cast<int>(round_up(bytes + slack, vector) + tuning::shared_row_bytes - vector);
  return plan.shared_bytes() <= max_bytes;
}

double avoid_bank_conflicts(BoxPlan& plan) {
  constexpr int no_turns = ceil_log2(tuning::max_box_threads);
  constexpr int max_padding = 3;
  const int word = plan.source_word_bytes;
  const std::int64_t max_bytes = lesser(plan.shared_bytes() * 3 / 2, tuning::max_shared_bytes);
  const double enough = free_passes(plan);

  StagingChoice best;
  BoxPlan::Gathering gathering = plan.gathering;
  double least = HUGE_VAL;
  // A choice that has a handicap must save more than that many passes.
  const auto try_paddings = [&](int run_spacing, std::size_t padded_side, double handicap) {
    if (least <= enough + handicap) return;
    plan.gathering.run_spacing = run_spacing;
    WarpWords early(plan, false);
    WarpWords late(plan, true);
    for (int padding = 0; padding <= max_padding; ++padding) {
      const StagingChoice choice{padding, padded_side};
      if (!lay_out_staging(plan, choice, max_bytes)) return;
      early.place(plan);
      late.place(plan);
      for (const int turn_shift : {no_turns, 3, 2, 1, 0}) {
        double passes = early.passes(word, turn_shift);
        if (passes < least) passes = (passes + late.passes(word, turn_shift)) / 2;
        if (passes + handicap < least) {
          least = passes;
          best = choice;
          gathering.turn_shift = turn_shift;
          gathering.run_spacing = run_spacing;
        }
        if (least <= enough) return;
        if (plan.cell_words() == 1) break;
      }
      if (plan.staging.runs == 1) return;
    }
  };
  const std::size_t wide = first_wide_side(plan);
  const bool can_pad_wide = wide < BoxPlan::max_sides && plan.staging.spans(wide);
  try_paddings(1, BoxPlan::max_sides, 0);
  if (plan.warp_runs() > 1) {
    // Runs that are a sector's words apart start alike. Those that are a lane's words apart are
    // staged in different banks.
    const int widest = gathering.runs / plan.warp_runs();
    for (const int run_spacing :
         {std::min(tuning::sector_bytes / plan.word_bytes, widest), lane_bytes / word}) {
      if (run_spacing > 1 && run_spacing <= widest)
        try_paddings(run_spacing, BoxPlan::max_sides, 0);
    }
  }
  // More runs take longer to stage.
  if (can_pad_wide) try_paddings(1, wide, enough / 2);
  plan.gathering = gathering;
  lay_out_staging(plan, best, max_bytes);
  return least;
}

}  // namespace strideguard::detail
