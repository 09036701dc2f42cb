#include <cfloat>

#include <strideguard/detail/conversion.hpp>

#include "support/contracts.hpp"
#include "support/layouts.hpp"
#include "support/numbers.hpp"

namespace strideguard::testing {
namespace {

/// Whether a scalar passes for a kernel that stores it in a tensor of this dtype.
bool fills(Dtype dtype, const Argument& value) {
  static const std::vector<Parameter> fill{out("x").dtype_variable("T"),
                                           scalar("value").dtype_variable("T")};
  const std::vector<std::string> findings = hold(fill, {paper({1}, {1}, dtype), value});
  EXPECT_THAT(findings, ::testing::AnyOf(IsEmpty(), ElementsAre("scalar_range value")));
  return findings.empty();
}

TEST(ScalarRange, TheLowestFloatOverflowsNarrowerTypes) {
  EXPECT_TRUE(fills(Dtype::float32, -3.4e38));
  EXPECT_TRUE(fills(Dtype::float32, -3.4028235e38)) << "as printed, it is a little past FLT_MAX";
  for (const Dtype dtype : {Dtype::float16, Dtype::bfloat16, Dtype::uint8, Dtype::boolean}) {
    EXPECT_FALSE(fills(dtype, -FLT_MAX)) << to_string(dtype);
  }
  EXPECT_THAT(errors({scalar("fill").dtype(Dtype::float16)}, {-3.4e38}).at(0).fix,
              HasSubstr("from -65504 to 65504"));
}

TEST(ScalarRange, EveryDtypeTakesJustWhatDoesNotOverflowIt) {
  for (const DtypeInfo& row : dtype_table) {
    SCOPED_TRACE(row.name);
    const std::optional<NumberType> type = NumberType::of(row.dtype);
    if (!type) {
      EXPECT_TRUE(fills(row.dtype, 1e300)) << "its scale is not known";
      continue;
    }
    const auto expected = [&](long double value) {
      if (type->is_integral) return type->holds(std::trunc(value));
      if (row.dtype == Dtype::float8_e8m0fnu) return value >= 0x1p-127 && value <= 0x1p127;
      return std::isfinite(type->nearest(value));
    };
    const auto top = static_cast<double>(type->highest());
    for (const double size :
         {0.0, 0.5, 1.0, top - 1, top, top + 0.5, top + 1, top + 2, top * 1.0001, top * 1.03,
          top * 1.04, top * 1.07, top * 1.1, 0x1p63, 0x1p64, DBL_MAX}) {
      for (const double value : {size, -size}) {
        if (!std::isfinite(value)) continue;
        EXPECT_EQ(fills(row.dtype, value), expected(value)) << value;
      }
    }
    for (int bit = 0; bit < 64; ++bit) {
      const std::uint64_t power = std::uint64_t{1} << bit;
      const auto negative = static_cast<std::int64_t>(0 - power);
      EXPECT_EQ(fills(row.dtype, power), expected(power)) << power;
      EXPECT_EQ(fills(row.dtype, 2 * power - 1), expected(2 * power - 1)) << power;
      EXPECT_EQ(fills(row.dtype, negative), expected(negative)) << negative;
    }
    EXPECT_EQ(fills(row.dtype, -HUGE_VAL), type->has_infinity());
    EXPECT_EQ(fills(row.dtype, NAN), !type->is_integral);
  }
}

TEST(ScalarRange, TheParametersOwnTypeCountsToo) {
  EXPECT_THAT(hold({typed(scalar("eps"), Dtype::float32)}, {1e39}),
              ElementsAre("scalar_range eps"));
  EXPECT_THAT(hold({typed(scalar("eps"), Dtype::float32)}, {1e-60}), IsEmpty());
  EXPECT_THAT(hold({typed(scalar("eps"), Dtype::float32)}, {HUGE_VAL}), IsEmpty());
  EXPECT_THAT(hold({typed(scalar("n").dtype(Dtype::int32), Dtype::float32)}, {2147483647.0}),
              ElementsAre("scalar_range n"))
      << "as a float, it is 2^31";
}

TEST(Conversion, IsLosslessJustWhereEveryValueSurvives) {
  for (const NumberType& from : number_types()) {
    const std::vector<std::uint64_t> codes = from.telling_codes();
    for (const NumberType& to : number_types()) {
      if (from.dtype == to.dtype) continue;
      const bool converts = from.parts <= to.parts && to.dtype != Dtype::float8_e8m0fnu;
      ASSERT_EQ(detail::can_convert(from.dtype, to.dtype), converts);
      if (!converts) continue;
      const bool all_survive = std::ranges::all_of(
          codes, [&](std::uint64_t code) { return to.holds(from.value_of(code)); });
      EXPECT_EQ(detail::is_lossless(from.dtype, to.dtype), all_survive)
          << to_string(from.dtype) << " to " << to_string(to.dtype);
    }
  }
}

TEST(Conversion, WhatIsNoPlainNumberConvertsToNothing) {
  for (const DtypeInfo& row : dtype_table) {
    if (NumberType::of(row.dtype)) continue;
    EXPECT_FALSE(detail::can_convert(row.dtype, Dtype::float32)) << row.name;
    EXPECT_FALSE(detail::can_convert(Dtype::uint8, row.dtype)) << row.name;
  }
}

TEST(Conversion, PicksTheSmallestDtypeThatLosesNothing) {
  using enum Dtype;
  EXPECT_EQ(detail::best_conversion(bfloat16, {float16, float32, float64}), float32);
  EXPECT_EQ(detail::best_conversion(float64, {float16, float32, int64}), float32);
  EXPECT_EQ(detail::best_conversion(int16, {float32, int32, int64}), int32);
  EXPECT_EQ(detail::best_conversion(complex64, {float32}), std::nullopt);
}

}  // namespace
}  // namespace strideguard::testing
