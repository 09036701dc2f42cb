#include <strideguard/validate.hpp>

#include "support/findings.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

std::vector<Finding> hold(const View& view, const Parameter& parameter = in("x")) {
  return validate(Contract("kernel", {parameter}), std::array{Argument(view)}, Device::host());
}

std::string cause(const View& view, const Parameter& parameter = in("x")) {
  const std::vector<Finding> findings = hold(view, parameter);
  if (findings.empty()) return "none";
  std::string name(to_string(findings.at(0).cause.value()));
  EXPECT_THAT(findings[0].message, HasSubstr(name));
  return name;
}

TEST(Layout, NamesTheCause) {
  const View matrix = paper({6, 8});
  EXPECT_EQ(cause(matrix), "none");
  EXPECT_EQ(cause(paper({6, 1}).expanded({6, 8})), "broadcast");
  EXPECT_EQ(cause(paper({8}).expanded({6, 8})), "broadcast");
  EXPECT_EQ(cause(matrix.transposed()), "transposed");
  EXPECT_EQ(cause(matrix.sliced(1, 0, 4).transposed()), "transposed");
  EXPECT_EQ(cause(paper({2, 3, 4, 4}, {48, 1, 12, 3})), "transposed");
  EXPECT_EQ(cause(matrix.sliced(1, 0, 5)), "padded rows");
  EXPECT_EQ(cause(matrix.sliced(1, 0, 8, 2)), "stepped");
  EXPECT_EQ(cause(matrix.sliced(1, 3, 4)), "stepped");
  EXPECT_EQ(cause(matrix.reversed(0)), "reversed");
  EXPECT_EQ(cause(paper({13, 4}, {1, 1})), "overlapping");
}

TEST(Layout, UnitStrideMindsOneAxis) {
  const View matrix = paper({6, 8});
  EXPECT_EQ(cause(matrix.sliced(1, 0, 5).reversed(0), in("x").unit_stride()), "none");
  EXPECT_EQ(cause(paper({8}).expanded({6, 8}), in("x").unit_stride()), "none");
  EXPECT_EQ(cause(matrix.transposed(), in("x").unit_stride(0)), "none");
  EXPECT_EQ(cause(matrix.transposed(), in("x").unit_stride()), "transposed");
  EXPECT_EQ(cause(matrix.sliced(1, 0, 8, 2), in("x").unit_stride()), "stepped");
  EXPECT_EQ(cause(matrix.reversed(1), in("x").unit_stride()), "reversed");
  EXPECT_THAT(summary(hold(matrix, in("x").unit_stride(2))), ElementsAre("shape x"));
}

TEST(Layout, SizeOneAxesAndEmptyTensorsAreNeverFindings) {
  for (const Parameter& parameter : std::vector<Parameter>{in("x"), in("x").column_major(),
                                                           in("x").unit_stride().pitch_align(64)}) {
    EXPECT_THAT(hold(paper({1, 128}, {4607, 1}), parameter), IsEmpty());
    EXPECT_THAT(hold(paper({1, 1}, {INT64_MAX, INT64_MIN}), parameter), IsEmpty());
    EXPECT_THAT(hold(paper({0, 7}, {3, -2}, Dtype::float32, 1), parameter), IsEmpty());
  }
}

TEST(Layout, DenseLayoutsAgreeWithANaiveWalk) {
  for (int seed = 0; seed < 5000; ++seed) {
    Random random(seed);
    const Placement place = random_placement(random, random_shape(random, seed % 4, 200), false);
    const View view = paper(place.shape, place.strides);
    const auto in_order = [](const Placement& walked) {
      const std::vector<std::int64_t> positions = walked.positions();
      return std::ranges::adjacent_find(positions, [](auto a, auto b) { return b != a + 1; }) ==
             positions.end();
    };
    const Placement backwards{std::views::reverse(place.shape), std::views::reverse(place.strides)};
    ASSERT_EQ(hold(view).empty(), in_order(place)) << to_string(view);
    ASSERT_EQ(hold(view, in("x").column_major()).empty(), in_order(backwards)) << to_string(view);
  }
}

TEST(Layout, PitchAlignCoversEveryStrideButTheUnitOne) {
  const Parameter tiles = in("x").unit_stride().pitch_align(16);
  EXPECT_THAT(summary(hold(paper({128, 511}, {511, 1}, Dtype::bfloat16), tiles)),
              ElementsAre("alignment x"));
  EXPECT_THAT(hold(paper({128, 511}, {512, 1}, Dtype::bfloat16), tiles), IsEmpty());
  EXPECT_THAT(summary(hold(paper({2, 4, 8}, {36, 8, 1}, Dtype::bfloat16), tiles)),
              ElementsAre("alignment x"));
}

TEST(Layout, ACopyGetsTheLayoutAskedFor) {
  const View view = paper({2, 3, 5}, {0, 0, 0});
  using Kind = Layout::Kind;
  EXPECT_EQ(detail::staging_strides(view, {Kind::contiguous}), (Dims{15, 5, 1}));
  EXPECT_EQ(detail::staging_strides(view, {Kind::column_major}), (Dims{1, 2, 6}));
  EXPECT_EQ(detail::staging_strides(view, {Kind::unit_stride, 1}), (Dims{15, 1, 3}));
  EXPECT_EQ(detail::staging_strides(view, {Kind::unit_stride, -1, 16}), (Dims{24, 8, 1}));
}

TEST(Layout, AStrideThatDoesNotMatterIsReplacedByOneThatFits) {
  const Layout rows{Layout::Kind::unit_stride, -1, 16};
  EXPECT_EQ(detail::stride_for_kernel(paper({1, 5}, {3, 1}), rows, 0), 8);
  EXPECT_EQ(detail::stride_for_kernel(paper({1, 3, 5}, {1, 12, 1}), rows, 0), 36);
  EXPECT_EQ(detail::stride_for_kernel(paper({4, 1}, {4, 77}), rows, 1), 1);
  EXPECT_EQ(detail::stride_for_kernel(paper({0, 5}, {0, 0}), rows, 0), 8);
  EXPECT_EQ(detail::stride_for_kernel(paper({5, 1}, {1, 1}), {Layout::Kind::column_major}, 1), 5);
}

}  // namespace
}  // namespace strideguard::testing
