#include "common/executors.hpp"
#include "exact_strategy.hpp"
#include "reduce_cases.hpp"

// These tests take each of the GPU's strategies past 2^31 elements, where 32-bit indices wrap.

namespace strideguard::testing {
namespace {

using detail::ExactPlan;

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

}  // namespace
}  // namespace strideguard::testing
