#include "copy/word_plan.hpp"
#include "copy_cases.hpp"
#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

class Copy : public BackendTest {
 protected:
  static void expect_like_a_loop(Random& random, Dtype dtype, const Placement& to,
                                 const Placement& from) {
    testing::expect_like_a_loop(
        random, device(), dtype, to, from,
        [](const View& destination, const View& source) { copy(destination, source); });
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(Copy);

TEST_P(Copy, EqualsANaiveLoopOnRandomLayouts) {
  for (int seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Dims shape =
        random_shape(random, random.pick({0, 1, 2, 2, 2, 3, 3, 4, 5, 8, 11}), 20'000);
    const Dtype dtype = random_element(random);
    const Placement to = random.one_in(3) ? dense(shape) : random_placement(random, shape, true);
    const Placement from = random.one_in(4) ? dense(shape) : random_placement(random, shape, false);
    expect_like_a_loop(random, dtype, to, from);
  }
}

TEST_P(Copy, TakesEveryDtype) {
  Random random(1);
  for (const DtypeInfo& row : dtype_table) {
    expect_like_a_loop(random, row.dtype, dense({5, 6}), {{5, 6}, {9, 1}, 2, 50});
  }
}

TEST_P(Copy, ReversesSixteenAxes) {
  Random random(2);
  const Placement to = dense(std::vector<int>(16, 2));
  expect_like_a_loop(random, Dtype::int16, to,
                     {to.shape, std::views::reverse(to.strides), 0, to.storage});
}

TEST_P(Copy, TransposesABatchOfManyAxes) {
  Random random(3);
  const Placement to = dense({2, 2, 2, 2, 2, 2, 67, 68});
  const Placement from{to.shape, {4600, 9300, 18'700, 37'500, 75'100, 150'300, 1, 67}, 0, 300'100};
  expect_like_a_loop(random, Dtype::int8, to, from);
}

TEST_P(Copy, OfNothingOrOntoItselfChangesNothing) {
  const Memory<int> memory({1, 2, 3, 4}, device());
  copy(memory.view({2, 0}), memory.view({2, 0}, {1, 2}, 1));
  copy(memory.view({2, 2}, {1, 2}), memory.view({2, 2}, {1, 2}));
  EXPECT_THAT(memory.read(), ElementsAre(1, 2, 3, 4));
}

TEST_P(Copy, BetweenInterleavedViewsOfOneBuffer) {
  const Memory<int> memory({1, 2, 3, 4}, device());
  copy(memory.view({2}, {2}), memory.view({2}, {2}, 1));
  EXPECT_THAT(memory.read(), ElementsAre(2, 2, 4, 4));
}

TEST(CopyRefuses, WhatItCannotDoRight) {
  const View a = paper({4, 4});
  const View b = paper({4, 4}, {4, 1}, Dtype::float32, 1 << 24);
  const auto refusal = [](const View& destination, const View& source) {
    return refused([&] { copy(destination, source); });
  };
  EXPECT_THAT(refusal(a, b.sliced(0, 0, 3)), ElementsAre("shape destination"));
  EXPECT_THAT(refusal(b, paper({4, 4}, {4, 1}, Dtype::int32)), ElementsAre("dtype source"));
  EXPECT_THAT(refusal(a, a.transposed()), ElementsAre("aliasing source"));
  EXPECT_THAT(refusal(a.as_strided({4, 4}, {1, 0}), b), ElementsAre("self_overlap destination"));
  EXPECT_THAT(refusal(a, b.within({b.data(), 60})), ElementsAre("out_of_bounds source"));
  EXPECT_THAT(refusal(paper({4, 4}, {4, 1}, Dtype::float4_e2m1fn_x2),
                      paper({4, 4}, {1, 4}, Dtype::float4_e2m1fn_x2, 1 << 24)),
              ElementsAre("layout destination"));
}

TEST(CopyPlan, MergesAxesAndWidensWords) {
  const View dense = paper({8, 6, 32});
  EXPECT_TRUE(detail::plan_copy(dense, dense).is_one_block());
  EXPECT_TRUE(detail::plan_copy(dense.reversed(1), dense.reversed(1)).is_one_block());

  const detail::CopyPlan rows = detail::plan_copy(dense, paper({8, 6, 32}, {600, 100, 1}));
  EXPECT_EQ(rows.word_bytes, 16);
  EXPECT_EQ(rows.axes, (detail::Axes<2>{{8, {16, 16}}, {48, {128, 400}}}));
  EXPECT_EQ(detail::plan_copy(dense, paper({8, 6, 32}, {612, 102, 1})).word_bytes, 8);
}

using GpuCopy = GpuTest;

TEST_F(GpuCopy, RefusesToGatherAcrossDevices) {
  const Memory<int> on_gpu({1, 2, 3, 4}, current_gpu());
  const Memory<int> on_host({1, 2, 3, 4}, Device::host());
  EXPECT_THAT(refused([&] { copy(on_gpu.view({2, 2}), on_host.view({2, 2}).transposed()); }),
              ElementsAre("device source"));
}

TEST_F(GpuCopy, MovesALargeMisalignedBlockWithinAndAcrossDevices) {
  constexpr std::int64_t count = (1 << 20) + 5;
  const Bytes given = Random(5).bytes(count + 3);
  const Memory on_host(given, Device::host());
  const Memory there(Bytes(count + 1), current_gpu());
  const Memory moved(Bytes(count), current_gpu());
  copy(there.view({count}, {1}, 1), on_host.view({count}, {1}, 3));
  copy(moved.view({count}), there.view({count}, {1}, 1));
  EXPECT_TRUE(moved.read() == Bytes(given.begin() + 3, given.end()));
}

TEST_F(GpuCopy, ReachesPastTwoToThe32) {
  constexpr std::int64_t period = 251;
  constexpr std::int64_t repeats = (std::int64_t{1} << 32) / period + 1000;
  Random random(4);
  const Bytes pattern = random.bytes(period);
  const Memory pattern_memory(pattern, current_gpu());
  const Buffer large(repeats * period, current_gpu());
  const View rows = large.view(Dtype::uint8, {repeats, period});
  copy(rows, pattern_memory.view({period}).expanded(rows.shape()));

  // Rows from all over it, the last among them, fetched through tiles.
  constexpr std::int64_t step = (repeats - 1) / 99;
  const View samples = rows.sliced(0, (repeats - 1) % step, repeats, step).transposed();
  const Memory fetched(Bytes(samples.count()), current_gpu());
  copy(fetched.view(samples.shape()), samples);
  Bytes expected;
  for (const std::uint8_t value : pattern) {
    expected.insert(expected.end(), samples.shape()[1], value);
  }
  EXPECT_TRUE(fetched.read() == expected);
}

}  // namespace
}  // namespace strideguard::testing
