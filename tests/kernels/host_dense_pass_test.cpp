#include <cfenv>

#include "hard_terms.hpp"
#include "reduce/exact/host/dense_pass.hpp"
#include "reduce/exact/host/exact.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {
namespace {

/// At an odd offset, with NaN on both sides to spoil a sum that reads too far.
Floats dense(const Format& format, const std::vector<double>& values) {
  const std::int64_t count = std::ssize(values);
  return {format, {{count}, {1}, 3, count + 70}, values, Device::host()};
}

/// One run of terms, summed into their own format.
struct DenseSum {
  DenseSum(const Format& format, const Terms& terms, bool is_dot)
      : x(dense(format, terms.x)),
        y(dense(format, terms.y)),
        value(format, {{}, {}, 1, 3}, {}, Device::host()) {
    const std::array views{x.view(), y.view(), value.view()};
    reduction = detail::check_reduction({&views[0], is_dot ? &views[1] : nullptr, &views[2]},
                                        all_axes, nullptr);
    reduction.second_passes = &second_passes;
  }

  double run(const detail::HostOptions& options) {
    second_passes = 0;
    detail::exact_on_host(reduction, options);
    EXPECT_TRUE(value.gaps_are_untouched());
    return value.values()[0];
  }

  Floats x, y, value;
  detail::Reduction reduction;
  std::int64_t second_passes = 0;
};

Terms draw(int seed, const Format& format, bool is_dot, Data data, std::int64_t count) {
  Random random(seed);
  return TermDrawer(random, {format, format, format, is_dot}).draw(data, count);
}

void add_terms(Exact& exact, const Terms& terms) {
  for (std::size_t i = 0; i < terms.x.size(); ++i) exact.add_product(terms.x[i], terms.y[i]);
}

double rounded_sum(const Terms& terms, const Format& format) {
  Exact exact;
  add_terms(exact, terms);
  return exact.rounded(format);
}

// A wrong end rarely changes a rounded result, so this looks at the ends themselves.
TEST(HostDensePass, EnclosesTheTrueSum) {
  int inexact = 0;
  for (const Format& format : {float16, bfloat16, float32}) {
    for (int count = 1; count < 200; ++count) {
      for (const bool is_dot : {false, true}) {
        const Data data = count % 2 == 0 ? Data::any_exponent : Data::cancelling;
        const Terms terms = draw(count, format, is_dot, data, count);
        const DenseSum sum(format, terms, is_dot);
        const auto excess_over = [&](double offset, double rest) {
          Exact exact;
          add_terms(exact, terms);
          exact.add_product(offset, -1);
          exact.add_product(rest, -1);
          return exact.to_double();
        };
        for (const detail::UpwardKernels& kernels : detail::upward_kernels()) {
          SCOPED_TRACE(::testing::Message()
                       << kernels.instruction_set << ", " << count << " terms");
          const detail::DensePass pass(sum.reduction, kernels);
          ASSERT_TRUE(pass.is_usable());
          const auto [offset, rest] = pass.enclose(
              sum.reduction.inputs[0], is_dot ? sum.reduction.inputs[1] : nullptr, count);
          ASSERT_EQ(std::fegetround(), FE_TONEAREST);
          ASSERT_GE(excess_over(offset, rest.lower), 0);
          ASSERT_LE(excess_over(offset, rest.upper), 0);
          inexact += rest.lower < rest.upper ? 1 : 0;
        }
      }
    }
  }
  EXPECT_GT(inexact, 300);
}

TEST(HostDensePass, EqualsMpfrWithEachInstructionSet) {
  int seed = 0;
  for (const Format& format : {float16, bfloat16, float32}) {
    for (int data = 0; data < kinds_of_data; ++data) {
      for (const int count : {31, 32, 33, 63, 257, 1001, 8191, 8192, 8193, 20'011}) {
        for (const bool is_dot : {false, true}) {
          const Terms terms = draw(++seed, format, is_dot, static_cast<Data>(data), count);
          const double expected = rounded_sum(terms, format);
          DenseSum sum(format, terms, is_dot);
          for (const detail::UpwardKernels& kernels : detail::upward_kernels()) {
            ASSERT_PRED2(same_value, sum.run({.dense_kernels = &kernels}), expected)
                << kernels.instruction_set << ", seed " << seed;
          }
        }
      }
    }
  }
}

TEST(HostDensePass, SettlesLongSumsTiesAndZerosByItself) {
  constexpr int count = (1 << 20) + 13;
  const std::vector ones(count, 1.0);
  Terms tie{ones, ones};
  tie.x[count / 3] = 0x1p24 + 1 - (count - 1);
  Terms zero{ones, ones};
  zero.x[count / 3] = 1 - count;
  for (const Terms& terms : {tie, zero, draw(1, float32, true, Data::ordinary, count)}) {
    const double expected = rounded_sum(terms, float32);
    DenseSum sum(float32, terms, true);
    for (const detail::UpwardKernels& kernels : detail::upward_kernels()) {
      for (const int threads : {1, 3}) {
        EXPECT_PRED2(same_value, sum.run({.threads = threads, .dense_kernels = &kernels}),
                     expected);
        EXPECT_EQ(sum.second_passes, 0) << kernels.instruction_set;
      }
    }
  }
}

TEST(HostDensePass, IgnoresAndKeepsTheCallersFloatingPointMode) {
  const Terms terms = draw(2, float32, false, Data::underflowing, 1001);
  const double expected = rounded_sum(terms, float32);
  DenseSum sum(float32, terms, false);
  for (const int rounding : {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}) {
    std::fesetround(rounding);
#ifdef __SSE2__
    constexpr unsigned flush_subnormals = 0x8040;
    const unsigned mode = __builtin_ia32_stmxcsr() | flush_subnormals;
    __builtin_ia32_ldmxcsr(mode);
#endif
    detail::exact_on_host(sum.reduction, {});
#ifdef __SSE2__
    EXPECT_EQ(__builtin_ia32_stmxcsr(), mode);
#endif
    EXPECT_EQ(std::fegetround(), rounding);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_PRED2(same_value, sum.value.values()[0], expected);
  }
}

}  // namespace
}  // namespace strideguard::testing
