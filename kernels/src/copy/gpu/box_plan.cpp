#include "copy/gpu/box_plan.hpp"

#include <cmath>
#include <cstdlib>
#include <span>
#include <tuple>
#include <utility>

#include "copy/gpu/box_cost.hpp"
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
  return plan.threads /
         round_up_to_power_of_two(plan.staging.runs / 2 + 1, plan.threads / tuning::warp_threads);
}

/// Shapes a few boxes, and takes the one that should be fastest.
///
/// Bank conflicts take long to work out. So each box is first costed as if it had none, and only
/// the cheapest are searched for them, until none is left that could be better.
class BoxSearch {
 public:
  BoxSearch(BoxPlan plan, bool converts, const tuning::Boxes& tuning)
      : plan_(std::move(plan)), converts_(converts), tuning_(tuning) {}

  /// Returns whether the wish fits shared memory.
  bool consider(const tuning::BoxWish& wish) {
    if (!shape(wish)) return false;
    Steps steps{};
    std::ranges::transform(plan_.sides, steps.begin(), &BoxSide::step);
    if (std::ranges::find(shapes_, steps, &Shape::steps) != shapes_.end()) return true;
    const BoxCost& cost = shapes_.emplace_back(Shape{wish, steps, {plan_, converts_}}).cost;

    // A run's threads store at least a sector at once, and each has a cell.
    const int fewest = tuning::sector_bytes / plan_.cell_bytes();
    const int most = std::clamp(plan_.run_words() / plan_.cell_words(), fewest, tuning_.threads[1]);
    for (int run_threads = fewest; run_threads <= most; run_threads *= 2) {
      Candidate candidate{HUGE_VAL, shapes_.size() - 1, 0, run_threads};
      for (const int threads : tuning_.threads) {
        if (threads < run_threads) continue;
        const double least = cost(threads, run_threads, free_passes(plan_));
        if (least < candidate.least) candidate = {least, candidate.shape, threads, run_threads};
      }
      candidates_.push_back(candidate);
    }
    return true;
  }

  BoxPlan best(std::int64_t trials) {
    BoxPlan best;
    double least = HUGE_VAL;
    for (; trials > 0; --trials) {
      Candidate& candidate = *std::ranges::min_element(candidates_, {}, &Candidate::least);
      if (std::exchange(candidate.least, HUGE_VAL) >= least) break;
      const std::size_t index = candidate.shape;
      shape(shapes_[index].wish);
      plan_.threads = candidate.threads;
      plan_.gathering.run_threads = candidate.run_threads;
      const double passes = avoid_bank_conflicts(plan_);
      const double cost = BoxCost(plan_, converts_)(plan_.threads, candidate.run_threads, passes);
      if (cost < least) std::tie(best, least) = std::pair(plan_, cost);
      // Conflicts follow from strides more than from steps, so other shapes will have them too.
      if (passes <= free_passes(plan_)) continue;
      for (Candidate& other : candidates_) {
        if (other.least == HUGE_VAL || other.run_threads < candidate.run_threads) continue;
        const double expected = (passes + free_passes(plan_)) / 2;
        other.least = std::max(
            other.least, shapes_[other.shape].cost(other.threads, other.run_threads, expected));
      }
    }
    best.staging.run_threads = choose_staging_threads(best);
    return best;
  }

 private:
  using Steps = std::array<int, BoxPlan::max_sides>;
  struct Shape {
    tuning::BoxWish wish;
    Steps steps;
    BoxCost cost;
  };
  struct Candidate {
    double least;  ///< What it is hoped to cost, or infinity once it has been tried.
    std::size_t shape;
    int threads;
    int run_threads;
  };

  bool shape(const tuning::BoxWish& wish) {
    shape_box(plan_, wish, tuning_);
    return plan_.run_words() <= tuning::max_box_words &&
           lay_out_staging(plan_, {}, tuning::max_shared_bytes);
  }

  BoxPlan plan_;
  bool converts_;
  const tuning::Boxes& tuning_;
  std::vector<Shape> shapes_;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::int64_t BoxPlan::boxes() const {
  std::int64_t count = 1;
  for (const BoxSide& side : sides) count *= side.boxes();
  return count;
}

std::optional<std::size_t> BoxPlan::fastest_in_source(std::uint32_t taken) const {
  std::optional<std::size_t> fastest;
  const auto stride = [&](std::size_t i) { return std::abs(sides[i].strides[from]); };
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if ((taken >> i & 1) != 0 || sides[i].extent() == 1) continue;
    if (!fastest || stride(i) < stride(*fastest)) fastest = i;
  }
  return fastest;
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
  return static_cast<int>(round_up(table_offset() + table_bytes, tuning::shared_row_bytes));
}

std::optional<BoxPlan> plan_boxes(const CopyPlan& copy, const tuning::Boxes& tuning,
                                  std::optional<int> converted_bytes) {
  if (copy.axes.size() > BoxPlan::max_sides) return std::nullopt;
  const int source_word_bytes = converted_bytes.value_or(copy.word_bytes);
  BoxPlan plan{copy, source_word_bytes, source_span(copy, source_word_bytes)};
  plan.sides.reserve(copy.axes.size());
  for (const Axis<2>& axis : copy.axes) plan.sides.push_back({axis});

  const std::int64_t moved = count_positions(copy.axes) * (source_word_bytes + copy.word_bytes);
  const std::int64_t trials = lesser(1 + moved / tuning.bytes_per_trial, tuning.max_trials);
  const std::int64_t wishes = lesser(3 * trials, std::ssize(tuning::box_wishes));
  const std::int64_t max_bytes = std::max(moved / 2 / tuning.min_boxes, tuning.min_bytes);
  BoxSearch search(std::move(plan), converted_bytes.has_value(), tuning);
  for (tuning::BoxWish wish : std::span(tuning::box_wishes).first(wishes)) {
    wish.bytes = lesser(wish.bytes, max_bytes);
    // This ends, at the latest with a box of one word.
    while (!search.consider(wish)) wish.bytes = wish.bytes * 3 / 4;
  }
  return search.best(trials);
}

}  // namespace strideguard::detail
