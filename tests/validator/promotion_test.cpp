#include <fstream>
#include <sstream>

#include <strideguard/promotion.hpp>

#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

constexpr std::array bits_that_pytorch_lacks{Dtype::bits32, Dtype::bits64, Dtype::bits128};

TEST(Promotion, AgreesWithPyTorchOnEveryPair) {
  std::ifstream file(STRIDEGUARD_TESTS_DIR "/validator/fixtures/promotion.txt");
  std::string line;
  ASSERT_TRUE(std::getline(file, line));
  std::vector<Dtype> dtypes;
  std::istringstream names(line);
  for (std::string name; names >> name;) dtypes.push_back(parse_dtype(name).value());
  ASSERT_EQ(dtypes.size() + bits_that_pytorch_lacks.size(), dtype_table.size());

  std::size_t compared = 0;
  while (std::getline(file, line)) {
    std::istringstream words(line);
    std::string kind;
    std::string name;
    words >> kind >> name;
    const Dims shape = kind == "tensor" ? Dims{1} : Dims{};
    const View other = paper(shape, shape, parse_dtype(name).value_or(Dtype::boolean));
    const Argument operand = kind != "scalar" ? Argument(other)
                             : name == "bool" ? Argument(true)
                             : name == "int"  ? Argument(1)
                                              : Argument(1.0);
    std::size_t column = 0;
    for (std::string answer; words >> answer; ++column, ++compared) {
      const View tensor = paper({1}, {1}, dtypes[column]);
      const auto expected =
          answer == "-" ? std::nullopt : std::optional(dtypes[std::stoul(answer)]);
      EXPECT_EQ(result_type(std::array{Argument(tensor), operand}), expected)
          << to_string(dtypes[column]) << " and " << kind << " " << name;
      EXPECT_EQ(result_type(std::array{operand, Argument(tensor)}), expected);
    }
  }
  EXPECT_GT(compared, dtypes.size() * dtypes.size());
}

TEST(Promotion, OpaqueBitsGoWithNoOtherDtype) {
  for (const Dtype bits : bits_that_pytorch_lacks) {
    for (const DtypeInfo& row : dtype_table) {
      const auto expected = row.dtype == bits ? std::optional(bits) : std::nullopt;
      EXPECT_EQ(promote_types(bits, row.dtype), expected) << row.name;
      EXPECT_EQ(promote_types(row.dtype, bits), expected) << row.name;
    }
  }
}

View of(Dtype dtype, std::uintptr_t megabyte = 1) { return paper({4}, {1}, dtype, megabyte << 20); }

TEST(Promotion, AFloatMaskTimesBoolsStaysFloat) {
  const std::vector<Parameter> multiply{in("mask"), in("keep"),
                                        out("result").promote("mask", "keep")};
  const View mask = of(Dtype::float32);
  const View keep = of(Dtype::boolean);
  EXPECT_THAT(hold(multiply, {mask, keep, of(Dtype::float32, 2)}), IsEmpty());
  const std::vector<Finding> findings = errors(multiply, {mask, keep, of(Dtype::boolean, 2)});
  EXPECT_THAT(summary(findings), ElementsAre("dtype result"));
  EXPECT_THAT(findings.at(0).message,
              HasSubstr("float32, the result type of mask (float32) and keep (bool)"));
}

TEST(Promotion, OperandsWithNoResultTypeAreAFinding) {
  const std::vector<Finding> findings =
      errors({in("x"), in("y"), out("z").promote("x", "y")},
             {of(Dtype::float8_e5m2), of(Dtype::float32), of(Dtype::float32, 2)});
  EXPECT_THAT(findings.at(0).message, HasSubstr("they have none"));
}

TEST(Promotion, AScalarCountsByItsKindAndAnAbsentTensorNotAtAll) {
  const std::vector<Parameter> scale{in("x"), in("bias").optional(), scalar("factor"),
                                     out("y").promote("x", "bias", "factor")};
  EXPECT_THAT(hold(scale, {of(Dtype::int8), {}, 300, of(Dtype::int8, 2)}), IsEmpty());
  EXPECT_THAT(hold(scale, {of(Dtype::int8), {}, 0.5, of(Dtype::int8, 2)}), ElementsAre("dtype y"));
  EXPECT_THAT(hold(scale, {of(Dtype::int8), {}, 0.5, of(Dtype::float32, 2)}), IsEmpty());
  EXPECT_THAT(hold(scale, {of(Dtype::float16), {}, 0.5, of(Dtype::float16, 2)}), IsEmpty());
}

}  // namespace
}  // namespace strideguard::testing
