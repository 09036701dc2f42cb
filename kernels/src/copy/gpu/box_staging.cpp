#include "copy/gpu/box_staging.hpp"

#include <cstdlib>

#include "copy/gpu/cell.hpp"

namespace strideguard::detail {
namespace {

using enum CopyPlan::Operand;

/// The side with the least source stride that a run could still take in, or none.
std::optional<std::size_t> next_in_source(const BoxPlan& plan) {
  std::optional<std::size_t> next;
  const auto stride = [&](std::size_t i) { return std::abs(plan.sides[i].strides[from]); };
  for (std::size_t i = 0; i < plan.sides.size(); ++i) {
    if (plan.staging.spans(i) || plan.sides[i].extent() == 1) continue;
    if (!next || stride(i) < stride(*next)) next = i;
  }
  return next;
}

/// The words that a warp of a box in the middle of the copy gathers first.
class WarpWords {
 public:
  WarpWords(const BoxPlan& plan, int run_spacing) : cell_words_(plan.cell_words()) {
    const BoxPlan::Gathering& gathering = plan.gathering;
    const int run_threads = std::min(gathering.run_threads, int{warp_threads});
    const int words = run_threads * cell_words_;
    const BoxSide& last = plan.sides[gathering.last_side];
    for (int i = 0; i < warp_threads / run_threads; ++i) {
      Indices at = indices_of(plan, gathering.last_side + 1, i * run_spacing);
      std::int64_t start = misalignment(plan.destination, tuning::sector_bytes);
      for (std::size_t side = 0; side < plan.sides.size(); ++side) {
        start += at[side] * plan.sides[side].strides[to];
      }
      const std::int64_t early = -start & ((last.halo > 0 ? int{tuning::sector_bytes} : plan.cell_bytes()) - 1);
      for (int word = static_cast<int>(-early / plan.word_bytes); word < words; ++word) {
        for (std::size_t side = 0; side <= gathering.last_side; ++side) {
          if (word < 0) break;
          indices_[side][i * words + word] = at[side];
        }
        for (std::size_t side = 0; side <= gathering.last_side; ++side) {
          if (++at[side] < plan.sides[side].extent()) break;
          at[side] = 0;
        }
      }
      for (std::size_t side = gathering.last_side + 1; side < plan.sides.size(); ++side) {
        std::fill_n(&indices_[side][i * words], words, at[side]);
      }
    }
  }

  void place(const BoxPlan& plan) {
    offsets_.fill(static_cast<std::uint16_t>(plan.staging.origin));
    for (std::size_t i = 0; i < plan.sides.size(); ++i) {
      if (plan.sides[i].extent() == 1) continue;
      const auto stride = static_cast<std::uint16_t>(plan.sides[i].staged_stride);
      for (std::size_t word = 0; word < max_words; ++word) {
        offsets_[word] = static_cast<std::uint16_t>(offsets_[word] + unsigned{indices_[i][word]} * stride);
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
        const unsigned offset = offsets_[thread * cell_words_ + (thread >> turn_shift & (cell_words_ - 1))];
        const unsigned bank = offset >> unit_shift & (banks - 1);
        const std::uint64_t row = std::uint64_t{1} << (offset / tuning::shared_row_bytes * 0x9E37'79B9U >> 26);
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

  static Indices indices_of(const BoxPlan& plan, std::size_t first_side, int position) {
    Indices at{};
    for (std::size_t i = first_side; i < plan.sides.size(); ++i) {
      at[i] = static_cast<std::uint16_t>(position % plan.sides[i].extent());
      position /= plan.sides[i].extent();
    }
    return at;
  }

  int cell_words_;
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
  while (const auto next = next_in_source(plan)) {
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
  staging.bytes = static_cast<int>(round_up(bytes + slack, vector));
  return plan.shared_bytes() <= max_bytes;
}

int avoid_bank_conflicts(BoxPlan& plan, const tuning::Boxes& tuning) {
  constexpr int no_turns = ceil_log2(tuning::max_box_threads);
  const int word = plan.source_word_bytes;
  const std::int64_t max_bytes = lesser(plan.shared_bytes() * 3 / 2, tuning::max_shared_bytes);
  // So many passes hide behind the GPU's memory.
  const int free_passes = (word + plan.word_bytes) / 2;
  const std::size_t wide = first_wide_side(plan);
  const bool can_pad_wide = wide < BoxPlan::max_sides && plan.staging.spans(wide);
  const int warp_runs = tuning::warp_threads / plan.gathering.run_threads;

  StagingChoice best;
  int least = INT32_MAX;
  const auto try_paddings = [&](int run_spacing, std::size_t padded_side, int wanted) {
    if (least <= wanted) return;
    WarpWords warp(plan, run_spacing);
    // More runs take longer to stage, so a padded side must save more than one pass.
    const int handicap = padded_side < BoxPlan::max_sides ? 1 : 0;
    for (int padding = 0; padding <= tuning.max_padding; ++padding) {
      const StagingChoice choice{padding, padded_side};
      if (!lay_out_staging(plan, choice, max_bytes)) return;
      warp.place(plan);
      for (const int turn_shift : {no_turns, 3, 2, 1, 0}) {
        if (const int passes = warp.passes(word, turn_shift); passes + handicap < least) {
          least = passes;
          best = choice;
          plan.gathering.turn_shift = turn_shift;
          plan.gathering.run_spacing = run_spacing;
        }
        if (least <= free_passes) return;
        if (plan.cell_words() == 1) break;
      }
      if (plan.staging.runs == 1) return;
    }
  };
  try_paddings(1, BoxPlan::max_sides, free_passes);
  if (warp_runs > 1 && plan.gathering.runs > warp_runs) {
    try_paddings(static_cast<int>(ceil_div(plan.gathering.runs, warp_runs)), BoxPlan::max_sides, free_passes);
  }
  if (can_pad_wide) try_paddings(1, wide, free_passes + 1);
  lay_out_staging(plan, best, max_bytes);
  return least;
}

}  // namespace strideguard::detail
