#include <numeric>
#include <set>
#include <string>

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

std::string strategy_of(const ExactPlan& plan) {
  switch (plan.packing) {
    case Packing::none:
      return plan.first.across ? "single terms down columns" : "single terms along rows";
    case Packing::rows:
      return "rows";
    case Packing::short_rows:
      return "short rows";
    case Packing::few_rows:
      return "few rows";
    case Packing::columns:
      return "columns";
    case Packing::weighted_columns:
      return "weighted columns";
    case Packing::tiles:
      break;
  }
  if (plan.tiles.rows_are_reduced) return "tiles of one output";
  if (plan.tiles.rounds() > 1) return "tiles of short rows";
  return plan.tiles.across ? "tiles down columns" : "tiles along rows";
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

/// Two matrices of normal values, and room for the dots of their rows.
template <class Real>
struct NormalRows {
  NormalRows(std::int64_t count, std::int64_t length)
      : rows(count), columns(length), x(rows * columns), y(x.size()), dots(rows) {
    std::mt19937_64 engine(rows);
    std::normal_distribution<Real> normal;
    for (Real& term : x) term = normal(engine);
    for (Real& term : y) term = normal(engine);
  }

  /// Takes from each row of x its part along that of y, so that only rounding is left of their dot.
  void project() {
    for (std::int64_t start = 0; start < rows * columns; start += columns) {
      const auto along_y = [&](const std::vector<Real>& terms) {
        return std::inner_product(&y[start], &y[start] + columns, &terms[start], 0.0L);
      };
      const long double share = along_y(x) / along_y(y);
      for (std::int64_t i = start; i < start + columns; ++i) {
        x[i] = static_cast<Real>(x[i] - share * y[i]);
      }
    }
  }

  ExactPlan plan(bool is_dot, bool float64_is_slow) {
    const View xs(x.data(), {rows, columns}, Device::host());
    const View ys(y.data(), {rows, columns}, Device::host());
    const View values(dots.data(), {rows}, Device::host());
    return detail::plan_exact(
        detail::check_reduction({&xs, is_dot ? &ys : nullptr, &values}, 1, nullptr),
        {float64_is_slow});
  }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<Real> x, y, dots;
};

std::size_t count_unsettled(const ExactPlan& plan, bool refines) {
  std::vector<std::max_align_t> scratch(plan.scratch.bytes / sizeof(std::max_align_t) + 1);
  return first_pass_on_host(plan, scratch.data(), refines).size();
}

/// The outputs of normal rows of float32 that float pairs do not settle.
std::size_t count_unsettled_by_pairs(std::int64_t rows, std::int64_t columns, bool is_dot) {
  NormalRows<float> terms(rows, columns);
  const ExactPlan plan = terms.plan(is_dot, true);
  EXPECT_TRUE(std::holds_alternative<detail::FloatPair>(plan.enclosure));
  return count_unsettled(plan, false);
}

TEST(FloatPairs, SettleNearlyAllOrdinaryOutputs) {
  EXPECT_LT(count_unsettled_by_pairs(10'000, 8, true), 10);
  EXPECT_LT(count_unsettled_by_pairs(10'000, 4, false), 10) << "of which many are ties";
  EXPECT_LT(count_unsettled_by_pairs(500, 2000, true), 5);
}

template <class Real>
void expect_cancelling_rows_to_need_the_finer_enclosure_only(bool float64_is_slow) {
  for (const auto& [rows, columns] :
       {std::pair{3000, 8}, {3000, 5}, {700, 64}, {600, 101}, {300, 1024}, {30, 4096}}) {
    NormalRows<Real> terms(rows, columns);
    terms.project();
    const ExactPlan plan = terms.plan(true, float64_is_slow);
    if (plan.first.chunks > 1) continue;
    EXPECT_GT(count_unsettled(plan, false), 0) << strategy_of(plan);
    EXPECT_EQ(count_unsettled(plan, true), 0) << strategy_of(plan);
  }
}

TEST(FinerEnclosure, SettlesRowsThatCancel) {
  expect_cancelling_rows_to_need_the_finer_enclosure_only<float>(false);
  expect_cancelling_rows_to_need_the_finer_enclosure_only<float>(true);
  expect_cancelling_rows_to_need_the_finer_enclosure_only<double>(false);
}

TEST(FinerEnclosure, ComesFirstForRowsThatOutgrowTheCaches) {
  NormalRows<float> terms(6, 50'257);
  terms.project();
  EXPECT_EQ(count_unsettled(terms.plan(true, false), false), 0);
}

using GpuFinerEnclosure = GpuTest;

// There are enough blocks for the later ones to start with the finer enclosure. In every 97th
// row, large terms of three sizes and their negatives hide the rest from that one too.
TEST_F(GpuFinerEnclosure, EqualsMpfrOnManyRowsThatCancel) {
  for (const auto& [rows, columns] : {std::pair{1'000'003, 7}, {100'003, 61}, {9001, 512}}) {
    NormalRows<float> terms(rows, columns);
    terms.project();
    std::vector<float> expected(rows);
    for (std::int64_t row = 0, i = 0; row < rows; ++row) {
      for (int k = 0; row % 97 == 0 && k < 3; ++k) {
        const std::int64_t mirrored = i + columns - 1 - k;
        terms.x[i + k] = terms.y[i + k] = terms.y[mirrored] = std::ldexp(1.0F, 120 - 35 * k);
        terms.x[mirrored] = -terms.x[i + k];
      }
      Exact exact;
      for (; i < (row + 1) * columns; ++i) exact.add_product(terms.x[i], terms.y[i]);
      expected[row] = static_cast<float>(exact.rounded(float32));
    }
    const Memory x(terms.x, current_gpu());
    const Memory y(terms.y, current_gpu());
    const Memory dots(terms.dots, current_gpu());
    const Memory<std::int64_t> count({0}, current_gpu());
    const View counter = count.view({});
    dot_into({dots.view({rows})}, x.view({rows, columns}), y.view({rows, columns}), 1,
             {.second_passes = &counter});
    EXPECT_TRUE(dots.read() == expected) << columns;
    EXPECT_EQ(count.read()[0], (rows + 96) / 97) << columns;
  }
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

/// A dot of bfloat16 matrices. Sizes and offsets are as odd as each strategy allows.
struct LongDot {
  const char* strategy;
  std::int64_t rows;
  std::int64_t columns;
  std::optional<int> axis;
  std::int64_t x_offset;
  std::int64_t y_offset;
  /// If there are none, the strides are dense.
  std::optional<std::array<std::int64_t, 2>> x_strides{};
  std::optional<std::array<std::int64_t, 2>> y_strides{};

  std::array<std::int64_t, 2> strides(int input) const {
    return (input == 0 ? x_strides : y_strides).value_or(std::array<std::int64_t, 2>{columns, 1});
  }
  /// The elements that the longer of the two spans.
  std::int64_t span() const {
    const auto last = [&](int i) {
      return (rows - 1) * strides(i)[0] + (columns - 1) * strides(i)[1];
    };
    return std::max(x_offset + last(0), y_offset + last(1)) + 1;
  }
  Dims kept() const { return axis ? Dims{axis == 1 ? rows : columns} : Dims{}; }
  std::int64_t outputs() const { return axis ? kept()[0] : 1; }
  ExactPlan plan(const View& memory, const View& values, bool float64_is_slow) const {
    const View x = memory.as_strided({rows, columns}, {strides(0)[0], strides(0)[1]}, x_offset);
    const View y = memory.as_strided({rows, columns}, {strides(1)[0], strides(1)[1]}, y_offset);
    return detail::plan_exact(detail::check_reduction({&x, &y, &values}, axis, nullptr),
                              {float64_is_slow});
  }
};

void PrintTo(const LongDot& dot, std::ostream* out) {
  *out << dot.strategy << ", " << dot.rows << " by " << dot.columns;
}

constexpr std::array long_dots{
    LongDot{"rows", 1, (1L << 31) + 4101, 1, 8, 24},
    LongDot{"rows", 46'349, 46'360, 1, 8, 24},
    LongDot{"short rows", (1L << 28) + 1001, 8, 1, 8, 24},
    LongDot{"few rows", 3, 4104, 1, 8, 24, {{(1L << 30) + 8, 1}}, {{(1L << 30) + 24, 1}}},
    LongDot{"columns", 46'349, 46'356, 0, 4, 12},
    LongDot{"weighted columns", 46'349, 46'356, 0, 4, 13, {}, {{3, 0}}},
    LongDot{"tiles along rows", 1, (1L << 31) + 4101, 1, 3, 9},
    LongDot{"tiles along rows", 46'349, 46'351, 1, 3, 9},
    LongDot{"tiles along rows", 46'353, 46'351, 1, 3, 9, {}, {{1, 46'353}}},
    LongDot{"tiles of one output", 46'349, 46'351, all_axes, 3, 9, {}, {{1, 46'349}}},
    LongDot{"tiles of short rows", (1L << 28) + 1001, 9, 1, 3, 9},
    LongDot{"tiles down columns", 46'349, 46'351, 0, 3, 9},
    LongDot{"single terms along rows", 46'349, 46'351, 1, 3, 9, {{41, 37}}, {{43, 31}}},
    LongDot{"single terms down columns", 46'349, 46'351, 0, 3, 9, {{41, 37}}, {{43, 31}}}};

TEST(ExactPlan, BypassesTheL1CacheOnlyWhereNothingIsReadTwice) {
  EXPECT_TRUE(plan_for(paper({1000, 4096}), 1, Dtype::float32).reads_once);
  EXPECT_TRUE(plan_for(paper({1000, 4096}), 0, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1 << 20, 12}), 1, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1000, 4096}, {0, 1}), 1, Dtype::float32).reads_once);
  EXPECT_FALSE(plan_for(paper({1000, 4096}, {0, 1}), 0, Dtype::float32).reads_once);
}

TEST(ExactPlan, KeepsItsStrategyPastTwoToThe31) {
  for (const LongDot& dot : long_dots) {
    EXPECT_GT(std::max(dot.rows * dot.columns, dot.span()), 1L << 31);
    const View memory = paper({1L << 32}, {1}, Dtype::bfloat16);
    const View values = paper(dot.kept(), contiguous_strides(dot.kept()), Dtype::float32, 1L << 60);
    EXPECT_EQ(strategy_of(dot.plan(memory, values, false)), dot.strategy)
        << ::testing::PrintToString(dot);
  }
}

class GpuLongDot : public GpuTest, public ::testing::WithParamInterface<LongDot> {
 protected:
  /// The inputs repeat integers, at a prime distance that no wrapped index keeps.
  static constexpr std::int64_t period = 4099;

  static std::vector<float> dots_in_integers(const LongDot& dot,
                                             const std::vector<double>& pattern) {
    std::vector<int> values(pattern.begin(), pattern.end());
    const std::int64_t x_step = dot.strides(0)[1] % period;
    const std::int64_t y_step = dot.strides(1)[1] % period;
    std::vector<std::int64_t> sums(dot.outputs());
    for (std::int64_t row = 0; row < dot.rows; ++row) {
      std::int64_t x = (dot.x_offset + row * dot.strides(0)[0]) % period;
      std::int64_t y = (dot.y_offset + row * dot.strides(1)[0]) % period;
      std::int64_t along_row = 0;
      for (std::int64_t column = 0; column < dot.columns; ++column) {
        const int product = values[x] * values[y];
        along_row += product;
        if (dot.axis == 0) sums[column] += product;
        x += x_step - (x + x_step >= period ? period : 0);
        y += y_step - (y + y_step >= period ? period : 0);
      }
      if (dot.axis != 0) sums[dot.axis ? row : 0] += along_row;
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
  const std::int64_t repeats = dot.span() / period + 1;
  const Buffer memory(repeats * period * 2, current_gpu());
  const View all = memory.view(Dtype::bfloat16, {repeats, period});
  copy(all, Floats(bfloat16, pattern, current_gpu()).view().expanded(all.shape()));

  const std::vector<float> expected = dots_in_integers(dot, pattern);
  for (const bool float64_is_slow : {false, true}) {
    const Memory values(std::vector<float>(dot.outputs(), NAN), current_gpu());
    const ExactPlan plan = dot.plan(all, values.view(dot.kept()), float64_is_slow);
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
