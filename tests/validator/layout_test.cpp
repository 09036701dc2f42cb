#include <strideguard/validate.hpp>

#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

std::vector<Finding> hold_one(const View& view, const Parameter& parameter = in("x")) {
  return errors({parameter}, {view});
}

std::string cause(const View& view, const Parameter& parameter = in("x")) {
  const std::vector<Finding> findings = hold_one(view, parameter);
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
  EXPECT_EQ(cause(paper({2, 3, 4, 4}, {48, 1, 12, 3})), "channels-last");
  EXPECT_EQ(cause(paper({2, 3, 4, 4}, {48, 1, 3, 12})), "transposed");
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
  EXPECT_THAT(summary(hold_one(matrix, in("x").unit_stride(2))), ElementsAre("shape x"));
}

TEST(Layout, SizeOneAxesAndEmptyTensorsAreNeverFindings) {
  for (const Parameter& parameter : std::vector<Parameter>{in("x"), in("x").column_major(),
                                                           in("x").unit_stride().pitch_align(64)}) {
    EXPECT_THAT(hold_one(paper({1, 128}, {4607, 1}), parameter), IsEmpty());
    EXPECT_THAT(hold_one(paper({1, 1}, {INT64_MAX, INT64_MIN}), parameter), IsEmpty());
    EXPECT_THAT(hold_one(paper({0, 7}, {3, -2}, Dtype::float32, 1), parameter), IsEmpty());
  }
}

bool is_gapless(const Placement& walked) {
  const std::vector<std::int64_t> positions = walked.positions();
  return std::ranges::adjacent_find(positions, [](auto a, auto b) { return b != a + 1; }) ==
         positions.end();
}

/// Whether these axes, slowest first, walk memory without a gap.
bool walks_in_order(const Placement& place, std::initializer_list<int> axes) {
  Placement walked;
  for (const int axis : axes) {
    walked.shape.push_back(place.shape[axis]);
    walked.strides.push_back(place.strides[axis]);
  }
  return is_gapless(walked);
}

bool rows_are_evenly_spaced(Placement place) {
  place.shape[3] = 1;
  const std::vector<std::int64_t> starts = place.positions();
  for (std::size_t i = 2; i < starts.size(); ++i) {
    if (starts[i] - starts[i - 1] != starts[1] - starts[0]) return false;
  }
  return true;
}

Placement small_placement(Random& random) {
  const Dims shape{random.between(1, 3), random.between(1, 3), random.between(1, 3),
                   random.between(1, 3)};
  return random_placement(random, shape, false);
}

TEST(Layout, EachAgreesWithANaiveWalk) {
  for (int seed = 0; seed < 5000; ++seed) {
    Random random(seed);
    const Placement place = small_placement(random);
    const View view = paper(place.shape, place.strides);
    SCOPED_TRACE(to_string(view));
    std::vector<std::int64_t> sorted = place.positions();
    std::ranges::sort(sorted);
    const bool dense = sorted == Placement{{view.count()}, {1}, place.offset}.positions();

    ASSERT_EQ(hold_one(view).empty(), walks_in_order(place, {0, 1, 2, 3}));
    ASSERT_EQ(hold_one(view, in("x").column_major()).empty(), walks_in_order(place, {3, 2, 1, 0}));
    ASSERT_EQ(hold_one(view, in("x").channels_last()).empty(), walks_in_order(place, {0, 2, 3, 1}));
    ASSERT_EQ(hold_one(view, in("x").unit_stride(1)).empty(), walks_in_order(place, {1}));
    ASSERT_EQ(hold_one(view, in("x").dense_from(-2)).empty(), walks_in_order(place, {2, 3}));
    ASSERT_EQ(hold_one(view, in("x").rows()).empty(),
              walks_in_order(place, {3}) && rows_are_evenly_spaced(place));
    ASSERT_EQ(hold_one(view, in("x").same_order()).empty(), dense);
  }
}

TEST(Layout, DenseLayoutsAgreeWithANaiveWalkAtAnyRank) {
  for (int seed = 0; seed < 5000; ++seed) {
    Random random(seed);
    const Placement place = random_placement(random, random_shape(random, seed % 4, 200), false);
    const View view = paper(place.shape, place.strides);
    const Placement backwards{std::views::reverse(place.shape), std::views::reverse(place.strides)};
    ASSERT_EQ(hold_one(view).empty(), is_gapless(place)) << to_string(view);
    ASSERT_EQ(hold_one(view, in("x").column_major()).empty(), is_gapless(backwards))
        << to_string(view);
  }
}

TEST(Layout, SameOrderFollowsTheFirstDenseTensor) {
  const auto together = [](const View& x, const View& y, const View& z) {
    return summary(
        errors({in("x").same_order(), in("y").same_order(), in("z").same_order()}, {x, y, z}));
  };
  const View rows = paper({4, 6});
  const View columns = paper({4, 6}, {1, 4});
  const View padded = paper({4, 6}, {8, 1});
  EXPECT_THAT(together(columns, columns, columns), IsEmpty());
  EXPECT_THAT(together(columns, rows, columns), ElementsAre("layout y"));
  EXPECT_THAT(together(padded, columns, rows), ElementsAre("layout x", "layout z"));
  EXPECT_THAT(together(paper({1, 6}), columns, rows), ElementsAre("layout z"));
  EXPECT_THAT(together(columns, paper({9, 2}, {1, 9}), paper({6})), IsEmpty());
}

TEST(Layout, TheAxesThatItNamesMustExist) {
  EXPECT_THAT(summary(hold_one(paper({2, 3}), in("x").channels_last())), ElementsAre("shape x"));
  EXPECT_THAT(summary(hold_one(paper({2, 3}), in("x").dense_from(2))), ElementsAre("shape x"));
  EXPECT_THAT(hold_one(paper({2, 3, 4, 5, 6}, {360, 1, 90, 18, 3}), in("x").channels_last()),
              IsEmpty());
}

TEST(Layout, ThePitchOfRowsIsThatOfTheAxisThatSteps) {
  const Layout rows{Layout::Kind::rows};
  EXPECT_EQ(detail::stride_for_kernel(paper({4, 1, 5}, {9, 77, 1}), rows, 1), 9);
  EXPECT_EQ(detail::stride_for_kernel(paper({1, 4, 5}, {77, 9, 1}), rows, 0), 36);
  EXPECT_EQ(detail::stride_for_kernel(paper({1, 1, 5}, {77, 77, 1}), rows, 1), 5);
}

TEST(Layout, PitchAlignCoversEveryStrideButTheUnitOne) {
  const Parameter tiles = in("x").unit_stride().pitch_align(16);
  EXPECT_THAT(summary(hold_one(paper({128, 511}, {511, 1}, Dtype::bfloat16), tiles)),
              ElementsAre("alignment x"));
  EXPECT_THAT(hold_one(paper({128, 511}, {512, 1}, Dtype::bfloat16), tiles), IsEmpty());
  EXPECT_THAT(summary(hold_one(paper({2, 4, 8}, {36, 8, 1}, Dtype::bfloat16), tiles)),
              ElementsAre("alignment x"));
}

TEST(Layout, ACopyGetsTheLayoutAskedFor) {
  const View view = paper({2, 3, 5}, {0, 0, 0});
  using Kind = Layout::Kind;
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::contiguous}), (Dims{15, 5, 1}));
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::column_major}), (Dims{1, 2, 6}));
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::unit_stride, 1}), (Dims{15, 1, 3}));
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::unit_stride, -1, 16}), (Dims{24, 8, 1}));
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::channels_last}), (Dims{15, 1, 3}));
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::dense_from, 1, 16}), (Dims{16, 5, 1}));
  EXPECT_EQ(detail::staging_strides(view, Layout{Kind::rows, -1, 16}), (Dims{24, 8, 1}));
}

TEST(Layout, AStrideThatDoesNotMatterIsReplacedByOneThatFits) {
  const Layout rows{Layout::Kind::unit_stride, -1, 16};
  EXPECT_EQ(detail::stride_for_kernel(paper({1, 5}, {3, 1}), rows, 0), 8);
  EXPECT_EQ(detail::stride_for_kernel(paper({1, 3, 5}, {1, 12, 1}), rows, 0), 36);
  EXPECT_EQ(detail::stride_for_kernel(paper({4, 1}, {4, 77}), rows, 1), 1);
  EXPECT_EQ(detail::stride_for_kernel(paper({0, 5}, {0, 0}), rows, 0), 8);
  EXPECT_EQ(detail::stride_for_kernel(paper({5, 1}, {1, 1}), Layout{Layout::Kind::column_major}, 1),
            5);
}

}  // namespace
}  // namespace strideguard::testing
