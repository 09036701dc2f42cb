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

/// The indices in a box of the words that its first warp gathers first.
class WarpWords {
 public:
  explicit WarpWords(const BoxPlan& plan) : cell_words_(plan.cell_words()) {
    const int run_threads = std::min(plan.gathering.run_threads, int{tuning::warp_threads});
    const int words = run_threads * cell_words_;
    for (int run = 0; run < tuning::warp_threads / run_threads; ++run) {
      Indices at{};
      advance(plan, at, plan.gathering.last_side + 1, run);
      std::int64_t start = misalignment(plan.destination, tuning::sector_bytes);
      for (std::size_t i = 0; i < plan.sides.size(); ++i)
        start += at[i] * plan.sides[i].strides[to];
      advance(plan, at, 0, static_cast<int>(-start / plan.word_bytes & (cell_words_ - 1)));
      for (int word = 0; word < words; ++word) {
        for (std::size_t i = 0; i < plan.sides.size(); ++i) indices_[i][run * words + word] = at[i];
        advance(plan, at, 0, 1);
      }
    }
  }

  void place(const BoxPlan& plan) {
    offsets_.fill(static_cast<std::uint16_t>(plan.staging.origin));
    for (std::size_t i = 0; i < plan.sides.size(); ++i) {
      const int stride = plan.sides[i].staged_stride;
      for (std::size_t word = 0; word < max_words; ++word) {
        offsets_[word] = static_cast<std::uint16_t>(offsets_[word] + indices_[i][word] * stride);
      }
    }
  }

  /// How often shared memory is read for one word of each thread, as the box was last placed.
  int passes(int word_bytes, int turn_shift) const {
    const int unit_shift = ceil_log2(std::max(word_bytes, int{lane_bytes}));
    const int banks = tuning::shared_row_bytes >> unit_shift;
    int passes = 0;
    for (int first = 0; first < tuning::warp_threads; first += banks) {
      std::array<std::uint8_t, tuning::warp_threads> counts{};
      std::array<std::uint16_t, tuning::warp_threads> latest{};
      int most = 0;
      for (int thread = first; thread < first + banks; ++thread) {
        const int word = thread * cell_words_ + (thread >> turn_shift & (cell_words_ - 1));
        const auto unit = static_cast<std::uint16_t>(offsets_[word] >> unit_shift);
        const int bank = unit & (banks - 1);
        if (counts[bank] == 0 || latest[bank] != unit) most = std::max<int>(most, ++counts[bank]);
        latest[bank] = unit;
      }
      passes += most;
    }
    return passes;
  }

 private:
  static constexpr std::size_t max_words = std::size_t{tuning::warp_threads} * box_cell_words(1);
  using Indices = std::array<std::uint16_t, BoxPlan::max_sides>;

  static void advance(const BoxPlan& plan, Indices& at, std::size_t first_side, int steps) {
    for (int step = 0; step < steps; ++step) {
      for (std::size_t i = first_side; i < plan.sides.size(); ++i) {
        if (++at[i] < plan.sides[i].extent()) break;
        at[i] = 0;
      }
    }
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
  const std::int64_t granule = choice.granule_bytes;
  staging = {choice.granule_bytes};
  std::int64_t bytes = plan.source_word_bytes;
  std::uintptr_t starts = reinterpret_cast<std::uintptr_t>(plan.source) | granule;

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
  // No two runs share a granule, wherever in one they start.
  const std::int64_t alignment = lowest_bit(starts | staging.origin);
  const std::int64_t slack = granule - alignment;
  bytes = round_up(bytes, alignment);
  std::int64_t padding = choice.padding * granule;
  for (std::size_t i = 0; i < plan.sides.size(); ++i) {
    BoxSide& side = plan.sides[i];
    if (staging.spans(i)) continue;
    side.staged_stride = 0;
    if (side.extent() == 1) continue;
    const std::int64_t least = bytes + slack + std::exchange(padding, 0);
    const std::int64_t stride = least + ((side.strides[from] - least) & (granule - 1));
    bytes += (side.extent() - 1) * stride;
    if (bytes > max_bytes) return false;
    side.staged_stride = static_cast<int>(stride);
    staging.runs *= side.extent();
  }
  staging.bytes = static_cast<int>(round_up(bytes + slack, granule));
  return plan.shared_bytes() <= max_bytes;
}

void avoid_bank_conflicts(BoxPlan& plan, const tuning::Boxes& tuning) {
  constexpr int no_turns = ceil_log2(tuning::max_box_threads);
  const int word = plan.source_word_bytes;
  const std::int64_t max_bytes = lesser(plan.shared_bytes() * 3 / 2, tuning::max_shared_bytes);
  const double free_passes = tuning.free_passes_per_byte * (word + plan.word_bytes);
  const std::size_t wide = first_wide_side(plan);
  const bool can_pad_wide = wide < BoxPlan::max_sides && plan.staging.spans(wide);

  WarpWords warp(plan);
  StagingChoice best;
  double least = tuning::max_shared_bytes;
  // Tries one way to cut runs into granules, whose staging costs as much as these further passes.
  const auto try_staging = [&](int granule, std::size_t padded_side, double further) {
    for (int padding = 0; padding <= tuning.max_padding; ++padding) {
      const StagingChoice choice{granule, padding, padded_side};
      if (least <= free_passes + further || !lay_out_staging(plan, choice, max_bytes)) return;
      warp.place(plan);
      for (const int turn_shift : {no_turns, 3, 2, 1, 0}) {
        const double cost = std::max<double>(warp.passes(word, turn_shift), free_passes) + further;
        if (cost < least) {
          least = cost;
          best = choice;
          plan.gathering.turn_shift = turn_shift;
        }
        if (least <= free_passes + further || plan.cell_words() == 1) break;
      }
      if (plan.staging.runs == 1) return;
    }
  };
  const double for_lanes = tuning.lane_granule_passes_per_byte * word;
  const double for_more_runs = for_lanes / 2;
  try_staging(tuning::vector_bytes, BoxPlan::max_sides, 0);
  if (can_pad_wide) try_staging(tuning::vector_bytes, wide, for_more_runs);
  if (word <= lane_bytes) {
    try_staging(lane_bytes, BoxPlan::max_sides, for_lanes);
    if (can_pad_wide) try_staging(lane_bytes, wide, for_lanes + for_more_runs);
  }
  lay_out_staging(plan, best, max_bytes);
}

}  // namespace strideguard::detail
