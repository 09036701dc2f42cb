#include <strideguard/detail/derived.hpp>

#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

bool admits(const char* expression, std::int64_t n, std::int64_t size) {
  const std::vector<Parameter> contract{in("y").shape(expression).strided(), scalar("n")};
  return hold(contract, {paper({size}, {0}), n}).empty();
}

TEST(Shape, ExpressionsAreWorkedOut) {
  for (std::int64_t n = 0; n < 12; ++n) {
    for (std::int64_t size = 0; size < 30; ++size) {
      ASSERT_EQ(admits("n + 1", n, size), size == n + 1);
      ASSERT_EQ(admits("2*n - 1", n, size), size == 2 * n - 1);
      ASSERT_EQ(admits("1 + n * 2", n, size), size == 1 + n * 2);
      ASSERT_EQ(admits("20 - n - 3", n, size), size == 17 - n);
      ASSERT_EQ(admits("(n + 7) / 8", n, size), size == (n + 7) / 8);
      ASSERT_EQ(admits("(n - 20) // 8 + 3", n, size), size == (n + 4) / 8);
      ASSERT_EQ(admits(">= n", n, size), size >= n);
      ASSERT_EQ(admits("> n", n, size), size > n);
      ASSERT_EQ(admits("<=n", n, size), size <= n);
      ASSERT_EQ(admits(" < 2 * n ", n, size), size < 2 * n);
    }
  }
}

TEST(Shape, AnExpressionThatOverflowsOrDividesByZeroAdmitsNothing) {
  EXPECT_FALSE(admits("n * n", 1L << 32, 0));
  EXPECT_FALSE(admits("<= n + n", INT64_MAX, 0));
  EXPECT_FALSE(admits("8 / n", 0, 0));
}

TEST(Shape, ANameCanBeKnownOnlyFromAnExpression) {
  const std::vector<Parameter> contract{in("buffer").shape(">= n"), in("starts").shape("n + 1"),
                                        in("pairs").shape("2 * n")};
  EXPECT_THAT(hold(contract, {paper({9}), paper({5}), paper({8})}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({3}), paper({5}), paper({9})}),
              ElementsAre("shape buffer", "shape pairs"));
  EXPECT_THAT(hold({in("pairs").shape("2 * n")}, {paper({7})}), ElementsAre("shape pairs"));
  EXPECT_THAT(hold({in("starts").shape("n + 1")}, {paper({0})}), ElementsAre("shape starts"));
}

TEST(Shape, AxesWithOneExpressionAreEqualEvenIfItsNamesAreUnknown) {
  const std::vector<Parameter> contract{in("x").shape("h * d"), in("y").shape("h*d")};
  EXPECT_THAT(hold(contract, {paper({32}), paper({32})}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({32}), paper({4})}), ElementsAre("shape y"));
}

TEST(Broadcast, NothingIsBroadcastToANegativeSize) {
  EXPECT_THAT(hold({in("x").shape("n").broadcast(), scalar("n")}, {paper({1}), -5}),
              ElementsAre("shape x"));
}

TEST(Shape, AFindingSaysWhereEachNameGotItsSize) {
  EXPECT_THAT(
      errors({in("starts").shape("n + 1"), in("lengths").shape("n")}, {paper({4}), paper({4})})
          .at(0)
          .message,
      HasSubstr("shape [n + 1], where n is 4 in lengths, and axis 0 has size 4"));
}

TEST(Shape, TensorsShareAnEllipsis) {
  const std::vector<Parameter> contract{in("x").shape("...", "n"), in("y").shape("...", "n")};
  EXPECT_THAT(hold(contract, {paper({2, 8, 9}), paper({2, 8, 9})}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({9}), paper({9})}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({2, 4, 9}), paper({8, 9})}), ElementsAre("shape y"));
  EXPECT_THAT(errors(contract, {paper({8, 9}), paper({4, 9})}).at(0).message,
              HasSubstr("where ... is [8] in x"));
}

TEST(Shape, AnEllipsisMayBeNamedOrUnbound) {
  const std::vector<Parameter> named{in("q").shape("batch...", 2), in("k").shape(3, "batch..."),
                                     in("w").shape("...")};
  EXPECT_THAT(hold(named, {paper({4, 5, 2}), paper({3, 4, 5}), paper({7})}), IsEmpty());
  EXPECT_THAT(hold(named, {paper({4, 5, 2}), paper({3, 5, 4}), paper({7})}),
              ElementsAre("shape k"));
  EXPECT_THAT(hold({in("x").shape("_...", "n"), in("y").shape("_...", "n")},
                   {paper({8, 9}), paper({2, 3, 9})}),
              IsEmpty());
  EXPECT_THROW(Contract("k", {in("x").shape("n + 1...")}), InvalidArgument);
}

TEST(Shape, ATensorMayHaveTheShapeOfAnother) {
  const std::vector<Parameter> contract{in("x").optional(), in("y").same_shape("x")};
  EXPECT_THAT(hold(contract, {paper({8, 9}), paper({8, 9})}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({8, 9}), paper({72})}), ElementsAre("shape y"));
  EXPECT_THAT(hold(contract, {{}, paper({72})}), IsEmpty());
  EXPECT_THROW(Contract("k", {in("x"), in("y").same_shape("z")}), InvalidArgument);
}

TEST(Shape, ACountIsOfElementsOrOfLeadingAxes) {
  const View x = paper({2, 3, 5});
  for (const auto& [count, right] : {std::pair<Parameter, int>(count_of("x"), 30),
                                     {count_of("x", -1), 6},
                                     {count_of("x", 1), 2},
                                     {count_of("x", 0), 1}}) {
    EXPECT_THAT(hold({in("x"), count}, {x, right}), IsEmpty());
    EXPECT_THAT(hold({in("x"), count}, {x, right + 1}), ::testing::SizeIs(1));
  }
  EXPECT_THAT(hold({in("x"), in("y"), count_of({"x", "y"})}, {x, paper({30}), {}}), IsEmpty());
  EXPECT_THAT(hold({in("x"), in("y"), count_of({"x", "y"})}, {x, paper({29}), {}}),
              ElementsAre("shape y"));
  EXPECT_THAT(hold({in("x"), count_of("x", 4)}, {x, {}}), ElementsAre("shape x"));
}

TEST(Shape, ANameThatIsUsedOnceGetsAWarning) {
  const auto warnings = [](const std::vector<Parameter>& parameters) {
    return Contract("k", parameters).warnings();
  };
  EXPECT_THAT(warnings({in("x").shape("cols"), in("y").shape("cols"), in("w").shape("colz")}),
              ElementsAre(HasSubstr(
                  R"("colz" is used only once, so it checks nothing; did you mean "cols"?)")));
  EXPECT_THAT(warnings({in("x").shape("batch...", "_rows", "n"), scalar("n")}),
              ElementsAre(HasSubstr("batch...")));
  EXPECT_THAT(warnings({in("x").shape("...", "n", "n"), scalar("seed")}), IsEmpty());
}

TEST(Shape, ASizeParameterLendsItsName) {
  Parameter count = size_of("x", 0);
  count.name = "count";
  const std::vector<Parameter> contract{in("x"), count, in("y").shape("count")};
  EXPECT_THAT(hold(contract, {paper({4, 2}), {}, paper({4})}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({4, 2}), {}, paper({2})}), ElementsAre("shape y"));
}

TEST(Broadcast, SizeOneMatchesAndNeedsAStrideThatCanBeZero) {
  const std::vector<Parameter> flat{in("bias").shape("m", "n").broadcast(),
                                    in("x").shape("m", "n")};
  const View x = paper({6, 8});
  EXPECT_THAT(hold(flat, {x, x}), IsEmpty());
  EXPECT_THAT(hold(flat, {paper({6, 1}), paper({6, 1})}), IsEmpty());
  EXPECT_THAT(hold(flat, {paper({6, 1}), x}), ElementsAre("layout bias"));
  EXPECT_THAT(hold(flat, {paper({6, 4}), x}), ElementsAre("shape x"));
  EXPECT_THAT(hold(flat, {paper({6, 1}), paper({6, 0})}), IsEmpty());

  std::vector<Parameter> stepping = flat;
  stepping.push_back(stride_of("bias", 1));
  EXPECT_THAT(hold(stepping, {paper({6, 1}), x, 1}), IsEmpty());
  EXPECT_THAT(hold(stepping, {paper({1, 8}), x, 1}), ElementsAre("layout bias"));
}

TEST(Broadcast, OnePitchServesRowsOnlyIfAllOfThemRepeat) {
  const Contract contract("kernel", {in("bias").shape("b", "s", "c").broadcast().rows(),
                                     in("x").shape("b", "s", "c"), stride_of("bias", 1)});
  const auto pitch = [&](const View& bias, const View& x) -> std::optional<std::int64_t> {
    const std::array<Argument, 3> arguments{bias, x};
    if (!validate(contract, arguments, Device::host()).empty()) return std::nullopt;
    return detail::derive({contract, arguments}, 2).value;
  };
  EXPECT_EQ(pitch(paper({1, 1, 5}), paper({2, 3, 5})), 0);
  EXPECT_EQ(pitch(paper({1, 1, 5}), paper({2, 1, 5})), 0);
  EXPECT_EQ(pitch(paper({2, 1, 5}), paper({2, 1, 5})), 5);
  EXPECT_EQ(pitch(paper({2, 1, 5}), paper({2, 3, 5})), std::nullopt);
  EXPECT_EQ(pitch(paper({1, 3, 5}), paper({2, 3, 5})), std::nullopt);
}

TEST(Broadcast, AWrittenAxisOverlapsItself) {
  EXPECT_THAT(hold({out("y").shape(4).broadcast(), stride_of("y", 0)}, {paper({1}), {}}),
              ElementsAre("self_overlap y"));
}

TEST(Lists, MembersGoWithThoseOfTheSameIndex) {
  const auto listed = [](Parameter parameter) {
    parameter.list = true;
    return parameter;
  };
  const Contract contract("step", {listed(inout("weights").shape("n", "width").dtype_variable("T")),
                                   listed(in("grads").shape("n", "width").dtype_variable("T")),
                                   in("scales").shape("width")});
  const auto at = [](std::uintptr_t megabyte, const Dims& shape, Dtype dtype = Dtype::float32) {
    return paper(shape, contiguous_strides(shape), dtype, megabyte << 20);
  };
  constexpr std::size_t length = 100;
  std::vector<View> views;
  views.reserve(2 * length + 1);
  for (std::size_t i = 0; i < 2 * length; ++i) {
    views.push_back(at(i + 1, {i % length, 4}, i % 2 == 0 ? Dtype::float32 : Dtype::float16));
  }
  views.push_back(at(999, {4}));
  const auto findings = [&] {
    return summary(validate(contract.with_lists_of(length),
                            std::vector<Argument>(views.begin(), views.end()), Device::host()));
  };
  EXPECT_THAT(findings(), IsEmpty());

  views[length + 90] = at(500, {89, 4});
  views[length + 92] = at(501, {92, 5}, Dtype::float16);
  views[length + 94] = views[94];
  EXPECT_THAT(findings(), ElementsAre("shape grads.90", "dtype grads.92", "shape grads.92",
                                      "aliasing grads.94"));
  EXPECT_THROW(validate(contract, std::vector<Argument>(3), Device::host()), InvalidArgument);
}

}  // namespace
}  // namespace strideguard::testing
