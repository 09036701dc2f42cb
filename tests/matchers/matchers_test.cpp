#include <strideguard/matchers.hpp>

#include "support/findings.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {
namespace {

using matchers::explained_by_rounding;
using matchers::within_ulps;

constexpr std::int64_t rows = 2048;
constexpr std::int64_t columns = 8;

/// Row sums of float64 products, where x is transposed in memory.
class Matchers : public BackendTest {
 protected:
  Matchers() {
    Random random(1);
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      x.push_back(std::ldexp(static_cast<double>(random.between(-(1L << 53), 1L << 53)), -53));
      y.push_back(std::ldexp(static_cast<double>(random.between(-(1L << 53), 1L << 53)), -53));
    }
  }

  template <class Step>
  std::vector<double> row_sums(const Step& step) const {
    std::vector<double> sums(rows);
    for (std::int64_t i = 0; i < rows * columns; ++i)
      sums[i / columns] = step(i, sums[i / columns]);
    return sums;
  }
  std::vector<double> fused() const {
    return row_sums([&](std::int64_t i, double sum) { return std::fma(x[i], y[i], sum); });
  }

  /// Empty if it matches.
  template <class MakeMatcher>
  std::string failure(const std::vector<double>& result, const MakeMatcher& make) const {
    const Floats xs(float64, {{rows, columns}, {1, rows}, 0, rows * columns}, x, device());
    const Floats ys(float64, {{rows, columns}, {columns, 1}, 0, rows * columns}, y, device());
    ::testing::StringMatchResultListener listener;
    const bool matches =
        ::testing::ExplainMatchResult(make(exact_dot(xs.view(), ys.view(), 1)),
                                      Floats(float64, result, device()).view(), &listener);
    return matches ? "" : listener.str();
  }
  std::string unexplained(const std::vector<double>& result, Summation summation = {}) const {
    return failure(result,
                   [&](const auto& sums) { return explained_by_rounding(sums, summation); });
  }
  std::string beyond(int ulps, const std::vector<double>& result) const {
    return failure(result, [&](const auto& sums) { return within_ulps(ulps, sums); });
  }

  std::vector<double> x;
  std::vector<double> y;
};
STRIDEGUARD_ON_BOTH_BACKENDS(Matchers);

TEST_P(Matchers, RowSumsWithAndWithoutFusingAreRoundingOnly) {
  const std::vector<double> unfused = row_sums([&](std::int64_t i, double sum) {
    const volatile double product = x[i] * y[i];
    return sum + product;
  });
  ASSERT_NE(fused(), unfused);
  EXPECT_EQ(unexplained(fused()), "");
  EXPECT_EQ(unexplained(unfused), "");
}

TEST_P(Matchers, ADroppedElementIsNot) {
  const std::vector<double> dropped = row_sums([&](std::int64_t i, double sum) {
    return i == 77 * columns + 3 ? sum : std::fma(x[i], y[i], sum);
  });
  EXPECT_THAT(
      unexplained(dropped),
      ::testing::AllOf(HasSubstr("not explained by rounding: 1 of 2048"), HasSubstr("Element [77]"),
                       HasSubstr("ulps"), HasSubstr("condition number")));
  EXPECT_THAT(beyond(1 << 20, dropped), HasSubstr("is not explained by rounding:\n  Element [77]"));
}

TEST_P(Matchers, AFlatReadOfAStridedInputIsNot) {
  const std::vector<double> flat = row_sums([&](std::int64_t i, double sum) {
    return std::fma(x[i % rows * columns + i / rows], y[i], sum);
  });
  EXPECT_THAT(unexplained(flat), HasSubstr("not explained by rounding: 2048 of 2048"));
}

TEST_P(Matchers, AnAccumulatorThatHidesATermFailsAsInconclusive) {
  // Each product is below the least float16, so such an accumulator may lose any of them.
  x.assign(x.size(), 0x1p-13);
  y.assign(y.size(), 0x1p-13);
  EXPECT_EQ(unexplained(fused(), {Dtype::float16}), "");
  const std::vector<double> zeros(rows);
  EXPECT_THAT(unexplained(zeros, {Dtype::float16}), HasSubstr("inconclusive"));
  EXPECT_THAT(unexplained(zeros, {Dtype::float32}), HasSubstr("not explained"));
}

TEST_P(Matchers, CountUlpsFromTheCorrectlyRoundedSum) {
  std::vector<double> result;
  for (std::int64_t row = 0; row < rows; ++row) {
    Exact exact;
    for (std::int64_t i = row * columns; i < (row + 1) * columns; ++i)
      exact.add_product(x[i], y[i]);
    result.push_back(exact.rounded(float64));
  }
  EXPECT_EQ(beyond(0, result), "");
  result[5] = std::nextafter(std::nextafter(result[5], 0), 0);
  EXPECT_EQ(beyond(2, result), "");
  EXPECT_THAT(beyond(1, result), ::testing::AllOf(HasSubstr("is rounding only:\n  Element [5]"),
                                                  HasSubstr("or 2 ulps")));
  result[6] = NAN;
  EXPECT_THAT(beyond(INT32_MAX, result), HasSubstr("Element [6] is nan"));
}

}  // namespace
}  // namespace strideguard::testing
