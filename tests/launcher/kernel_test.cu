#include "kernels.cuh"

namespace strideguard::testing {
namespace {

class Declared : public LauncherTest {
 protected:
  struct Seen {
    std::uintptr_t address;
    std::int64_t first;
    std::int64_t second;
  };

  /// What a Report kernel gets.
  template <class Kernel, class Tensor, class... Supplied>
  static Seen handed(const Kernel& kernel, const LaunchConfig& config, const Tensor& x,
                     Supplied... supplied) {
    const Memory<std::int64_t> seen({-1, -1, -1}, device());
    kernel[config](x, seen.view({3}), supplied...);
    const std::vector<std::int64_t> values = seen.read();
    return {static_cast<std::uintptr_t>(values[0]), values[1], values[2]};
  }

  static auto reporter(const TensorDeclaration& x) {
    return Kernel{"report", target<Report>(), x, out("seen"), stride_of("x", 0), size_of("x", 1)};
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(Declared);

TEST_P(Declared, StridesAndSizesAreFilledIn) {
  const Memory<int> memory = ints(40);
  const View x = memory.view({4, 5}, {-9, 1}, 27);
  const Seen seen = handed(reporter(in("x").unit_stride()), {}, x);
  EXPECT_EQ(seen.address, x.address());
  EXPECT_EQ(seen.first, -9);
  EXPECT_EQ(seen.second, 5);
}

TEST_P(Declared, AStrideDescribesTheCopyWhetherOrNotItWasSupplied) {
  const Memory<int> memory = ints(40);
  const View x = memory.view({4, 5}, {1, 4});
  const auto kernel = reporter(in("x").unit_stride().pitch_align(32).align(1024));
  for (const Seen& seen : {handed(kernel, copying, x), handed(kernel, copying, x, 1, 5)}) {
    EXPECT_NE(seen.address, x.address());
    EXPECT_EQ(seen.address % 1024, 0);
    EXPECT_EQ(seen.first, 8);
  }
}

TEST_P(Declared, AWrongStrideIsRefusedOrUnderWarnPassedOn) {
  const Memory<int> memory = ints(40);
  const View x = memory.view({4, 5}, {9, 1});
  const auto kernel = reporter(in("x").unit_stride());
  EXPECT_THAT(refused([&] { handed(kernel, copying, x, 5, 5); }),
              ElementsAre("layout stride_of(x, 0)"));
  EXPECT_EQ(handed(kernel, {.policy = Policy::warn}, x, 5, 5).first, 5);
}

TEST_P(Declared, TheStrideOfASizeOneAxisMeetsTheContract) {
  const Memory<int> memory = ints(40);
  const View x = memory.view({1, 5}, {3, 1});
  const auto kernel = reporter(in("x").unit_stride().pitch_align(16));
  EXPECT_EQ(handed(kernel, {}, x).first, 8);
  EXPECT_EQ(handed(kernel, {}, x, 3, 5).first, 8);
}

short stride_seen = -1;
void note_stride(const int*, const int*, short stride) { stride_seen = stride; }

TEST(Kernel, AStrideThatDoesNotMatterFitsEveryTensorAndItsParameter) {
  const Kernel kernel{"note", host(note_stride), in("x").strided(),
                      in("y").strided().pitch_align(64), stride_of({"x", "y"}, 0)};
  const std::vector<int> values(5);
  const View row = view(values.data(), {1, values.size()});
  kernel[{}](row, row);
  EXPECT_EQ(stride_seen, 16);

  const View wide = row.as_strided({1, 40'000}, {7, 1});
  kernel[{}](wide, wide);
  EXPECT_EQ(stride_seen, 0);
}

TEST(Kernel, OffKeepsASuppliedStrideThatTensorsDispute) {
  const Kernel kernel{"note", host(note_stride), in("x").shape("m", "n").broadcast().strided(),
                      in("y").shape("m", "n"), stride_of({"x", "y"}, 0)};
  const std::vector<int> values(32);
  kernel[{.policy = Policy::off}](view(values.data(), {1, 8}), view(values.data(), {4, 8}), 8);
  EXPECT_EQ(stride_seen, 8);
}

TEST_P(Declared, AStrideCanCountBytes) {
  const Memory<int> memory = ints(40);
  const Kernel kernel{"report", target<Report>(), in("x").strided(), out("seen"),
                      stride_of("x", 0).scale(4)};
  const Seen seen = handed(kernel, {}, memory.view({4, 5}, {9, 1}), 77);
  EXPECT_EQ(seen.first, 36);
  EXPECT_EQ(seen.second, 77);
}

TEST_P(Declared, NoPolicyFillsInAValueThatIsCutOrMissing) {
  const Memory<int> memory = ints(1);
  const auto kernel = reporter(in("x").strided());
  const LaunchConfig off{.policy = Policy::off};
  EXPECT_THAT(refused([&] { handed(kernel, off, memory.view({1, 40'000}, {0, 0})); }),
              ElementsAre("scalar_range size_of(x, 1)"));
  EXPECT_THAT(refused([&] { handed(kernel, off, memory.view({1})); }), ElementsAre("shape x"));
}

TEST_P(Declared, AnAbsentOptionalTensorIsANullPointer) {
  const auto kernel = reporter(in("x").optional());
  for (const Seen& seen : {handed(kernel, {}, nullptr), handed(kernel, {}, std::nullopt),
                           handed(kernel, {}, std::optional<View>())}) {
    EXPECT_EQ(seen.address, 0);
    EXPECT_EQ(seen.first, 0);
  }
}

TEST_P(Declared, CheckGivesTheFindingsAndLaunchesNothing) {
  const Memory<int> x = ints(6);
  const Memory<int> sums = ints(6);
  EXPECT_THAT(summary(add_rows()[copying].check(x.view({3, 2}).transposed(), sums.view({2, 3}))),
              ElementsAre("layout x"));
  EXPECT_THAT(summary(add_rows()[copying].check(x.view({3, 2}), sums.view({2, 3}))),
              ElementsAre("shape sums", "shape sums"));
  EXPECT_EQ(sums.read(), counting(6));
}

struct alignas(16) Quad {
  std::array<float, 4> lanes;
};
void takes_many_kinds(const float*, void*, const Quad*, const std::uint16_t*) {}

TEST(Kernel, TheSignatureCompletesTheDeclarations) {
  const Kernel kernel{"kinds", host(takes_many_kinds),        in("a").align(2), out("b"),
                      in("c"), in("d").dtype(Dtype::bfloat16)};
  const std::span<const Parameter> parameters = kernel.contract().parameters();
  EXPECT_EQ(parameters[0].dtypes, DtypeSet(Dtype::float32));
  EXPECT_EQ(parameters[0].align, 4);
  EXPECT_TRUE(parameters[1].dtypes.empty());
  EXPECT_EQ(parameters[2].align, 16);
  EXPECT_EQ(parameters[3].dtypes, DtypeSet(Dtype::bfloat16));
}

TEST(Kernel, DeclarationsMustNotContradictTheSignature) {
  EXPECT_THAT([] { Kernel("kinds", host(takes_many_kinds), out("a")); },
              ThrowsMessage<InvalidArgument>(HasSubstr("pointer to const")));
  EXPECT_THAT([] { Kernel("kinds", host(takes_many_kinds), in("a").dtype(Dtype::float64)); },
              ThrowsMessage<InvalidArgument>(HasSubstr("pointer to float32")));
}

}  // namespace
}  // namespace strideguard::testing
