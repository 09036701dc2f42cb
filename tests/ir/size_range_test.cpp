#include <strideguard/ir/size_range.hpp>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

Numbers numbers_in(const Launch& launch) { return numbers_of(launch.grid, launch.arguments); }

/// The first range through two launches that is proved. Each launch must have this verdict.
std::optional<SizeRange> proved(const std::string& name, const Launch& first, const Launch& second,
                                Verdict verdict = Verdict::safe) {
  const Judgement alone = judge(kernel(name), second);
  const std::string expected = text_of(alone);
  EXPECT_EQ(alone.verdict, verdict);
  EXPECT_EQ(text_of(judge(kernel(name), first)), expected);
  if (!distance(numbers_in(first), numbers_in(second), second.arguments)) return std::nullopt;
  for (const SizeRange& range :
       ranges_through(numbers_in(first), numbers_in(second), second.arguments)) {
    const std::optional<Judgement> all = judge_throughout(kernel(name), second, range);
    if (all && text_of(*all) == expected) return range;
  }
  return std::nullopt;
}

/// The launch of `add` on tensors of one size.
struct FlatAdd {
  FlatAdd(std::int64_t size, std::int64_t n, std::int64_t blocks)
      : x(dense({size})), launch({blocks}, {128}, {x, x, x, n}) {}

  View x;
  HeldLaunch launch;
};

TEST(SizeRange, AMaskedKernelIsProvedForAnySizeAndGrid) {
  const auto range = proved("add", FlatAdd(1000, 1000, 8).launch, FlatAdd(1501, 1501, 12).launch);
  ASSERT_TRUE(range);
  const auto has = [&](std::int64_t size, std::int64_t n, std::int64_t blocks) {
    return range->contains(numbers_in(FlatAdd(size, n, blocks).launch));
  };
  EXPECT_TRUE(has(2, 2, 1));
  EXPECT_TRUE(has(777'777, 777'777, 7000));
  EXPECT_FALSE(has(999, 1000, 8));
  EXPECT_FALSE(has(1, 1, 1));
  EXPECT_FALSE(has(1000, 1000, 0));
  EXPECT_FALSE(has(1000, 1000, 1 << 25));  // Its index wraps around.
}

TEST(SizeRange, ATensorOfAFixedSizeEndsTheRange) {
  const auto range = proved("add", FlatAdd(4000, 1000, 32).launch, FlatAdd(4000, 1001, 32).launch);
  ASSERT_TRUE(range);
  EXPECT_TRUE(range->contains(numbers_in(FlatAdd(4000, 2000, 32).launch)));
  EXPECT_FALSE(range->contains(numbers_in(FlatAdd(4000, 4001, 32).launch)));
  EXPECT_FALSE(proved("add", FlatAdd(4000, 3000, 32).launch, FlatAdd(4000, 3001, 32).launch));
}

TEST(SizeRange, AKernelWithNoMaskIsProvedOnlyForWholeBlocks) {
  const auto numbers = [](std::int64_t size, std::int64_t blocks) {
    const View x = dense({size});
    return numbers_in(HeldLaunch({blocks}, {128}, {x, x}));
  };
  const View a = dense({256});
  const View b = dense({384});
  const auto range =
      proved("unmasked_copy", HeldLaunch({2}, {128}, {a, a}), HeldLaunch({3}, {128}, {b, b}));
  ASSERT_TRUE(range);
  EXPECT_TRUE(range->contains(numbers(1280, 10)));
  EXPECT_FALSE(range->contains(numbers(1279, 10)));
  EXPECT_FALSE(range->contains(numbers(1280, 11)));
  // Both of these have room to spare, which another size need not have.
  const View c = dense({401});
  EXPECT_FALSE(
      proved("unmasked_copy", HeldLaunch({2}, {128}, {a, a}), HeldLaunch({3}, {128}, {c, c})));
}

/// The launch of `copy_rows`, with a block for each row.
struct RowCopy {
  explicit RowCopy(View input, const Given& pitch = stride(0, 0))
      : x(std::move(input)),
        out(dense(x.shape())),
        launch({x.shape()[0]}, {32}, {x, out, pitch, literal(x.shape()[1])}) {}

  View x;
  View out;
  HeldLaunch launch;
};

TEST(SizeRange, StridedRowsAreProvedForAnyNumberOfThem) {
  const auto range =
      proved("copy_rows", RowCopy(third(5, 96)).launch, RowCopy(third(8, 96)).launch);
  ASSERT_TRUE(range);
  EXPECT_TRUE(range->contains(numbers_in(RowCopy(third(3001, 96)).launch)));
  EXPECT_FALSE(range->contains(numbers_in(RowCopy(transposed(3001, 96)).launch)));
  EXPECT_FALSE(range->contains(numbers_in(RowCopy(third(3001, 95)).launch)));
}

TEST(SizeRange, ContiguousRowsAreProvedForAnyLength) {
  const auto range =
      proved("copy_rows", RowCopy(dense({7, 50})).launch, RowCopy(dense({7, 61})).launch);
  ASSERT_TRUE(range);
  EXPECT_TRUE(range->contains(numbers_in(RowCopy(dense({7, 4099})).launch)));
  EXPECT_FALSE(range->contains(numbers_in(RowCopy(dense({8, 4099})).launch)));
}

TEST(SizeRange, NoneIsProvedOverWhichALayoutChangesItsKind) {
  const auto slice = [](std::int64_t cols) { return dense({7, 96}).sliced(1, 0, cols); };
  // Longer rows would meet each other.
  EXPECT_FALSE(proved("copy_rows", RowCopy(slice(20)).launch, RowCopy(slice(21)).launch));
  EXPECT_FALSE(proved("copy_rows", RowCopy(dense({7, 50})).launch, RowCopy(dense({8, 61})).launch));
}

TEST(SizeRange, NoneIsProvedInWhichRowsOutgrowTheirPitch) {
  const auto launch = [](const View& x, const View& out, std::int64_t cols) {
    return HeldLaunch({4}, {32}, {x, out, stride(0, 0), literal(cols)});
  };
  // There is room for rows of any of these lengths, but past 64 each runs into the next.
  const View x = dense({1000, 64});
  const View out = dense({100'000});
  EXPECT_TRUE(proved("copy_rows", launch(x, out, 20), launch(x, out, 21)));
  EXPECT_FALSE(proved("copy_rows", launch(x, out, 40), launch(x, out, 41)));
}

TEST(SizeRange, RowsAsLongAsTheirPitchAreSafeAtEachSize) {
  const View x = dense({4, 8});
  const View room = dense({1000});
  const auto launch = [&](std::int64_t cols) {
    return HeldLaunch({1}, {32}, {x, room, room, cols, literal(cols), literal(8)});
  };
  // The 8 elements that are read would make one row of x, and 2 and 4 leave no trace of rows.
  for (const std::int64_t cols : {2, 3, 4})
    EXPECT_EQ(judge(kernel("div_mod"), launch(cols)).verdict, Verdict::safe) << cols;
}

TEST(SizeRange, ALoadedIndexIsUndecidedThroughoutOnlyIfItsStepIsFixed) {
  struct Take {
    Take(std::int64_t rows, std::int64_t taken, std::int64_t cols)
        : table(dense({rows, cols})),
          ids(dense({taken}, Dtype::int32)),
          out(dense({taken, cols})),
          launch({taken}, {32}, {table, ids, out, literal(cols)}) {}

    View table;
    View ids;
    View out;
    HeldLaunch launch;
  };
  const Take first(50, 5, 64);
  EXPECT_TRUE(proved("take_rows", first.launch, Take(50, 8, 64).launch, Verdict::undecided));
  EXPECT_TRUE(proved("take_rows", first.launch, Take(51, 5, 64).launch, Verdict::undecided));
  EXPECT_FALSE(proved("take_rows", first.launch, Take(50, 5, 65).launch, Verdict::undecided));
}

TEST(SizeRange, PackedSequencesAreUndecidedForAnyNumberOfTokens) {
  struct Packed {
    Packed(std::int64_t tokens, std::int64_t sequences, std::int64_t cols = 24)
        : x(dense({tokens, 24})),
          starts(dense({sequences + 1}, Dtype::int32)),
          out(dense({1000, 32})),
          launch({sequences}, {32}, {x, starts, out, stride(0, 0), literal(cols)}) {}

    View x;
    View starts;
    View out;
    HeldLaunch launch;
  };
  const auto range =
      proved("packed_rows", Packed(50, 5).launch, Packed(81, 6).launch, Verdict::undecided);
  ASSERT_TRUE(range);
  EXPECT_TRUE(range->contains(numbers_in(Packed(99, 3).launch)));
  Numbers numbers = numbers_in(Packed(99, 3).launch);
  ++numbers[0];  // A block too many would read past the last boundary.
  EXPECT_FALSE(range->contains(numbers));
  // Rows of 25 run into each other, which each launch by itself is flagged for.
  EXPECT_EQ(judge(kernel("packed_rows"), Packed(50, 5, 25).launch).verdict, Verdict::suspect);
  EXPECT_FALSE(proved("packed_rows", Packed(50, 5, 20).launch, Packed(81, 6, 23).launch,
                      Verdict::undecided));
}

}  // namespace
}  // namespace strideguard::ir
