#include <set>
#include <string>

#include "common/executors.hpp"
#include "exact_on_host.hpp"
#include "exact_strategy.hpp"
#include "reduce_cases.hpp"

// The GPU's plans, under tunings so small that little inputs reach every path.

namespace strideguard::testing {
namespace {

using detail::ExactPlan;
using detail::Packing;

detail::tuning::ExactTiles random_tiles(Random& random) {
  return {.min_positions = random.pick({1, 1, 1 << 30}),
          .threads = random.pick({32, 64, 128}),
          .bytes = random.pick({64, 256, 2048, 32 << 10}),
          .enough_tiles = random.pick({1, 8}),
          .max_step_bytes = random.pick({8, 32, 200}),
          .crossed_line_bytes = random.pick({16, 256}),
          .column_line_bytes = random.pick({16, 512}),
          .sharing_rows = random.pick({1, 8}),
          .min_joined_bytes = random.pick({1, 1 << 30}),
          .min_lone_line_bytes = random.pick({1, 1 << 20}),
          .free_bank_turns = random.pick({1, 32}),
          .merging_bytes = random.pick({0, 20 << 10}),
          .max_chunk_tiles = random.pick({2, 100})};
}

detail::tuning::Exact random_tuning(int seed) {
  Random random(seed);
  if (random.one_in(4)) return {};
  return {.min_lane_items = random.pick({1, 2, 4}),
          .max_lane_items = random.pick({4, 64}),
          .enough_threads = random.pick({1, 64, 1 << 16}),
          .band_places = random.pick({1, 8, 32, 256}),
          .max_across_lane_items = random.pick({1, 5, 64}),
          .min_chunk_lane_items = 1,
          .max_chunk_lane_items = random.pick({1, 3, 16}),
          .min_chunk_bytes = 16,
          .slot_bytes = random.pick({16, 4096, 1 << 19}),
          .max_chunks = random.pick({2, 5, 1000}),
          .max_second_pass_blocks = random.pick({1, 3, 50}),
          .max_few_rows = random.pick({0, 256}),
          .min_few_rows_items = random.pick({1, 64}),
          .min_wide_columns = random.pick({1, 256}),
          .max_cached_row_bytes = random.pick({64, 128 << 10}),
          .tiles = random_tiles(random)};
}

class ExactPlans : public BackendTest {
 protected:
  /// Plans with a random tuning, runs that plan, and returns it.
  static ExactPlan run_plan(const detail::ReduceOperands& operands, const ReducedAxes& axes,
                            const detail::GpuTraits& gpu, int seed) {
    ExactPlan plan = detail::plan_exact(detail::check_reduction(operands, axes, nullptr), gpu,
                                        random_tuning(seed));
    const Memory<std::uint8_t> scratch(std::vector<std::uint8_t>(plan.scratch.bytes + 1, 0xA5),
                                       device());
    void* const memory = scratch.view({}).data();
    device() == Device::host() ? run_exact_on_host(plan, memory)
                               : exact_on_gpu(plan, memory, nullptr);
    EXPECT_EQ(scratch.read().back(), 0xA5);
    return plan;
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(ExactPlans);

TEST_P(ExactPlans, EqualMpfrOnEveryPath) {
  std::set<std::tuple<std::string, std::size_t, bool>> paths;
  RandomReduction::Tally tally;
  for (int trial = 0; trial < 3 * (is_thorough() ? 20'000 : 1500); ++trial) {
    // Each case runs as drawn, where float64 is slow, and with a result of float64.
    const int seed = trial / 3;
    const detail::GpuTraits gpu{.float64_is_slow = trial % 3 == 1,
                                .multiprocessors = seed % 3 == 0 ? 1 : 132};
    const RandomReduction test(seed, trial % 3 == 2 ? std::optional(float64) : std::nullopt);
    const auto outcome = test.run(device(), [&](const detail::ReduceOperands& operands) {
      const ExactPlan plan = run_plan(operands, test.axes, gpu, trial);
      paths.emplace(strategy_of(plan), plan.enclosure.index(), plan.first.chunks > 1);
    });
    ASSERT_TRUE(test.is_exact(outcome, tally)) << "trial " << trial;
  }
  constexpr std::size_t enclosures = std::variant_size_v<decltype(ExactPlan::enclosure)>;
  for (std::size_t enclosure = 0; enclosure < enclosures; ++enclosure) {
    const auto reached = [&](const char* strategy, bool has_chunks) {
      EXPECT_TRUE(paths.contains({strategy, enclosure, has_chunks}))
          << strategy << ", enclosure " << enclosure << (has_chunks ? ", in chunks" : "");
    };
    for (const char* strategy :
         {"rows", "columns", "single terms along rows", "single terms down columns",
          "tiles of one output", "tiles along rows", "tiles down columns"}) {
      reached(strategy, false);
      reached(strategy, true);
    }
    reached("short rows", false);
    reached("tiles of short rows", false);
    // The two enclosures of float32 and float64 on a GPU with fast float64.
    if (enclosure == 0 || enclosure == 2) reached("few rows", false);
  }
}

// Such a dot loads each term once, as a sum does.
TEST_P(ExactPlans, EqualMpfrOnTheDotOfAViewWithItself) {
  std::set<std::string> strategies;
  RandomReduction::Tally tally;
  for (int seed = 0; seed < 1000; ++seed) {
    const RandomReduction test(seed);
    auto outcome = test.run(device(), [&](detail::ReduceOperands operands) {
      operands.y = operands.x;
      strategies.insert(strategy_of(run_plan(operands, test.axes, {seed % 3 == 0}, seed)));
    });
    outcome.inputs.y = outcome.inputs.x;
    ASSERT_TRUE(test.is_exact(outcome, tally)) << "seed " << seed;
  }
  EXPECT_EQ(strategies.size(), 10) << "all but weighted columns";
}

TEST_P(ExactPlans, EqualMpfrOnWeightedColumns) {
  std::set<std::pair<std::size_t, bool>> paths;
  RandomReduction::Tally tally;
  for (int seed = 0; seed < 400; ++seed) {
    const RandomReduction test = RandomReduction::of_weighted_columns(seed);
    const auto outcome = test.run(device(), [&](const detail::ReduceOperands& operands) {
      const ExactPlan plan = run_plan(operands, test.axes, {seed % 3 == 0}, seed);
      if (plan.packing == Packing::weighted_columns)
        paths.emplace(plan.enclosure.index(), plan.first.chunks > 1);
    });
    ASSERT_TRUE(test.is_exact(outcome, tally)) << "seed " << seed;
  }
  EXPECT_EQ(paths.size(), 2 * std::variant_size_v<decltype(ExactPlan::enclosure)>);
}

ExactPlan plan_for(const View& x, const std::optional<int> axis, Dtype dtype, bool is_dot = true) {
  const Dims kept = axis ? Dims{x.shape()[1 - *axis]} : Dims{};
  const View values = paper(kept, contiguous_strides(kept), dtype, 1L << 60);
  const View y = paper(x.shape(), x.strides(), x.dtype(), 1L << 59);
  return detail::plan_exact(
      detail::check_reduction({&x, is_dot ? &y : nullptr, &values}, axis, nullptr), {});
}

TEST(ExactPlan, GivesEachKindOfShapeItsStrategy) {
  const ExactPlan short_rows = plan_for(paper({1 << 25, 8}), 1, Dtype::float32);
  EXPECT_EQ(short_rows.packing, Packing::short_rows);
  EXPECT_EQ(short_rows.scratch.bytes, 0);

  const ExactPlan long_rows = plan_for(paper({65536, 4096}), 1, Dtype::float32);
  EXPECT_EQ(long_rows.packing, Packing::rows);
  EXPECT_GE(long_rows.first.lanes, 32);
  EXPECT_EQ(long_rows.scratch.bytes, 0);

  const ExactPlan columns = plan_for(paper({65536, 4096}), 0, Dtype::float32);
  EXPECT_EQ(columns.packing, Packing::columns);
  EXPECT_GT(columns.first.blocks(), 1000);

  EXPECT_EQ(strategy_of(plan_for(paper({8, 4096}), 1, Dtype::float32)), "few rows");
  EXPECT_EQ(strategy_of(plan_for(paper({1 << 20, 3}), 1, Dtype::float32)), "tiles of short rows");
  EXPECT_EQ(strategy_of(plan_for(paper({999, 50257}), 1, Dtype::float32)), "tiles along rows");
  EXPECT_EQ(strategy_of(plan_for(paper({1 << 20, 5}), 0, Dtype::float32)), "tiles down columns");
  EXPECT_EQ(strategy_of(plan_for(paper({65536, 4095}), 0, Dtype::float32)),
            "single terms down columns");
  EXPECT_EQ(plan_for(paper({8, 4095}), 1, Dtype::float32).scratch.bytes, 0) << "in one kernel";

  EXPECT_EQ(plan_for(paper({(1L << 32) + 3}), all_axes, Dtype::float32).tail, 3);
}

TEST(ExactPlan, BypassesTheL1CacheOnlyWhereNothingIsReadTwice) {
  EXPECT_TRUE(plan_for(paper({1000, 4096}), 1, Dtype::float32).reads_once);
  EXPECT_TRUE(plan_for(paper({1000, 4096}), 0, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1 << 20, 12}), 1, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1000, 4096}, {0, 1}), 1, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1000, 4096}, {0, 1}), 0, Dtype::float32).reads_once);
}

TEST(ExactPlan, HasIndicesWideEnoughAroundEachPowerOfTwo) {
  for (int bits = 28; bits <= 37; ++bits) {
    for (const std::int64_t length : {(1L << bits) - 8, 1L << bits, (1L << bits) + 1}) {
      for (const Format& format : all_formats) {
        for (const auto& [shape, axis] :
             {std::pair{Dims{1, length}, 1}, {{length, 4}, 0}, {{length, 4}, 1}}) {
          const ExactPlan plan =
              plan_for(paper(shape, contiguous_strides(shape), format.dtype), axis, format.dtype);
          const auto check = [&]<class Pass>(const Pass&) {
            EXPECT_EQ(detail::second_pass_on_the_spot<typename Pass::Index>(plan).terms,
                      plan.first.chunks == 1 ? shape[axis] : 0);
          };
          with_pass_over_terms(plan, nullptr, check);
        }
      }
    }
  }
}

TEST(ExactPlan, KeepsScratchUnderOnePercentOfLargeInputs) {
  Random random(1);
  for (int i = 0; i < 20'000; ++i) {
    const std::int64_t rows = random.between(1, 1L << random.between(0, 24));
    const Dims shape{rows, (1L << random.between(22, 32)) / rows + random.between(1, 8)};
    const View x = paper(shape, contiguous_strides(shape), all_formats[i % 4].dtype);
    const bool is_dot = random.one_in(2);
    const ExactPlan plan =
        plan_for(x, random.pick({0, 1}), all_formats[random.between(0, 3)].dtype, is_dot);
    ASSERT_LT(plan.scratch.bytes, x.bytes() * (is_dot ? 2 : 1) / 100) << to_string(x);
  }
}

}  // namespace
}  // namespace strideguard::testing
