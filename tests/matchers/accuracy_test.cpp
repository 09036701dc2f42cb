#include <strideguard/matchers.hpp>

#include "support/findings.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {
namespace {

constexpr std::int64_t side = 48;
constexpr std::int64_t inner = 200;

class RealKernels : public BackendTest {
 protected:
  static std::vector<double> drawn(std::int64_t count, int seed) {
    Random random(seed);
    std::vector<double> values(count);
    for (double& value : values) {
      value = bfloat16.nearest(static_cast<double>(random.between(-4000, 4000)) / 1000);
    }
    return values;
  }

  static Floats matrix(const Format& format, std::vector<double> values, std::int64_t columns) {
    for (double& value : values) value = format.nearest(value);
    const std::int64_t count = std::ssize(values);
    return {format, {{count / columns, columns}, {columns, 1}, 0, count}, values, device()};
  }

  /// It is empty if the result matches.
  static std::string complaint(const Floats& result,
                               const ::testing::Matcher<const View&>& matcher) {
    ::testing::StringMatchResultListener listener;
    return matcher.MatchAndExplain(result.view(), &listener) ? "" : listener.str();
  }

  /// x / sqrt(the sum of a row's squares / divisor), with each step rounded to `format`.
  static std::vector<double> rms_norm(const std::vector<double>& x, const Format& format,
                                      double divisor) {
    std::vector<double> out(x.size());
    for (std::size_t row = 0; row < x.size(); row += inner) {
      double squares = 0;
      for (std::int64_t i = 0; i < inner; ++i) squares += format.nearest(x[row + i] * x[row + i]);
      const double factor = format.nearest(1 / std::sqrt(format.nearest(squares / divisor)));
      for (std::int64_t i = 0; i < inner; ++i) out[row + i] = x[row + i] * factor;
    }
    return out;
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(RealKernels);

TEST_P(RealKernels, AMatmulIsHeldToItsAccumulatorItsTermsAndItsEpilogue) {
  const std::vector<double> a = drawn(side * inner, 1);
  const std::vector<double> weight = drawn(side * inner, 2);
  const std::vector<double> bias = drawn(side, 3);
  const auto linear = [&](const Format& accumulator, std::int64_t terms) {
    std::vector<double> out(side * side);
    for (std::int64_t i = 0; i < side * side; ++i) {
      for (std::int64_t k = 0; k < terms; ++k) {
        out[i] =
            accumulator.nearest(out[i] + a[i / side * inner + k] * weight[i % side * inner + k]);
      }
      out[i] = out[i] / 4 + bias[i % side];
    }
    return matrix(bfloat16, out, side);
  };
  const Floats as = matrix(bfloat16, a, inner);
  const Floats weights = matrix(bfloat16, weight, inner);
  const Floats biases(bfloat16, bias, device());
  const auto matcher = matchers::explained_by_rounding(
      exact_matmul(as.view(), weights.view().transposed(), {.bias = biases.view(), .scale = 0.25}));
  EXPECT_EQ(complaint(linear(float32, inner), matcher), "");
  EXPECT_THAT(complaint(linear(bfloat16, inner), matcher), HasSubstr("in bfloat16"));
  EXPECT_THAT(complaint(linear(float32, 192), matcher),
              HasSubstr("Terms 192 to 199 of 200 were dropped"));
}

TEST_P(RealKernels, ANormIsHeldToTwoRunsOfAReference) {
  const std::vector<double> x = drawn(side * inner, 4);
  const Floats truth = matrix(float64, rms_norm(x, float64, inner), inner);
  const Floats baseline = matrix(bfloat16, rms_norm(x, bfloat16, inner), inner);
  const auto matcher = matchers::is_accurate({truth.view(), baseline.view()});
  EXPECT_EQ(complaint(baseline, matcher), "");
  EXPECT_EQ(complaint(matrix(bfloat16, rms_norm(x, float32, inner), inner), matcher), "");
  EXPECT_THAT(complaint(matrix(bfloat16, rms_norm(x, float32, inner - 1), inner), matcher),
              HasSubstr("n - 1"));
  EXPECT_THAT([&] { compare_accuracy(baseline.view(), {baseline.view(), truth.view()}); },
              ThrowsMessage<InvalidArgument>(HasSubstr("no finer")));
  EXPECT_THAT(
      [&] { compare_accuracy(baseline.view(), {truth.view().transposed(), baseline.view()}); },
      ThrowsMessage<InvalidArgument>(HasSubstr("the truth has shape [200, 48]")));
}

}  // namespace
}  // namespace strideguard::testing
