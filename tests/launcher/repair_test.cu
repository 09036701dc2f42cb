#include <stdexcept>

#include "kernels.cuh"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

using Repair = LauncherTest;
STRIDEGUARD_ON_BOTH_BACKENDS(Repair);

View placed(const Memory<int>& memory, const Placement& place) {
  return memory.view(place.shape, place.strides, place.offset);
}

TEST_P(Repair, AFlatKernelOnRandomLayoutsEqualsANaiveLoop) {
  for (int seed = 0; seed < 400; ++seed) {
    Random random(seed);
    const Dims shape = random_shape(random, random.pick({1, 2, 2, 3, 4, 8}), 3000);
    const Placement x = random_placement(random, shape, false);
    const Placement y = random_placement(random, shape, false);
    const Placement sums = random_placement(random, shape, true);
    const Memory<int> x_memory = ints(x.storage, 1'000'000);
    const Memory<int> y_memory = ints(y.storage);
    const Memory<int> sums_memory = ints(sums.storage, -1'000'000);

    std::vector<int> expected = sums_memory.read();
    const auto at_x = x.positions();
    const auto at_y = y.positions();
    const auto at_sums = sums.positions();
    // The kernel may stop early: the elements that it leaves alone must keep their values.
    const bool overwrites = random.one_in(2);
    const std::int64_t count = overwrites ? std::ssize(at_x) : random.between(0, std::ssize(at_x));
    for (int i = 0; i < count; ++i) {
      expected[at_sums[i]] = static_cast<int>(1'000'000 + at_x[i] + at_y[i]);
    }

    const Kernel add{"add",
                     target<Add>(),
                     in("x").align(random.pick({4, 16})),
                     in("y"),
                     overwrites ? out("sums").overwrites() : out("sums").align(32),
                     scalar("count")};
    add[copying](placed(x_memory, x), placed(y_memory, y), placed(sums_memory, sums), count);
    ASSERT_TRUE(sums_memory.read() == expected) << seed;
    ASSERT_TRUE(x_memory.read() == counting(x.storage, 1'000'000)) << seed;
  }
  EXPECT_GT(copies().launches, 300);
}

TEST_P(Repair, APitchedKernelOnRandomLayoutsEqualsANaiveLoop) {
  for (int seed = 0; seed < 400; ++seed) {
    Random random(seed);
    const Dims shape = random_shape(random, 2, 3000);
    const Placement x = random_placement(random, shape, false);
    const Placement sums = random_placement(random, shape, true);
    const Memory<int> x_memory = ints(x.storage, 1'000'000);
    const Memory<int> sums_memory = ints(sums.storage);

    std::vector<int> expected = sums_memory.read();
    const auto at_x = x.positions();
    const auto at_sums = sums.positions();
    for (std::size_t i = 0; i < at_x.size(); ++i) {
      expected[at_sums[i]] += static_cast<int>(1'000'000 + at_x[i]);
    }

    const int pitch_align = random.pick({1, 16, 64});
    const auto x_needs = in("x").unit_stride().pitch_align(pitch_align);
    const auto sums_needs =
        inout("sums").unit_stride().pitch_align(pitch_align).align(random.pick({4, 16}));
    const Kernel one_pitch{"one_pitch",
                           target<AddRows>(),
                           x_needs,
                           sums_needs,
                           stride_of({"x", "sums"}, 0),
                           stride_of({"x", "sums"}, 0),
                           size_of("x", 0),
                           size_of("x", 1)};
    const auto kernel = seed % 2 == 0 ? one_pitch : add_rows(x_needs, sums_needs);
    kernel[copying](placed(x_memory, x), placed(sums_memory, sums));
    ASSERT_TRUE(sums_memory.read() == expected) << seed;
  }
  EXPECT_GT(copies().launches, 200);
}

TEST_P(Repair, AnOutputIsCopiedBothWaysUnlessItOverwrites) {
  const Memory<int> x = ints(6);
  const Memory<int> sums = ints(6);
  const auto add_with = [&](const TensorDeclaration& output) {
    reset_copy_stats();
    const Kernel add{"add", target<Add>(), in("x"), in("y"), output};
    add[copying](x.view({2, 3}), x.view({2, 3}), sums.view({2, 3}, {1, 2}), 6);
    return copies();
  };
  EXPECT_EQ(add_with(out("sums")), (CopyCounts{1, 2, 48}));
  EXPECT_EQ(add_with(out("sums").overwrites()), (CopyCounts{1, 1, 24}));
  EXPECT_THAT(sums.read(), ElementsAre(0, 6, 2, 8, 4, 10));
}

TEST_P(Repair, AViewPassedTwiceHasOneCopy) {
  const Memory<int> memory = ints(8);
  const View evens = memory.view({4}, {2});
  launch(target<Add>(), copying, evens, evens, evens, 4);
  EXPECT_THAT(memory.read(), ElementsAre(0, 1, 4, 3, 8, 5, 12, 7));
  EXPECT_EQ(copies(), (CopyCounts{1, 2, 32}));
}

struct RunningSum {
  TEST_KERNEL void run(const int* x, int* sums, int count) {
    for (int i = 1; i < count; ++i) sums[i] = x[i - 1] + x[i];
  }
};

TEST_P(Repair, InPlaceWorkStaysInPlaceWhenOneSideNeedsTheCopy) {
  const Memory<int> memory({0, 1, 1, 1, 1}, device());
  const View misaligned = memory.view({4}, {1}, 1);
  const Kernel kernel{"running_sum", target<RunningSum>(), in("x").align(16),
                      inout("sums").may_alias("x")};
  kernel[copying](misaligned, misaligned, 4);
  EXPECT_THAT(memory.read(), ElementsAre(0, 1, 2, 3, 4));
}

TEST_P(Repair, AnInputThatOverlapsAnOutputIsCopied) {
  const Memory<int> memory({1, 1, 1, 1, 1}, device());
  const Kernel kernel{"running_sum", target<RunningSum>(), in("x"), inout("sums")};
  kernel[copying](memory.view({4}), memory.view({4}), 4);
  EXPECT_THAT(memory.read(), ElementsAre(1, 2, 2, 2, 1));
  launch(target<Add>(), copying, memory.view({4}), memory.view({4}), memory.view({4}, {1}, 1), 4);
  EXPECT_THAT(memory.read(), ElementsAre(1, 2, 4, 4, 4));
  EXPECT_EQ(copies(), (CopyCounts{2, 2, 32}));
}

TEST_P(Repair, ViewsThatMayAliasShareABufferThatIsCopiedInIfAnyIsRead) {
  const Memory<int> memory = ints(8);
  const View evens = memory.view({4}, {2});
  const Kernel add{"add", target<Add>(), in("x"), in("y"),
                   out("sums").overwrites().may_alias("x", "y")};
  add[copying](evens, evens, evens, 4);
  EXPECT_THAT(memory.read(), ElementsAre(0, 1, 4, 3, 8, 5, 12, 7));
  EXPECT_EQ(copies(), (CopyCounts{1, 2, 32}));
}

TEST_P(Repair, ABroadcastAxisIsHandedStrideZeroOrElseExpanded) {
  const Memory<int> bias = ints(3, 10);
  const Memory<int> sums(std::vector<int>(6), device());
  const auto kernel =
      add_rows(in("x").shape("m", "n").broadcast().unit_stride(), inout("sums").shape("m", "n"));
  kernel[{}](bias.view({1, 3}), sums.view({2, 3}));
  EXPECT_THAT(sums.read(), ElementsAre(10, 11, 12, 10, 11, 12));
  EXPECT_EQ(copies(), CopyCounts{});
  kernel[copying](bias.view({2, 1}), sums.view({2, 3}));
  EXPECT_THAT(sums.read(), ElementsAre(20, 21, 22, 21, 22, 23));
  EXPECT_EQ(copies(), (CopyCounts{1, 1, 24}));
}

TEST_P(Repair, InterleavedViewsOfOneBufferAreRepaired) {
  const Memory<int> memory = ints(8);
  launch(target<Add>(), copying, memory.view({4}, {2}), memory.view({4}, {2}),
         memory.view({4}, {2}, 1), 4);
  EXPECT_THAT(memory.read(), ElementsAre(0, 0, 2, 4, 4, 8, 6, 12));
}

TEST_P(Repair, OnlyTheTensorThatBreaksASharedStrideIsCopied) {
  const Memory<int> x = ints(8);
  const Memory<int> sums = ints(4);
  const Kernel kernel{"one_pitch",
                      target<AddRows>(),
                      in("x").unit_stride(),
                      inout("sums").unit_stride(),
                      stride_of({"x", "sums"}, 0),
                      stride_of({"x", "sums"}, 0),
                      size_of("x", 0),
                      size_of("x", 1)};
  kernel[copying](x.view({2, 2}, {4, 1}), sums.view({2, 2}));
  EXPECT_THAT(sums.read(), ElementsAre(0, 2, 6, 8));
  EXPECT_EQ(copies(), (CopyCounts{1, 1, 16}));
  EXPECT_THAT(log, ElementsAre(HasSubstr("shares a stride")));
}

TEST_P(Repair, CopiesOfDifferentWidthsArePaddedToTheStrideThatTheyShare) {
  const Memory<int> fused = ints(40);
  const Kernel kernel{"one_pitch",
                      target<AddRows>(),
                      in("q").rows().align(16),
                      inout("k").rows().align(16),
                      stride_of({"q", "k"}, 0),
                      stride_of({"q", "k"}, 0),
                      size_of("k", 0),
                      size_of("k", 1)};
  kernel[copying](fused.view({2, 8}, {16, 1}, 1), fused.view({2, 2}, {16, 1}, 9));
  std::vector<int> expected = counting(40);
  for (const int at : {9, 10, 25, 26}) expected[at] += at - 8;
  EXPECT_EQ(fused.read(), expected);
}

TEST_P(Repair, SameOrderFollowsATensorThatCannotBeCopied) {
  const Memory<int> x = ints(6);
  const Memory<int> sums = ints(6);
  const Kernel add{"add", target<Add>(), in("x").same_order(), in("y").same_order(),
                   out("sums").same_order().shared()};
  add[copying](x.view({2, 3}), x.view({2, 3}), sums.view({2, 3}, {1, 2}), 6);
  EXPECT_THAT(sums.read(), ElementsAre(0, 6, 2, 8, 4, 10));
}

void write_then_fail(int* values) {
  values[0] = -1;
  throw std::runtime_error("failed");
}

TEST(HostRepair, AFailedLaunchWritesNothingBack) {
  const Memory<int> memory(counting(4), Device::host());
  EXPECT_THAT(
      [&] { launch(host(write_then_fail), {.policy = Policy::copy}, memory.view({2}, {2})); },
      ThrowsMessage<std::runtime_error>("failed"));
  EXPECT_EQ(memory.read(), counting(4));
}

}  // namespace
}  // namespace strideguard::testing
