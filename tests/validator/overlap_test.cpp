#include <gtest/gtest.h>

#include <set>

#include <strideguard/overlap.hpp>

#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

View random_small_view(Random& random) {
  Dims shape;
  Dims strides;
  for (std::int64_t axis = random.between(0, 4); axis > 0; --axis) {
    shape.push_back(random.between(random.one_in(20) ? 0 : 1, 5));
    strides.push_back(random.between(-12, 24));
  }
  return paper(
      shape, strides,
      random.pick({Dtype::int8, Dtype::int16, Dtype::float32, Dtype::float64, Dtype::complex128}),
      (1 << 20) + random.between(0, 120));
}

std::multiset<std::uintptr_t> bytes_of(const View& view) {
  std::multiset<std::uintptr_t> bytes;
  for (const std::int64_t position : Placement{view.shape(), view.strides()}.positions()) {
    for (int i = 0; i < view.element_size(); ++i) {
      bytes.insert(view.address() + position * view.element_size() + i);
    }
  }
  return bytes;
}

Overlap answer(bool overlaps) { return overlaps ? Overlap::yes : Overlap::no; }

TEST(Overlap, AgreesWithBruteForce) {
  Random random(1);
  const int pairs = is_thorough() ? 1'000'000 : 30'000;
  for (int i = 0; i < pairs; ++i) {
    const View a = random_small_view(random);
    const View b = random_small_view(random);
    const auto in_a = bytes_of(a);
    const bool shared =
        std::ranges::any_of(bytes_of(b), [&](auto byte) { return in_a.contains(byte); });
    ASSERT_EQ(overlap(a, b), answer(shared))
        << i << ": " << to_string(a) << " and " << to_string(b);
    ASSERT_EQ(self_overlap(a), answer(std::ranges::adjacent_find(in_a) != in_a.end()))
        << to_string(a);
  }
}

TEST(Overlap, DecidesLargeEverydayViews) {
  const View matrix = paper({1 << 20, 4096});
  EXPECT_EQ(overlap(matrix.sliced(1, 0, 2048), matrix.sliced(1, 2048, 4096)), Overlap::no);
  EXPECT_EQ(overlap(matrix.sliced(1, 0, 4096, 2), matrix.sliced(1, 1, 4096, 2)), Overlap::no);
  EXPECT_EQ(overlap(matrix.sliced(1, 0, 2049), matrix.sliced(1, 2048, 4096)), Overlap::yes);
  EXPECT_EQ(overlap(matrix, matrix.on(Device::cuda())), Overlap::no);
  EXPECT_EQ(self_overlap(matrix.transposed().reversed(0)), Overlap::no);
}

TEST(Overlap, GivesUpOnAHardSubsetSum) {
  Random random(2);
  Dims shape;
  Dims strides;
  for (int axis = 0; axis < 40; ++axis) {
    shape.push_back(2);
    strides.push_back(random.between(1L << 50, 1L << 51));
  }
  const View view = paper(shape, strides, Dtype::int8);
  const View middle = view.as_strided({}, {}, view.byte_range().end / 2);
  EXPECT_EQ(overlap(view, middle), Overlap::undecided);

  const std::vector<Finding> findings = errors({in("x").strided(), out("y")}, {view, middle});
  EXPECT_THAT(summary(findings), ElementsAre("aliasing x"));
  EXPECT_THAT(findings.at(0).message, HasSubstr("undecided"));
}

TEST(Overlap, TheLargestViewsOverflowNothing) {
  const View huge = paper({1L << 30, (1L << 31) - 1}, {-(1L << 31) + 1, 1}, Dtype::int8, 1UL << 62);
  EXPECT_EQ(overlap(huge, huge.reversed(0)), Overlap::yes);
  EXPECT_EQ(overlap(huge.sliced(1, 0, 9), huge.sliced(1, 9, 99)), Overlap::no);
  EXPECT_EQ(self_overlap(huge), Overlap::no);

  const Dims twos = std::vector<int>(60, 2);
  const View ones = paper(twos, std::vector<int>(60, 1), Dtype::int8);
  EXPECT_EQ(overlap(ones, ones), Overlap::yes);
}

}  // namespace
}  // namespace strideguard::testing
