#include <gtest/gtest.h>

#include <bit>
#include <cmath>

#include <strideguard/dtype_of.hpp>

#include "support/exact.hpp"

namespace strideguard::testing {
namespace {

TEST(Dtype, EveryNameParsesBack) {
  for (const DtypeInfo& row : dtype_table) EXPECT_EQ(parse_dtype(row.name), row.dtype) << row.name;
}

TEST(Dtype, UsualSpellingsAreReadAndAmbiguousOnesAreNot) {
  EXPECT_EQ(parse_dtype("torch.bfloat16"), Dtype::bfloat16);
  EXPECT_EQ(parse_dtype("fp16"), Dtype::float16);
  EXPECT_EQ(parse_dtype("float"), std::nullopt);
  EXPECT_EQ(parse_dtype(""), std::nullopt);
}

TEST(Dtype, FollowsFromCppTypes) {
  EXPECT_EQ(dtype_of<bool>, Dtype::boolean);
  EXPECT_EQ(dtype_of<unsigned char>, Dtype::uint8);
  EXPECT_EQ(dtype_of<long long>, Dtype::int64);
  EXPECT_EQ(dtype_of<long>, Dtype::int64);
  EXPECT_EQ(dtype_of<float4>, Dtype::float32);
  EXPECT_EQ(dtype_of<__nv_bfloat16>, Dtype::bfloat16);
  EXPECT_EQ(dtype_of<std::string>, std::nullopt);
}

TEST(Dtype, SetsReadAsAList) {
  EXPECT_EQ(to_string(DtypeSet(Dtype::int8)), "int8");
  EXPECT_EQ(to_string(DtypeSet{Dtype::float32, Dtype::int8, Dtype::float16}),
            "int8, float16 or float32");
}

TEST(Decode, EverySixteenBitCode) {
  for (const Format& format : {float16, bfloat16}) {
    for (std::uint64_t code = 0; code < 65536; ++code) {
      const double value = detail::decode(code, info(format.dtype).format);
      if (std::isnan(format.value_of(code))) {
        ASSERT_TRUE(std::isnan(value)) << code;
      } else {
        ASSERT_EQ(std::bit_cast<std::uint64_t>(value),
                  std::bit_cast<std::uint64_t>(format.value_of(code)))
            << code;
      }
    }
  }
}

// The limits that PyTorch's finfo gives.
TEST(Decode, Float8Limits) {
  const auto value = [](Dtype dtype, std::uint64_t code) {
    return detail::decode(code, info(dtype).format);
  };
  EXPECT_EQ(value(Dtype::float8_e4m3fn, 0x7E), 448);
  EXPECT_TRUE(std::isnan(value(Dtype::float8_e4m3fn, 0xFF)));
  EXPECT_EQ(value(Dtype::float8_e4m3fnuz, 0xFF), -240);
  EXPECT_TRUE(std::isnan(value(Dtype::float8_e4m3fnuz, 0x80)));
  EXPECT_EQ(value(Dtype::float8_e5m2, 0x7B), 57344);
  EXPECT_EQ(value(Dtype::float8_e5m2, 0x7C), HUGE_VAL);
  EXPECT_EQ(value(Dtype::float8_e5m2fnuz, 0x7F), 57344);
  EXPECT_EQ(value(Dtype::float8_e8m0fnu, 0), 0x1p-127);
  EXPECT_EQ(value(Dtype::float8_e8m0fnu, 0xFE), 0x1p127);
}

}  // namespace
}  // namespace strideguard::testing
