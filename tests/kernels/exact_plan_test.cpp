#include <set>

#include "common/executors.hpp"
#include "exact_on_host.hpp"
#include "reduce_cases.hpp"

// The GPU's plans, under tunings so small that little inputs reach every path.

namespace strideguard::testing {
namespace {

using detail::ExactPlan;
using detail::Packing;

detail::tuning::ExactTiles random_tiles(Random& random) {
  return {.min_positions = random.pick({1, 1, 1 << 30}),
          .threads = random.pick({32, 64, 256}),
          .bytes = random.pick({64, 256, 2048, 32 << 10}),
          .enough_tiles = random.pick({1, 8}),
          .max_step_bytes = random.pick({8, 32, 200}),
          .crossed_line_bytes = random.pick({16, 256}),
          .column_line_bytes = random.pick({16, 512}),
          .sharing_rows = random.pick({1, 8}),
          .min_lone_line_bytes = random.pick({1, 1 << 20}),
          .free_bank_turns = random.pick({1, 32}),
          .enough_blocks = random.pick({1, 1024}),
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
          .tiles = random_tiles(random)};
}

using ExactPlans = BackendTest;
STRIDEGUARD_ON_BOTH_BACKENDS(ExactPlans);

TEST_P(ExactPlans, EqualMpfrOnEveryPath) {
  std::set<std::tuple<Packing, bool, std::size_t, bool>> paths;
  RandomReduction::Tally tally;
  for (int trial = 0; trial < 2 * (is_thorough() ? 20'000 : 1500); ++trial) {
    const int seed = trial / 2;
    const bool float64_is_slow = trial % 2 == 1;
    const RandomReduction test(seed);
    const auto outcome = test.run(device(), [&](const detail::ReduceOperands& operands) {
      const ExactPlan plan =
          detail::plan_exact(detail::check_reduction(operands, test.axes, nullptr), float64_is_slow,
                             random_tuning(seed));
      const Memory<std::uint8_t> scratch(std::vector<std::uint8_t>(plan.scratch.bytes + 1, 0xA5),
                                         device());
      void* const memory = scratch.view({}).data();
      device() == Device::host() ? run_on_host(plan, memory) : exact_on_gpu(plan, memory, nullptr);
      EXPECT_EQ(scratch.read().back(), 0xA5);
      paths.emplace(plan.packing, plan.first.across || plan.tiles.across, plan.enclosure.index(), plan.first.chunks > 1);
    });
    ASSERT_TRUE(test.is_exact(outcome, tally)) << "trial " << trial;
  }
  // Rows, short rows, columns, and single terms either way; three enclosures; whole or in chunks.
  EXPECT_EQ(paths.size(), 7 * 4 * 2);
}

/// The outputs of normal rows of float32 that float pairs leave to the second pass.
std::size_t count_unsettled_by_pairs(std::int64_t rows, std::int64_t columns, bool is_dot) {
  std::mt19937_64 engine(rows);
  std::normal_distribution<float> normal;
  std::vector<float> terms(2 * rows * columns);
  for (float& term : terms) term = normal(engine);
  std::vector<float> sums(rows);
  const View x(terms.data(), {rows, columns}, Device::host());
  const View y(&terms[rows * columns], {rows, columns}, Device::host());
  const View values(sums.data(), {rows}, Device::host());
  const ExactPlan plan = detail::plan_exact(
      detail::check_reduction({&x, is_dot ? &y : nullptr, &values}, 1, nullptr), true);
  EXPECT_TRUE(std::holds_alternative<detail::FloatPair>(plan.enclosure));
  return first_pass_on_host(plan, nullptr).size();
}

TEST(FloatPairs, SettleNearlyAllOrdinaryOutputs) {
  EXPECT_LT(count_unsettled_by_pairs(10'000, 8, true), 10);
  EXPECT_LT(count_unsettled_by_pairs(10'000, 4, false), 10) << "of which many are ties";
  EXPECT_LT(count_unsettled_by_pairs(500, 2000, true), 5);
}

ExactPlan plan_for(const View& x, const std::optional<int> axis, Dtype dtype, bool is_dot = true) {
  const Dims kept = axis ? Dims{x.shape()[1 - *axis]} : Dims{};
  const View values = paper(kept, contiguous_strides(kept), dtype, 1L << 60);
  return detail::plan_exact(
      detail::check_reduction({&x, is_dot ? &x : nullptr, &values}, axis, nullptr), false);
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

  EXPECT_EQ(plan_for(paper({(1L << 32) + 3}), all_axes, Dtype::float32).tail, 3);
}

/// A dot along one axis of bfloat16 matrices. Sizes and offsets are as odd as each packing allows.
struct LongDot {
  const char* name;
  Packing packing;
  std::int64_t rows;
  std::int64_t columns;
  int axis;
  std::int64_t x_offset;
  std::int64_t y_offset;

  std::int64_t outputs() const { return axis == 1 ? rows : columns; }
  ExactPlan plan(const View& memory, const View& values, bool float64_is_slow) const {
    const View x = memory.as_strided({rows, columns}, {columns, 1}, x_offset);
    const View y = memory.as_strided({rows, columns}, {columns, 1}, y_offset);
    return detail::plan_exact(detail::check_reduction({&x, &y, &values}, axis, nullptr),
                              float64_is_slow);
  }
};

void PrintTo(const LongDot& dot, std::ostream* out) { *out << dot.name; }

constexpr std::array long_dots{
    LongDot{"one row", Packing::rows, 1, (1L << 31) + 4101, 1, 8, 24},
    LongDot{"rows", Packing::rows, 46'349, 46'360, 1, 8, 24},
    LongDot{"short rows", Packing::short_rows, (1L << 28) + 1001, 8, 1, 8, 24},
    LongDot{"columns", Packing::columns, 46'349, 46'356, 0, 4, 12},
    LongDot{"single terms along rows", Packing::none, 46'349, 46'351, 1, 3, 9},
    LongDot{"single terms down columns", Packing::none, 46'349, 46'351, 0, 3, 9}};

TEST(ExactPlan, BypassesTheL1CacheOnlyWhereNothingIsReadTwice) {
  EXPECT_TRUE(plan_for(paper({1000, 4096}), 1, Dtype::float32).reads_once);
  EXPECT_TRUE(plan_for(paper({1000, 4096}), 0, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1 << 20, 12}), 1, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1000, 4096}, {0, 1}), 1, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1000, 4096}, {0, 1}), 0, Dtype::float32).reads_once);
}

TEST(ExactPlan, KeepsItsPackingPastTwoToThe31) {
  for (const LongDot& dot : long_dots) {
    EXPECT_GT(dot.rows * dot.columns, 1L << 31);
    const View memory = paper({1L << 32}, {1}, Dtype::bfloat16);
    const View values = paper({dot.outputs()}, {1}, Dtype::float32, 1L << 60);
    EXPECT_EQ(dot.plan(memory, values, false).packing, dot.packing) << dot.name;
  }
}

class GpuLongDot : public GpuTest, public ::testing::WithParamInterface<LongDot> {
 protected:
  /// The inputs repeat integers, at a prime distance that no wrapped index keeps.
  static constexpr std::int64_t period = 4099;

  static std::vector<float> dots_in_integers(const LongDot& dot,
                                             const std::vector<double>& pattern) {
    std::vector<std::int64_t> products(period);
    for (std::int64_t i = 0; i < period; ++i) {
      products[i] =
          std::llround(pattern[(i + dot.x_offset) % period] * pattern[(i + dot.y_offset) % period]);
    }
    std::vector<std::int64_t> sums(dot.outputs());
    for (std::int64_t row = 0, i = 0; row < dot.rows; ++row) {
      for (std::int64_t column = 0; column < dot.columns; ++column) {
        sums[dot.axis == 1 ? row : column] += products[i];
        if (++i == period) i = 0;
      }
    }
    return {sums.begin(), sums.end()};
  }
};
INSTANTIATE_TEST_SUITE_P(, GpuLongDot, ::testing::ValuesIn(long_dots));

TEST_P(GpuLongDot, EqualsIntegerSumsPastTwoToThe31) {
  const LongDot& dot = GetParam();
  Random random(1);
  std::vector<double> pattern(period);
  for (double& value : pattern) value = static_cast<double>(random.between(-64, 255));
  const std::int64_t repeats = dot.rows * dot.columns / period + 2;
  const Buffer memory(repeats * period * 2, current_gpu());
  const View all = memory.view(Dtype::bfloat16, {repeats, period});
  copy(all, Floats(bfloat16, pattern, current_gpu()).view().expanded(all.shape()));

  const std::vector<float> expected = dots_in_integers(dot, pattern);
  for (const bool float64_is_slow : {false, true}) {
    const Memory values(std::vector<float>(dot.outputs(), NAN), current_gpu());
    const ExactPlan plan = dot.plan(all, values.view({dot.outputs()}), float64_is_slow);
    const Buffer scratch(plan.scratch.bytes, current_gpu());
    exact_on_gpu(plan, scratch.data(), nullptr);
    EXPECT_TRUE(values.read() == expected) << "float64 is slow: " << float64_is_slow;
  }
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
          with_packing(plan, [&](auto packing) {
            if constexpr (packing == Packing::tiles) {
              with_tiled_pass(plan, nullptr, check);
            } else {
              with_first_pass<packing>(plan, nullptr, check);
            }
          });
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
