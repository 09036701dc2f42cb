#include <gtest/gtest.h>

#include "reduce/final_rounding.hpp"
#include "support/exact.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

TEST(Encode, RoundsEachTieAndItsNeighboursToNearestEven) {
  for (const Format& format : {float16, bfloat16}) {
    for (std::uint64_t code = 0; code < format.code_of(HUGE_VAL); ++code) {
      const double value = format.value_of(code);
      const double tie = value + format.ulp(value) / 2;
      const auto encode = [&](double wide) {
        return detail::encode(wide, info(format.dtype).format);
      };
      ASSERT_EQ(encode(value), code);
      ASSERT_EQ(encode(std::nextafter(tie, 0)), code);
      ASSERT_EQ(encode(tie), code + code % 2);
      ASSERT_EQ(encode(-std::nextafter(tie, HUGE_VAL)), 0x8000 + code + 1);
    }
  }
}

TEST(Encode, EqualsTheProcessorsConversionToFloat) {
  Random random(1);
  for (int i = 0; i < 1'000'000; ++i) {
    const double value = i % 2 == 0
                             ? std::bit_cast<double>(random.bits())
                             : std::ldexp(static_cast<double>(random.between(-(1 << 26), 1 << 26)),
                                          static_cast<int>(random.between(-180, 110)));
    const std::uint32_t expected =
        std::isnan(value) ? 0x7FC00000 : std::bit_cast<std::uint32_t>(static_cast<float>(value));
    ASSERT_EQ(detail::encode(value, info(Dtype::float32).format), expected)
        << std::hexfloat << value;
  }
}

TEST(RoundUp, NeverFallsShort) {
  Random random(2);
  for (int i = 0; i < 20'000; ++i) {
    const auto draw = [&] {
      return float64.value_of(random.bits() % float64.code_of(HUGE_VAL) >>
                              random.pick({0, 0, 8, 40}));
    };
    const double a = draw();
    const double b = draw();
    Exact product;
    product.add_product(a, b);
    ASSERT_TRUE(product.within(detail::multiply_up(a, b), 0));
  }
}

TEST(DirectedRounding, EqualsMpfr) {
  Random random(3);
  const auto draw = [&] {
    const std::uint64_t infinity = float64.code_of(HUGE_VAL);
    const std::uint64_t code = random.pick(
        {random.bits() % infinity, random.bits() >> 11, infinity - random.bits() % 3,
         float64.code_of(1) + (random.bits() >> 8), float64.code_of(1) + (random.bits() >> 8)});
    return float64.value_of(code) * random.pick({-1, 1});
  };
  const auto agree = [](double a, double b) { return a == b || same_value(a, b); };
  for (int i = 0; i < 50'000; ++i) {
    const double a = draw();
    const double b = draw();
    const double c = draw();
    Exact sum(a);
    sum.add_product(b, 1);
    ASSERT_PRED2(agree, detail::add_up(a, b), sum.to_double(MPFR_RNDU));
    ASSERT_PRED2(agree, detail::add_down(a, b), sum.to_double(MPFR_RNDD));
    Exact fused(c);
    fused.add_product(a, b);
    ASSERT_PRED2(agree, detail::fused_multiply_add_up(a, b, c), fused.to_double(MPFR_RNDU));
    ASSERT_PRED2(agree, detail::fused_multiply_add_down(a, b, c), fused.to_double(MPFR_RNDD));
  }
}

TEST(ErrorFactor, CoversGammaOverTheShrunkenMagnitude) {
  for (int roundings = 1; roundings < 400; ++roundings) {
    const long double g = std::ldexp(static_cast<long double>(roundings), -24);
    const long double needed = g / (1 - g) / (1 - g);
    EXPECT_GE(detail::error_factor(roundings, 24), needed);
    EXPECT_LE(detail::error_factor(roundings, 24), needed * 1.001L);
  }
}

}  // namespace
}  // namespace strideguard::testing
