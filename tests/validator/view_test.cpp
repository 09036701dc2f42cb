#include <strideguard/error.hpp>

#include "support/findings.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

TEST(View, MeasuresWhatANaiveWalkFinds) {
  for (int seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const Placement place = random_placement(random, random_shape(random, seed % 12, 500), false);
    const View view = paper(place.shape, place.strides, Dtype::int16);
    const std::vector<std::int64_t> positions = place.positions();
    std::vector<std::int64_t> in_order(positions.size());
    std::iota(in_order.begin(), in_order.end(), place.offset);

    SCOPED_TRACE(to_string(view));
    ASSERT_EQ(view.count(), std::ssize(positions));
    ASSERT_EQ(view.is_contiguous(), positions == in_order);
    ASSERT_EQ(view.byte_range().begin, 2 * (std::ranges::min(positions) - place.offset));
    ASSERT_EQ(view.byte_range().end, 2 * (std::ranges::max(positions) - place.offset + 1));
  }
}

TEST(View, AnEmptyOneIsContiguousWhateverItsStrides) {
  const View view = paper({3, 0, INT64_MAX}, {INT64_MIN, 7, -1});
  EXPECT_TRUE(view.empty());
  EXPECT_TRUE(view.is_contiguous());
  EXPECT_EQ(view.byte_range().size(), 0);
}

TEST(View, RefusesWhatCannotExist) {
  const auto invalid = [](const char* why) {
    return ThrowsMessage<InvalidArgument>(HasSubstr(why));
  };
  EXPECT_THAT([] { paper({2, 3}, {1}); }, invalid("one stride for each axis"));
  EXPECT_THAT([] { paper({-1}, {1}); }, invalid("negative"));
  EXPECT_THAT([] { paper({1L << 32, 1L << 32}, {0, 0}); }, invalid("2^61"));
  EXPECT_THAT([] { paper({3}, {INT64_MAX}); }, invalid("2^61"));
  EXPECT_THAT([] { paper({2}, {INT64_MIN}); }, invalid("2^61"));
  EXPECT_THAT([] { contiguous_strides({2, 1L << 40, 1L << 40}); }, invalid("overflows"));
}

TEST(View, DerivesViewsAsNumPyDoes) {
  const View matrix = paper({4, 6});
  EXPECT_EQ(to_string(matrix.transposed()), "float32 [6, 4], strides (1, 6)");

  const View slice = matrix.sliced(-1, 1, 6, 2);
  EXPECT_EQ(to_string(slice), "float32 [4, 3], strides (6, 2)");
  EXPECT_EQ(slice.address() - matrix.address(), 4);

  const View flipped = matrix.reversed(0);
  EXPECT_EQ(to_string(flipped), "float32 [4, 6], strides (-6, 1)");
  EXPECT_EQ(flipped.address() - matrix.address(), 72);

  EXPECT_EQ(to_string(paper({4, 1}).expanded({2, 4, 5})), "float32 [2, 4, 5], strides (0, 1, 0)");
  EXPECT_THROW((void)matrix.expanded({4, 7}), InvalidArgument);
  EXPECT_THROW((void)matrix.sliced(0, 2, 5), InvalidArgument);
  EXPECT_THROW((void)matrix.reversed(2), InvalidArgument);
}

TEST(View, KeepsConstnessNameAndStorage) {
  const std::array<double, 6> values{};
  const View view = View(values.data(), {2, 3}, Device::host())
                        .named("w")
                        .within({values.data(), 48})
                        .transposed();
  EXPECT_EQ(view.dtype(), Dtype::float64);
  EXPECT_TRUE(view.is_read_only());
  EXPECT_EQ(view.name(), "w");
  EXPECT_EQ(view.storage()->bytes, 48);
}

}  // namespace
}  // namespace strideguard::testing
