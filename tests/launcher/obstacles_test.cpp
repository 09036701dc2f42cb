#include <strideguard/strideguard.hpp>

#include "support/findings.hpp"
#include "support/layouts.hpp"

// Copies that must not be made. A refusal reads no memory, so most views here are metadata only.

namespace strideguard::testing {
namespace {

constexpr LaunchConfig copying{.policy = Policy::copy};

struct Geometry {
  int pitch;
};
enum class Mode : std::uint8_t { first, eighth = 8 };

template <class Extra>
void read_with(const float*, Extra) {}
void write_one(float*) {}
void read_and_write(const float*, float*, int) {}

template <class Work>
void expect_obstacle(const Work& work, const std::string& reason) {
  EXPECT_THAT(refusal_text(work),
              AllOf(HasSubstr("Policy::copy cannot repair it"), HasSubstr(reason)));
}

class Obstacle : public ::testing::Test {
 protected:
  Obstacle() {
    set_log_handler([](std::string_view) {});
  }
  ~Obstacle() override { set_log_handler({}); }

  const Buffer memory{1024, Device::host()};
  const View padded = memory.view(Dtype::float32, {4, 8}).sliced(1, 0, 5);
};

TEST_F(Obstacle, AnUndeclaredIntegerEqualsAStrideThatWouldChange) {
  const auto with = [&](const View& view, int value) {
    return [=] { launch(host(read_with<int>), copying, view, value); };
  };
  expect_obstacle(with(padded, 8), "argument 1 equals the stride of axis 0");
  expect_obstacle(with(padded, 32), "stride_of().scale(4)");
  expect_obstacle(with(padded.reversed(0), -8), "equals the stride");
  expect_obstacle(with(padded.reversed(0), 8), "equals the stride");
  EXPECT_THAT(refused(with(padded, 20)), IsEmpty());
  EXPECT_THAT(refused(with(padded, 1)), IsEmpty()) << "the copy keeps that stride";
}

TEST_F(Obstacle, AStrideOfOneElementIsCountedInBytes) {
  expect_obstacle([&] { launch(host(read_with<int>), copying, paper({5}).reversed(0), -4); },
                  "in bytes");
  const Kernel kernel{"kernel", host(read_with<int>), in("x").strided().convert()};
  expect_obstacle([&] { kernel[copying](paper({5}, {1}, Dtype::float64), 8); }, "in bytes");
}

TEST_F(Obstacle, AnExpandedAxisHadAStrideOfItsOwn) {
  const auto expand = [&](const TensorDeclaration& x, std::int64_t stride, int pitch) {
    return [=, this] {
      Kernel("kernel", host(read_with<int>), x)[copying](padded.as_strided({1, 5}, {stride, 1}),
                                                         pitch);
    };
  };
  const TensorDeclaration rows = in("x").shape(3, 5).broadcast().rows();
  expect_obstacle(expand(rows, 16, 16), "equals the stride of axis 0");
  expect_obstacle(expand(rows, 16, 0), "equals the stride of axis 0");
  expect_obstacle(expand(TensorDeclaration(rows).pitch_align(16), 5, 77), "no declared way");
  EXPECT_THAT(refused(expand(rows, 5, 5)), IsEmpty());
}

TEST_F(Obstacle, NoViewCouldDescribeTheCopy) {
  const Kernel kernel{"kernel", host(read_with<long>), in("x").shape("n").broadcast(), scalar("n")};
  expect_obstacle([&] { kernel[{}](paper({1}), 1L << 62); }, "2^61 bytes");
}

TEST_F(Obstacle, AnUndeclaredIntegerCountsTheStrideInVectors) {
  const Kernel kernel{"kernel", host(read_with<int>), in("x").align(16)};
  const View rows = padded.as_strided({3, 8}, {20, 1});
  expect_obstacle([&] { kernel[copying](rows, 5); }, "in vectors");
  EXPECT_THAT(refused([&] { kernel[copying](rows, 6); }), IsEmpty());
}

TEST_F(Obstacle, EachFreeAxisIsDeclaredOrFollowsFromTheNext) {
  const auto with_pitch_of = [&](int axis, const Dims& strides) {
    const Kernel kernel{"kernel", host(read_with<int>), in("x").unit_stride().align(16),
                        stride_of("x", axis)};
    return [=, this] { kernel[copying](padded.as_strided({2, 2, 5}, strides, 1)); };
  };
  expect_obstacle(with_pitch_of(0, {100, 15, 1}), "no declared way to learn the stride of axis 1");
  expect_obstacle(with_pitch_of(1, {100, 15, 1}), "no declared way to learn the stride of axis 0");
  EXPECT_THAT(refused(with_pitch_of(1, {30, 15, 1})), IsEmpty());
}

TEST_F(Obstacle, ACopyWouldPartAnInPlacePair) {
  const Kernel kernel{"kernel", host(read_and_write), in("x").align(16),
                      inout("y").may_alias("x").policy(Policy::off)};
  const View misaligned = padded.as_strided({5}, {1}, 1);
  expect_obstacle([&] { kernel[copying](misaligned, misaligned, 5); }, "would part them");
}

TEST_F(Obstacle, DeclaringTheIntegerLiftsIt) {
  const Kernel kernel{"kernel", host(read_with<int>), in("x"), scalar("heads")};
  EXPECT_THAT(refused([&] { kernel[copying](padded, 8); }), IsEmpty());
}

TEST_F(Obstacle, AnUndeclaredStructOrPointerCouldHoldAStride) {
  const Geometry geometry{8};
  expect_obstacle([&] { launch(host(read_with<Geometry>), copying, padded, geometry); },
                  "could hold");
  expect_obstacle([&] { launch(host(read_with<const Geometry*>), copying, padded, &geometry); },
                  "could hold");
  EXPECT_THAT(refused([&] { launch(host(read_with<float>), copying, padded, 8); }), IsEmpty());
  EXPECT_THAT(refused([&] { launch(host(read_with<Mode>), copying, padded, Mode::eighth); }),
              IsEmpty());

  const Kernel aligned{"aligned", host(read_with<Geometry>), in("x").align(16)};
  EXPECT_THAT(refused([&] { aligned[copying](padded.as_strided({4}, {1}, 1), geometry); }),
              IsEmpty())
      << "no stride changes";
}

TEST_F(Obstacle, TheKernelLearnsAFreeStrideInSomeUndeclaredWay) {
  const Kernel kernel{"kernel", host(read_with<float>), in("x").unit_stride().align(16)};
  expect_obstacle([&] { kernel[copying](padded.sliced(1, 1, 5), 0); }, "no declared way to learn");
}

TEST_F(Obstacle, ARefusalOffersNoCopyThatWouldBeRefused) {
  EXPECT_THAT(
      refusal_text([&] { launch(host(read_with<int>), {.policy = Policy::refuse}, padded, 8); }),
      AllOf(HasSubstr("cannot repair it"), Not(HasSubstr("launch with Policy::copy"))));
}

TEST_F(Obstacle, ASharedArgumentIsNeverStaged) {
  const Kernel kernel{"kernel", host(write_one), inout("cache").shared()};
  expect_obstacle([&] { kernel[copying](padded); }, "declared shared");
}

TEST_F(Obstacle, ACopyIsLargerThanTheLimit) {
  expect_obstacle(
      [&] { launch(host(write_one), {.policy = Policy::copy, .max_copy_bytes = 79}, padded); },
      "max_copy_bytes");
  EXPECT_THAT(refused([&] {
                launch(host(write_one), {.policy = Policy::copy, .max_copy_bytes = 80}, padded);
              }),
              IsEmpty());
}

TEST_F(Obstacle, AWrittenViewOverlapsItself) {
  expect_obstacle([&] { launch(host(write_one), copying, paper({4, 8}, {1, 0})); },
                  "may reach one element");
}

TEST_F(Obstacle, AWriteBackWouldLandOnAnotherArgument) {
  const Kernel kernel{"kernel", host(read_and_write), in("x").policy(Policy::off)};
  expect_obstacle([&] { kernel[copying](paper({8}), paper({4}, {2}), 0); }, "may overlap x");
}

TEST_F(Obstacle, NoCopyMeetsTheContract) {
  const Kernel kernel{"kernel", host(write_one), inout("x").pitch_align(16)};
  expect_obstacle([&] { kernel[copying](padded); }, "no layout of x");
}

TEST_F(Obstacle, ACopyWouldMoveThePackedAxis) {
  const Kernel kernel{"kernel", host(+[](const void*) {}), in("x")};
  expect_obstacle([&] { kernel[copying](paper({4, 4}, {1, 4}, Dtype::float4_e2m1fn_x2)); },
                  "packs values");
}

TEST_F(Obstacle, ACopyWouldPartTensorsFromTheirSharedStride) {
  const Kernel kernel{"kernel", host(read_and_write), in("x").unit_stride().align(16),
                      out("y").unit_stride().policy(Policy::off), stride_of({"x", "y"}, 0)};
  expect_obstacle(
      [&] { kernel[copying](padded.sliced(1, 1, 5).reversed(0), paper({4, 4}, {-8, 1})); },
      "would disagree");
}

TEST_F(Obstacle, TheCopysStrideDoesNotFitItsParameter) {
  const Kernel kernel{"kernel", host(read_with<short>), in("x").unit_stride(), stride_of("x", 0)};
  expect_obstacle([&] { kernel[copying](paper({2, 40'000}, {1, 2})); }, "does not fit");
}

TEST_F(Obstacle, AWrongStrideIsNotWaivedOnceItsTensorIsCopied) {
  const Kernel kernel{"kernel", host(read_with<int>), in("x").policy(Policy::copy),
                      stride_of("x", 0)};
  EXPECT_THAT(refused([&] { kernel[{.policy = Policy::off}](padded, 7); }),
              ElementsAre("layout x", "layout stride_of(x, 0)"));
}

TEST_F(Obstacle, OnlyLayoutAlignmentAnInputsAliasingAndConvertAreRepaired) {
  const auto refusal = [](const View& view) {
    return refused([&] { launch(host(write_one), copying, view.named("x")); });
  };
  EXPECT_THAT(refusal(paper({4}, {2}, Dtype::float64)), ElementsAre("dtype x", "layout x"));
  EXPECT_THAT(refusal(padded.as_strided({400}, {2})), ElementsAre("layout x", "out_of_bounds x"));
  EXPECT_THAT(refusal(paper({4}, {2}, Dtype::float32, 0)), ElementsAre("layout x", "null x"));
  EXPECT_THAT(refusal(padded.on(Device::cuda())), ElementsAre("layout x", "device x"));
  EXPECT_THAT(refusal(padded.negated()), ElementsAre("layout x", "lazy_flag x"));
  EXPECT_THAT(refusal(padded.as_read_only()), ElementsAre("layout x", "read_only x"));

  const Kernel narrow{"narrow", host(write_one), inout("x").index_bits(32)};
  EXPECT_THAT(refused([&] { narrow[copying](paper({2}, {1L << 31})); }),
              ElementsAre("layout x", "index_overflow x"));
  const auto write_two = host(+[](float*, float*) {});
  EXPECT_THAT(refused([&] { launch(write_two, copying, paper({8}), paper({8}).sliced(0, 1, 8)); }),
              ElementsAre("aliasing argument 1"));
}

TEST_F(Obstacle, TheCopysOffsetsPassThirtyTwoBits) {
  const Kernel kernel{"kernel", host(read_with<float>), in("x").index_bits(32)};
  expect_obstacle([&] { kernel[copying](paper({1L << 32}, {0}), 0); }, "no layout of x");
}

TEST_F(Obstacle, AConversionChangesAStrideInBytes) {
  const Kernel kernel{"kernel", host(read_with<int>), in("x").convert()};
  const View halves = memory.view(Dtype::float16, {4, 8});
  expect_obstacle([&] { kernel[copying](halves, 16); }, "in bytes");
  EXPECT_THAT(refused([&] { kernel[copying](halves, 8); }), IsEmpty());
}

}  // namespace
}  // namespace strideguard::testing
