#include <strideguard/precision.hpp>

#include "hard_terms.hpp"
#include "support/findings.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {
namespace {

using enum Explanation;

class Precision : public BackendTest {
 protected:
  static Comparison compare_dot(double result, const Format& format, const Terms& terms,
                                const Summation& summation = {}) {
    return compare(Floats(format, {result}, device()).view(),
                   exact_dot(Floats(format, terms.x, device()).view(),
                             Floats(format, terms.y, device()).view()),
                   summation);
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(Precision);

Terms draw(int seed, const Format& format, Data data, std::int64_t count) {
  Random random(seed);
  return TermDrawer(random, {format, format, format, true}).draw(data, count);
}

/// a * b + c, rounded once.
double fused(const Format& format, double a, double b, double c) {
  Exact exact(c);
  exact.add_product(a, b);
  return exact.rounded(format);
}

/// Adds runs of this length in turn, and those as a tree.
double summed(const Terms& terms, const Format& accumulator, std::size_t run, bool fuses) {
  std::vector<double> sums((terms.x.size() + run - 1) / run);
  for (std::size_t i = 0; i < terms.x.size(); ++i) {
    const double x = accumulator.nearest(terms.x[i]);
    const double y = accumulator.nearest(terms.y[i]);
    double& sum = sums[i / run];
    sum = fuses ? fused(accumulator, x, y, sum)
                : fused(accumulator, fused(accumulator, x, y, 0), 1, sum);
  }
  for (std::size_t step = 1; step < sums.size(); step *= 2) {
    for (std::size_t i = 0; i + step < sums.size(); i += 2 * step) {
      sums[i] = fused(accumulator, sums[i], 1, sums[i + step]);
    }
  }
  return sums[0];
}

TEST_P(Precision, NeverAccusesAnHonestSum) {
  int conclusive = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const Format& format = all_formats[seed % 4];
    const Data data =
        random.pick({Data::ordinary, Data::positive, Data::cancelling, Data::underflowing});
    const bool may_narrow = data == Data::ordinary || data == Data::positive;
    const Format& accumulator = may_narrow ? all_formats[random.between(0, 3)] : format;
    const Terms terms = draw(seed, format, data, random.pick({1, 2, 3, 8, 64, 256}));
    const int run = random.pick({1, 4, 256});
    const double result = format.nearest(summed(terms, accumulator, run, random.one_in(2)));
    const int depth = run - 1 + static_cast<int>(std::bit_width((terms.x.size() - 1) / run));
    const Comparison comparison = compare_dot(result, format, terms, {accumulator.dtype, depth});
    ASSERT_NE(comparison.explanation(), not_explained) << seed << "\n" << to_string(comparison);
    conclusive += comparison.explanation() == rounding_only ? 1 : 0;
  }
  EXPECT_GT(conclusive, 1000);
}

// Each addition loses all of its term, which is as bad as rounding gets. A plain loop does that.
TEST_P(Precision, AllowsTheWorstOrderAndLittleMore) {
  Terms terms{std::vector(101, 0x1p-24), std::vector(101, 1.0)};
  terms.x[0] = 1;
  ASSERT_EQ(summed(terms, float32, 101, true), 1);
  EXPECT_EQ(compare_dot(1, float32, terms).explanation(), rounding_only);
  EXPECT_EQ(compare_dot(1 - 3 * 0x1p-24, float32, terms).explanation(), not_explained);
  EXPECT_EQ(compare_dot(1, float32, terms, {.depth = 7}).explanation(), not_explained);
  EXPECT_EQ(compare_dot(1, float32, terms, {Dtype::float64}).explanation(), not_explained);
}

TEST_P(Precision, AMissingTermShowsWhereTheProvenBoundWouldHideIt) {
  const Terms ones{std::vector(20'000, 1.0), std::vector(20'000, 1.0)};
  EXPECT_EQ(compare_dot(20'000, float32, ones).explanation(), rounding_only);
  const Comparison comparison = compare_dot(19'999, float32, ones);
  EXPECT_EQ(comparison.explanation(), not_explained);
  EXPECT_GT(comparison.worst.allowed, 20);
}

TEST_P(Precision, AnErrorAsLargeAsATermIsInconclusiveUntilTheDepthIsStated) {
  const Terms ones{std::vector(200'000, 1.0), std::vector(200'000, 1.0)};
  EXPECT_EQ(compare_dot(200'000, float32, ones).explanation(), rounding_only);
  EXPECT_EQ(compare_dot(199'999, float32, ones).explanation(), inconclusive);
  EXPECT_EQ(compare_dot(199'999, float32, ones, {.depth = 18}).explanation(), not_explained);
}

// The errors of equal terms all go one way, against the assumption of the statistical limit.
TEST_P(Precision, EqualTermsPassInEveryOrder) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const double term = float32.nearest(static_cast<double>(random.between(1, 1000)) / 997);
    const auto count = static_cast<std::size_t>(random.between(50, 3000));
    const Terms terms{std::vector(count, term), std::vector(count, 1.0)};
    const double result = summed(terms, float32, random.pick({7, 64, 500, 3000}), true);
    ASSERT_EQ(compare_dot(result, float32, terms).explanation(), rounding_only) << seed;
  }
}

// PyTorch's (x * y).sum() stores the products before it adds them in float32.
TEST_P(Precision, ProductsMayBeInTheInputsDtypeUnlessAnAccumulatorIsStated) {
  const Terms terms{{1 + 0x1p-7, -1 - 0x1p-6}, {1 + 0x1p-7, 1}};
  EXPECT_EQ(compare_dot(0, bfloat16, terms).explanation(), rounding_only);
  EXPECT_EQ(compare_dot(0, bfloat16, terms, {Dtype::float32}).explanation(), not_explained);
}

TEST_P(Precision, NamesANarrowerSummationThatCouldBeSoFarOff) {
  const Terms rounded{{1 + 0x1p-7, -1 - 0x1p-6}, {1 + 0x1p-7, 1}};
  EXPECT_THAT(to_string(compare_dot(0, bfloat16, rounded, {Dtype::float32})),
              HasSubstr("rounds its products to bfloat16"));
  EXPECT_EQ(compare_dot(0, bfloat16, rounded, {Dtype::float32, 1, Dtype::bfloat16}).explanation(),
            rounding_only);
  EXPECT_FALSE(compare_dot(1, bfloat16, rounded, {Dtype::float32}).alternative);

  const Terms ones{std::vector(300, 1.0), std::vector(300, 1.0)};
  EXPECT_THAT(to_string(compare_dot(summed(ones, bfloat16, 300, true), bfloat16, ones)),
              HasSubstr("rounds its sums to bfloat16"));
}

TEST_P(Precision, RaisesADepthThatNoTreeHas) {
  const Terms terms = draw(1, float32, Data::positive, 1000);
  const Comparison comparison =
      compare_dot(summed(terms, float32, 1, false), float32, terms, {.depth = 0});
  EXPECT_EQ(comparison.summation.depth, 10);
  EXPECT_EQ(comparison.explanation(), rounding_only);
}

TEST_P(Precision, ZerosCountNeitherAsTypicalTermsNorAsAdditions) {
  Terms sparse{std::vector(100'000, 0.0), std::vector(100'000, 1.0)};
  for (int i = 0; i < 20; ++i) sparse.x[5000L * i] = 3;
  EXPECT_EQ(compare_dot(60, float32, sparse).explanation(), rounding_only);
  EXPECT_EQ(compare_dot(57, float32, sparse).worst.typical_term, 3);
  EXPECT_EQ(compare_dot(60 - 0x1p-10, float32, sparse).explanation(), not_explained);
}

TEST_P(Precision, AShortSumThatIsSkewedByChanceLeavesTheRestConclusive) {
  const Floats terms(float32, {1, 0x1p-30, 0x1p-30, 1, 1, 1, 1, 1, 1}, device());
  const Floats result(float32, {1, 3, 3}, device());
  const ExactSums sums = exact_sum(terms.view().as_strided({3, 3}, {3, 1}), 1);
  EXPECT_EQ(compare(result.view(), sums).explanation(), rounding_only);
}

TEST_P(Precision, OverflowAndUnderflowOnTheWayAreNeitherBlamedNorAnExcuse) {
  const auto judged = [](double result, const Format& format, const Terms& terms,
                         const Summation& summation = {}) {
    return compare_dot(result, format, terms, summation).explanation();
  };
  EXPECT_EQ(judged(42, float64, {{1e308, -1e308, 5}, {1, 1, 1}}), inconclusive);
  EXPECT_EQ(judged(NAN, float64, {{1e200, -2e200}, {1e200, 1e200}}), inconclusive);
  EXPECT_EQ(judged(HUGE_VAL, float64, {{1e200, -2e200}, {1e200, 1e200}}), inconclusive);
  EXPECT_EQ(judged(NAN, float32, {{-0x1.8p127, -0x1.8p127, HUGE_VAL}, {1, 1, 1}}), inconclusive);

  const Terms tiny{std::vector(4, float32.nearest(1e-6)), std::vector(4, 1000.0)};
  EXPECT_EQ(judged(summed(tiny, float16, 4, false), float32, tiny, {Dtype::float16}),
            rounding_only);
  const Terms huge{{0x1p17}, {0x1p-10}};
  EXPECT_EQ(judged(HUGE_VAL, float32, huge, {Dtype::float16}), inconclusive);
  EXPECT_EQ(judged(HUGE_VAL, float32, huge), not_explained);
}

TEST_P(Precision, JudgesInfinitiesNansAndZeros) {
  const auto judged = [](double result, const std::vector<double>& x) {
    return compare_dot(result, float32, {x, std::vector(x.size(), 1.0)}).explanation();
  };
  const double large = float32.largest();
  EXPECT_EQ(judged(NAN, {1, NAN}), rounding_only);
  EXPECT_EQ(judged(HUGE_VAL, {large, large}), rounding_only);
  EXPECT_EQ(judged(HUGE_VAL, {large, large, -large}), inconclusive);
  EXPECT_EQ(judged(1, {large, large}), not_explained);
  EXPECT_EQ(judged(NAN, {1, 2}), not_explained);
  EXPECT_EQ(judged(HUGE_VAL, {1, 2}), not_explained);
  EXPECT_EQ(judged(1, {1, NAN}), not_explained);
  EXPECT_EQ(judged(-HUGE_VAL, {1, HUGE_VAL}), not_explained);
  EXPECT_EQ(judged(large, {1, HUGE_VAL}), not_explained);
  EXPECT_EQ(judged(-0.0, {0, 0}), rounding_only);
  EXPECT_EQ(judged(0, {}), rounding_only);
  EXPECT_EQ(judged(1e-30, {0, 0}), not_explained);
}

TEST_P(Precision, ReportsTheWorstElementAndTheOneMostUlpsOff) {
  const Floats terms(float32, {1, 2, 3, -1, 1024, -1023, 5, 5}, device());
  const Floats result(float32, {3, 2, 1 + 0x1p-14, 10 - 0x1p-17}, device());
  const ExactSums sums = exact_sum(terms.view().as_strided({2, 2, 2}, {4, 2, 1}).reversed(2), -1);
  const Comparison comparison = compare(result.view().as_strided({2, 2}, {2, 1}), sums);
  EXPECT_EQ(comparison.not_explained, 1);
  EXPECT_EQ(comparison.worst.index, (Dims{1, 1}));
  EXPECT_EQ(comparison.worst.ulps, 8);
  EXPECT_EQ(comparison.most_ulps.index, (Dims{1, 0}));
  EXPECT_EQ(comparison.most_ulps.ulps, 512);
  EXPECT_EQ(comparison.most_ulps.explanation, rounding_only);
  EXPECT_THAT(condition_numbers(sums), ElementsAre(1, 2, 2047, 1));
  EXPECT_EQ(to_string(comparison),
            "not explained by rounding: 1 of 4 elements. The worst:\n"
            "  Element [1, 1] is 9.999992, and the exact float32 sum is 10.\n"
            "  The error is 7.6e-06, or 8 ulps. The condition number is 1.\n"
            "  Summing 2 terms in float32 in any order can be off by 6e-07 at most.\n"
            "  The errors lie in row 1 and column 1. Each mark is an element: # if it fails.\n"
            "    0 ..\n"
            "    1 .#");
}

TEST(PrecisionRefuses, AResultOrSummationThatDoesNotFit) {
  const ExactSums sums = exact_sum(paper({2, 3}), 1);
  const auto says = [](const char* text) {
    return ThrowsMessage<InvalidArgument>(HasSubstr(text));
  };
  EXPECT_THAT([&] { compare(paper({3}), sums); }, says("shape [3], and the sums [2]"));
  EXPECT_THAT([&] { compare(paper({2}, {1}, Dtype::int32), sums); }, says("the result is int32"));
  EXPECT_THAT([&] { compare(paper({2}, {1}, Dtype::float32, 0), sums); }, says("its storage"));
  EXPECT_THAT([&] { compare(paper({2}), sums, {Dtype::int32}); }, says("not to int32"));
  EXPECT_THAT([&] { compare(paper({2}), sums, {.depth = -1}); }, says("depth of -1"));
}

}  // namespace
}  // namespace strideguard::testing
