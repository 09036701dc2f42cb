#include "reduce/exact/host/exact.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "published_sums.hpp"
#include "reduce_cases.hpp"
#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

class ExactMethod : public BackendTest {
 protected:
  static double sum_of(const Format& format, const std::vector<double>& x,
                       std::optional<Dtype> dtype = {}) {
    return sum(Floats(format, x, device()).view(), {.dtype = dtype}).value;
  }
  static double dot_of(const Format& format, const Terms& terms) {
    return dot(Floats(format, terms.x, device()).view(), Floats(format, terms.y, device()).view())
        .value;
  }

  struct Counted {
    std::vector<double> values;
    std::int64_t second_passes;
  };
  /// Along one axis of matrices.
  static Counted counted_dot(const View& x, const View& y, int axis, const Format& format) {
    const std::int64_t outputs = x.shape()[1 - axis];
    const Floats values(format, std::vector<double>(outputs, NAN), device());
    const Memory<std::int64_t> count({0}, device());
    const View counter = count.view({});
    dot_into({values.view()}, x, y, axis, {.second_passes = &counter});
    return {values.values(), count.read()[0]};
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(ExactMethod);

View matrix(const Floats& floats, std::int64_t rows, std::int64_t columns) {
  return floats.view().as_strided({rows, columns}, {columns, 1});
}

Terms draw_terms(int seed, const Format& format, Data data, std::int64_t count) {
  Random random(seed);
  return TermDrawer(random, {format, format, format, true}).draw(data, count);
}

double rounded_dot(const Terms& terms, const Format& format) {
  Exact exact;
  for (std::size_t i = 0; i < terms.x.size(); ++i) exact.add_product(terms.x[i], terms.y[i]);
  return exact.rounded(format);
}

TEST_P(ExactMethod, EqualsMpfr) {
  RandomReduction::Tally tally;
  for (int seed = 0; seed < (is_thorough() ? 20'000 : 1500); ++seed) {
    const RandomReduction test(seed);
    ASSERT_TRUE(test.is_exact(test.run(Method::exact, device()), tally)) << "seed " << seed;
  }
  EXPECT_GT(tally.ties, 1000);
  EXPECT_GT(tally.subnormals, 1000);
  EXPECT_GT(tally.largest, 100);
  EXPECT_GT(tally.overflows, 100);
}

TEST_P(ExactMethod, GivesThePublishedSumsInAnyOrder) {
  std::vector<PublishedSum> sums = published_sums();
  if (sums.empty()) GTEST_SKIP() << "STRIDEGUARD_TEST_DATA is not set";
  for (auto& [id, format, is_dot, terms, expected] : sums) {
    for (int order = 0; order < 30; ++order) {
      EXPECT_PRED2(same_value, is_dot ? dot_of(format, terms) : sum_of(format, terms.x), expected)
          << id << ", order " << order;
      if (order == 20) {  // From here on, the terms fall to different lanes and chunks.
        terms.x.resize(100'000, 0);
        terms.y.resize(100'000, 1);
      }
      Random(order).shuffle(terms.x);
      Random(order).shuffle(terms.y);
    }
  }
}

TEST_P(ExactMethod, RoundsOnceToAChosenDtype) {
  // By way of float32 or float64, each would become a tie, and then round down to even.
  EXPECT_EQ(sum_of(float32, {1, 0x1p-8, 0x1p-100}, Dtype::bfloat16), 1 + 0x1p-7);
  EXPECT_EQ(sum_of(float32, {1, 0x1p-11, 0x1p-30}, Dtype::float16), 1 + 0x1p-10);
  EXPECT_EQ(sum_of(float64, {1, 0x1p-24, 0x1p-100}, Dtype::float32), 1 + 0x1p-23);
  EXPECT_EQ(sum_of(float16, {2048, 0x1p-24}, Dtype::float64), 2048 + 0x1p-24);
}

TEST_P(ExactMethod, SurvivesProductsThatOverflowOrUnderflow) {
  EXPECT_EQ(dot_of(float64, {{0x1p1000, 3, -0x1p1000}, {0x1p1000, 1, 0x1p1000}}), 3);
  EXPECT_EQ(dot_of(float64, {std::vector(1000, 0x1p-538), std::vector(1000, 0x1p-538)}),
            250 * 0x1p-1074);
  EXPECT_EQ(dot_of(float64, {{1, 0x1p-53, 0x1p-1074}, {1, 1, 0x1p-1074}}), 1 + 0x1p-52);
  EXPECT_EQ(dot_of(float16, {{60000, 1, -60000}, {60000, 1, 60000}}), 1);
  EXPECT_EQ(dot_of(float64, {{0x1p1000, -HUGE_VAL}, {0x1p1000, 1}}), -HUGE_VAL);
}

TEST_P(ExactMethod, GivesANegativeZeroOnlyForANegativeSum) {
  for (const Format& format : all_formats) {
    EXPECT_PRED2(same_value, sum_of(format, {}), 0.0);
    EXPECT_PRED2(same_value, sum_of(format, {-0.0, -0.0}), 0.0);
    EXPECT_PRED2(same_value, sum_of(format, {-1, 1}), 0.0);
    EXPECT_PRED2(same_value, dot_of(format, {{-format.smallest()}, {format.smallest()}}), -0.0);
  }
}

// A large term and its negative hide the rest from any enclosure.
TEST_P(ExactMethod, TakesTheSecondPassForJustTheOutputsThatNeedIt) {
  for (const Format& format : {bfloat16, float32, float64}) {
    for (const auto& [outputs, length] :
         {std::pair{1, 600'000}, {7, 70'001}, {300, 2000}, {999, 8}}) {
      Terms rows;
      std::vector<double> expected;
      for (int output = 0; output < outputs; ++output) {
        Terms row = draw_terms(output, format, Data::positive, length);
        for (int i = 0; output % 3 == 0 && i < 3; ++i) {
          row.x[i] = row.y[i] = row.y[length - 1 - i] = std::ldexp(1, 120 - 35 * i);
          row.x[length - 1 - i] = -row.x[i];
        }
        expected.push_back(rounded_dot(row, format));
        rows.x.insert(rows.x.end(), row.x.begin(), row.x.end());
        rows.y.insert(rows.y.end(), row.y.begin(), row.y.end());
      }
      for (const Dims& strides : {Dims{length, 1}, Dims{1, outputs}}) {
        const Placement place{{outputs, length}, strides, 0, std::ssize(rows.x)};
        const Floats x(format, place, rows.x, device());
        const Floats y(format, place, rows.y, device());
        const Counted counted = counted_dot(x.view(), y.view(), 1, format);
        EXPECT_EQ(counted.values, expected) << to_string(x.view());
        EXPECT_EQ(counted.second_passes, (outputs + 2) / 3) << to_string(x.view());
      }
    }
  }
}

TEST_P(ExactMethod, SettlesTiesAndZerosInTheFirstPass) {
  constexpr int rows = 4000;
  for (const Format& format : all_formats) {
    Terms terms = draw_terms(1, format, Data::ordinary, rows * 8L);
    std::fill_n(terms.x.begin(), 80, 0);
    const Floats x(format, terms.x, device());
    const Floats ones(format, std::vector(rows * 8L, 1.0), device());
    int ties = 0;
    for (int row = 0; row < rows; ++row) {
      Exact exact;
      for (int i = 0; i < 8; ++i) exact.add_product(terms.x[row * 8 + i], 1);
      ties += exact.is_tie(format) ? 1 : 0;
    }
    EXPECT_GT(ties, rows / 100);
    EXPECT_EQ(counted_dot(matrix(x, rows, 8), matrix(ones, rows, 8), 1, format).second_passes, 0);
  }
}

TEST_P(ExactMethod, GivesEqualBitsForEveryLayoutAndThreadCount) {
  const Dims shape{70, 130, 120};
  const std::int64_t count = paper(shape).count();
  for (const Format& format : {bfloat16, float32, float64}) {
    for (const Data data : {Data::ordinary, Data::tie}) {
      const Terms terms = draw_terms(2, format, data, count);
      std::vector<std::vector<double>> on_the_host;
      Random random(3);
      for (const int threads : {0, 1, 2, 3, 4}) {
        const Device where = threads == 0 ? Device::host() : device();
        const Placement place = threads == 0 ? Placement{shape, contiguous_strides(shape), 0, count}
                                             : random_placement(random, shape, true);
        const Floats x(format, place, terms.x, where);
        const Floats y(format, place, terms.y, where);
        std::vector<std::vector<double>> results;
        for (const auto& [axes, kept] :
             {std::pair<ReducedAxes, Dims>{all_axes, {}}, {{0, 2}, {130}}, {2, {70, 130}}}) {
          const Floats values(format, {kept, contiguous_strides(kept), 0, 9100}, {}, where);
          dot_into({values.view()}, x.view(), y.view(), axes, {.threads = threads});
          results.push_back(values.values());
        }
        if (threads == 0) on_the_host = results;
        EXPECT_EQ(results[0][0], rounded_dot(terms, format));
        for (std::size_t i = 0; i < results.size(); ++i) {
          EXPECT_TRUE(std::ranges::equal(results[i], on_the_host[i], same_value))
              << to_string(x.view()) << ", " << threads << " threads, reduction " << i;
        }
      }
    }
  }
}

TEST_P(ExactMethod, CountsPast32Bits) {
  // Each row cancels, so the second pass must go the distance too. Unlike a GPU, the host takes
  // that pass slowly.
  constexpr std::int64_t length = 4099;
  const bool cancels = device() != Device::host() || is_thorough();
  const Terms row = draw_terms(4, float32, cancels ? Data::cancelling : Data::ordinary, length);
  const std::int64_t repeats = (cancels ? 1L << 32 : 1L << 31) / length + 7;
  Exact exact;
  for (std::int64_t i = 0; i < length; ++i) exact.add_product(row.x[i], row.y[i]);
  exact.multiply(repeats);
  const Floats x(float32, row.x, device());
  const Floats y(float32, row.y, device());
  EXPECT_EQ(dot(x.view().expanded({repeats, length}), y.view()).value, exact.rounded(float32));
}

using GpuExactMethod = GpuTest;

TEST_F(GpuExactMethod, ReadsAndWritesPast32Bits) {
  constexpr std::int64_t length = 4096;
  constexpr std::int64_t rows = (1L << 32) / length + 3;
  const Terms row = draw_terms(5, bfloat16, Data::ordinary, length);
  const Buffer memory(rows * length * 2, current_gpu());
  const View x = memory.view(Dtype::bfloat16, {rows, length});
  copy(x, Floats(bfloat16, row.x, current_gpu()).view().expanded(x.shape()));
  const std::vector<double> last{3, 0x1p-70, -5};
  copy(x.as_strided({3}, {1}, x.count() - 3), Floats(bfloat16, last, current_gpu()).view());
  Exact exact;
  for (const double value : row.x) exact.add_product(value, 1);
  exact.multiply(rows);
  for (int i = 0; i < 3; ++i) {
    exact.add_product(row.x[length - 3 + i], -1);
    exact.add_product(last[i], 1);
  }
  EXPECT_EQ(sum(x, {.dtype = Dtype::float64}).value, exact.rounded(float64));
  EXPECT_EQ(sum(x.reversed(1), {.dtype = Dtype::float32}).value, exact.rounded(float32));

  Exact of_whole_rows;
  for (const double value : row.x) of_whole_rows.add_product(value, value);
  of_whole_rows.multiply(rows - 3);
  const View two_to_the_32 = x.sliced(0, 0, rows - 3);
  EXPECT_EQ(dot(two_to_the_32, two_to_the_32).value, of_whole_rows.rounded(bfloat16));

  // More than 2^31 outputs, the last two of which have those three among their terms.
  const std::int64_t pairs = x.count() / 2;
  const Buffer sums(pairs * 2, current_gpu());
  const View values = sums.view(Dtype::bfloat16, {pairs});
  sum_into({values}, x.as_strided({pairs, 2}, {2, 1}), 1);
  const Floats fetched(bfloat16, {0, 0}, current_gpu());
  copy(fetched.view(), values.sliced(0, pairs - 2, pairs));
  EXPECT_THAT(fetched.values(), ElementsAre(bfloat16.nearest(row.x[length - 4] + 3), -5));
}

TEST(HostExactMethod, EqualsMpfrWithEachInstructionSet) {
  for (const detail::TileKernels& kernels : detail::tile_kernels()) {
    RandomReduction::Tally tally;
    for (int seed = 2000; seed < 2360; ++seed) {
      const RandomReduction test(seed);
      const auto outcome = test.run(Device::host(), [&](const detail::ReduceOperands& operands) {
        detail::exact_on_host(detail::check_reduction(operands, test.axes, nullptr),
                              {.kernels = &kernels});
      });
      ASSERT_TRUE(test.is_exact(outcome, tally)) << kernels.instruction_set << ", seed " << seed;
    }
  }
}

TEST(HostExactMethod, WidensEveryFloat16WithEachInstructionSet) {
  for (const detail::TileKernels& kernels : detail::tile_kernels()) {
    for (std::uint32_t code = 0; code < 1 << 16; ++code) {
      detail::Tile tile;
      kernels.widen(reinterpret_cast<const std::byte*>(&code), 2, Dtype::float16, 1, tile);
      ASSERT_PRED2(same_value, tile[0], float16.value_of(code)) << kernels.instruction_set;
    }
  }
}

TEST(HostExactMethod, WorksAfterAFork) {
  const std::vector<float> halves(1 << 21, 0.5F);
  const auto is_right = [&] {
    return sum(view(std::span(halves), Device::host()), {.threads = 4}).value == 1 << 20;
  };
  ASSERT_TRUE(is_right());
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);  // A hang fails the test.
    _exit(is_right() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace strideguard::testing
