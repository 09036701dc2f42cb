#include "common/indexer.hpp"

#include <gtest/gtest.h>

#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

TEST(Divisor, EqualsDivisionBelowTwoToThe31) {
  constexpr std::uint32_t largest = INT32_MAX;
  Random random(1);
  for (int i = 0; i < 200'000; ++i) {
    const std::int64_t power = std::int64_t{1} << random.between(0, 31);
    const std::int64_t wanted =
        random.one_in(2) ? power + random.between(-1, 1) : random.between(1, power);
    const auto divisor = static_cast<std::uint32_t>(std::clamp<std::int64_t>(wanted, 1, largest));
    const std::uint32_t multiple = largest / divisor * divisor;
    for (const std::uint32_t n : {0U, divisor - 1, divisor, multiple - 1, multiple, largest,
                                  static_cast<std::uint32_t>(random.between(0, largest))}) {
      ASSERT_EQ(detail::Divisor<detail::NarrowIndex>(divisor).divide(n), n / divisor)
          << n << " / " << divisor;
    }
  }
}

TEST(Indexer, WidensBeforeAnIndexCouldWrap) {
  EXPECT_TRUE(detail::fits_narrow_index(detail::Axes<1>{{INT32_MAX, {1}}}));
  const detail::Axes<1> axes{{1 << 16, {-3}}, {1 << 17, {1L << 40}}};
  EXPECT_FALSE(detail::fits_narrow_index(axes));
  const detail::Indexer<1, detail::WideIndex> indexer(axes);
  EXPECT_EQ(indexer((1UL << 33) - 1)[0], -3 * 65535L + 131071 * (1L << 40));
}

}  // namespace
}  // namespace strideguard::testing
