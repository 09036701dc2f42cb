#include <gtest/gtest.h>

#include "reduce/tree/pass.hpp"
#include "reduce/tree/run_pass.hpp"
#include "support/layouts.hpp"

// A bound is only as good as the depth that it assumes. This runs the real tree with an accumulator
// that counts additions in place of making them.

namespace strideguard::testing {
namespace {

struct Counting {
  std::int64_t terms = 0;
  int depth = 0;

  static Counting of(float x, float = 1) { return {x != 0 ? 1 : 0, 0}; }  // Padding is zero.
  Counting merge(const Counting& other) const {
    if (terms == 0 || other.terms == 0) return terms == 0 ? other : *this;
    return {terms + other.terms, std::max(depth, other.depth) + 1};
  }
  /// The terms come out as the value, and the depth as the bound.
  detail::Estimate estimate() const {
    return {static_cast<double>(terms), static_cast<double>(depth), 0};
  }
  static detail::ErrorModel model(int, std::int64_t) { return {}; }
  static bool rounds_products(detail::FloatFormat) { return false; }
};

/// Returns the number of passes.
template <Dtype Type>
std::size_t expect_real_depth(const Placement& place, std::optional<int> axis) {
  // These bytes are a nonzero number in each format.
  std::vector<std::uint8_t> storage(place.storage * info(Type).size, 0x3C);
  const View x = View(storage.data(), Type, {}, {}, Device::host())
                     .as_strided(place.shape, place.strides, place.offset);
  Dims shape = place.shape;
  for (int i = 0; i < x.rank(); ++i) shape[i] = !axis || i == *axis ? 1 : shape[i];
  std::vector<double> terms(paper(shape).count());
  std::vector<double> depths(terms.size());

  const View values(terms.data(), shape, Device::host());
  const View bounds(depths.data(), shape, Device::host());
  const detail::ReducePlan plan = detail::plan_reduce(
      detail::check_reduction({&x, nullptr, &values, &bounds}, axis, nullptr), Method::pairwise);
  std::vector<Counting> scratch(plan.partials);
  detail::for_each_pass<Counting, Type>(plan, scratch.data(),
                                        [](const auto& pass) { detail::run_pass_on_host(pass); });

  SCOPED_TRACE(to_string(x));
  const std::int64_t each = axis ? x.shape()[*axis] : x.count();
  EXPECT_EQ(std::ranges::count(terms, static_cast<double>(each)), std::ssize(terms));
  EXPECT_LE(std::ranges::max(depths), plan.depth);
  EXPECT_GE(std::ranges::max(depths), plan.depth - 1);
  return plan.passes.size();
}

TEST(ReduceDepth, ThePlanKnowsItForEveryShortLength) {
  for (std::int64_t length = 1; length < 1200; ++length) {
    expect_real_depth<Dtype::float32>({{length}, {1}, 0, length}, all_axes);
    expect_real_depth<Dtype::bfloat16>({{length, 33}, {33, 1}, 0, length * 33}, 0);
  }
}

TEST(ReduceDepth, ThePlanKnowsItForRandomLayouts) {
  for (int seed = 0; seed < 1000; ++seed) {
    Random random(seed);
    const Dims shape = random_shape(random, random.pick({1, 2, 3, 4, 9}), 100'000);
    const std::optional<int> axis =
        random.one_in(2) ? all_axes : static_cast<int>(random.between(0, std::ssize(shape) - 1));
    expect_real_depth<Dtype::float32>(random_placement(random, shape, false), axis);
  }
}

TEST(ReduceDepth, ThePlanKnowsItOverThreePasses) {
  EXPECT_EQ(expect_real_depth<Dtype::float32>({{70'001, 33}, {33, 1}, 0, 70'001L * 33}, 0), 3);
  EXPECT_EQ(expect_real_depth<Dtype::float32>({{17'000, 4001}, {0, 1}, 0, 4001}, all_axes), 3);
}

}  // namespace
}  // namespace strideguard::testing
