#include <strideguard/validate.hpp>

#include "support/contracts.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

TEST(Validate, ReportsEverythingAtOnce) {
  const View bad = paper({4, 3}, {1, 4}, Dtype::float64, 4100)
                       .on(Device::cuda(1))
                       .within({reinterpret_cast<void*>(4096), 64});
  const View null = paper({2}, {1}, Dtype::float32, 0);
  EXPECT_THAT(hold({in("x").dtype(Dtype::float32).shape(4, 4), out("y")}, {bad, null}),
              ElementsAre("dtype x", "shape x", "layout x", "alignment x", "out_of_bounds x",
                          "device x", "null y"));
}

TEST(Validate, EachDtypeMatchesItselfAlone) {
  for (const DtypeInfo& needed : dtype_table) {
    for (const DtypeInfo& given : dtype_table) {
      EXPECT_EQ(hold({in("x").dtype(needed.dtype)}, {paper({2}, {1}, given.dtype)}).empty(),
                needed.dtype == given.dtype);
    }
  }
}

TEST(Validate, ADtypeVariableTiesTensors) {
  const std::vector<Parameter> contract{in("x").dtype_variable("T"), in("y").dtype_variable("T"),
                                        in("z").dtype_variable("U")};
  const View half = paper({2}, {1}, Dtype::float16);
  EXPECT_THAT(hold(contract, {half, half, paper({2})}), IsEmpty());
  EXPECT_THAT(hold(contract, {half, paper({2}), half}), ElementsAre("dtype y"));
}

TEST(Validate, ShapesShareNames) {
  const std::vector<Parameter> contract{in("x").shape("...", "n", 3), in("w").shape("n"),
                                        scalar("n")};
  EXPECT_THAT(hold(contract, {paper({5, 3}), paper({5}), 5}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({2, 7, 5, 3}), paper({5}), 5}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({5, 3}), paper({6}), 5}), ElementsAre("shape w"));
  EXPECT_THAT(hold(contract, {paper({5, 4}), paper({5}), 4}), ElementsAre("shape x", "shape n"));
  EXPECT_THAT(hold(contract, {paper({3}), paper({5, 1}), 5}), ElementsAre("shape x", "shape w"));
  EXPECT_THAT(hold({scalar("n"), in("x").shape("n")}, {4, paper({5})}), ElementsAre("shape x"));
}

TEST(Validate, AlignmentIsAtLeastTheElements) {
  EXPECT_THAT(hold({in("x")}, {paper({2}, {1}, Dtype::float32, 4098)}), ElementsAre("alignment x"));
  EXPECT_THAT(hold({in("x")}, {paper({2}, {1}, Dtype::float32, 4100)}), IsEmpty());
  EXPECT_THAT(hold({in("x").align(16)}, {paper({2}, {1}, Dtype::float32, 4104)}),
              ElementsAre("alignment x"));
}

TEST(Validate, BoundsAreExactToTheByte) {
  const View base = paper({10});
  const auto inside = [&](const View& view, std::int64_t bytes) {
    return hold({in("x").strided()}, {view.within({base.data(), bytes})}).empty();
  };
  EXPECT_TRUE(inside(base, 40));
  EXPECT_FALSE(inside(base, 39));
  EXPECT_TRUE(inside(base.reversed(0), 40));
  EXPECT_FALSE(inside(base.as_strided({10}, {-1}, 8), 40));
  EXPECT_FALSE(inside(base.as_strided({2}, {1}, 9), 40));
  EXPECT_TRUE(inside(base.as_strided({1000}, {0}, 9), 40));
  EXPECT_TRUE(inside(base.as_strided({0}, {1}, 99), 40));
}

TEST(Validate, OnlyOptionalOrEmptyTensorsMayBeNull) {
  const View null = paper({4}, {1}, Dtype::float32, 0);
  EXPECT_THAT(hold({in("x")}, {Argument()}), ElementsAre("null x"));
  EXPECT_THAT(hold({in("x")}, {null.sliced(0, 1, 3)}), ElementsAre("null x"));
  EXPECT_THAT(hold({in("x")}, {null.sliced(0, 0, 0)}), IsEmpty());
  EXPECT_THAT(hold({in("x").optional()}, {Argument()}), IsEmpty());
  EXPECT_THAT(hold({in("x").optional()}, {null}), IsEmpty());
  EXPECT_THAT(hold({in("x").optional()}, {null.within({})}), ElementsAre("null x")) << "freed";
}

TEST(Validate, TensorsLiveWhereTheKernelRunsOrInManagedMemory) {
  const View view = paper({2});
  EXPECT_THAT(hold({in("x")}, {view}, Device::cuda(0)), ElementsAre("device x"));
  EXPECT_THAT(hold({in("x")}, {view.on(Device::cuda(1))}, Device::cuda(0)),
              ElementsAre("device x"));
  EXPECT_THAT(hold({in("x")}, {view.on(Device::cuda(1))}, Device::cuda(1)), IsEmpty());
  EXPECT_THAT(hold({in("x")}, {view.on(Device::managed())}, Device::cuda(1)), IsEmpty());
}

TEST(Validate, TheContractCanAllowOtherMemory) {
  const View host = paper({2});
  const View peer = host.on(Device::cuda(1));
  const Device gpu = Device::cuda(0);
  EXPECT_THAT(hold({in("x").host_memory(), in("y").peer_memory()}, {host, peer}, gpu), IsEmpty());
  EXPECT_THAT(hold({in("x").host_memory(), in("y").peer_memory()}, {peer, host}, gpu),
              ElementsAre("device x", "device y"));
  EXPECT_THAT(hold({in("x").host_memory().peer_memory()}, {host.on(gpu)}, gpu), IsEmpty());
  EXPECT_THAT(hold({in("x").peer_memory()}, {peer}), ElementsAre("device x"));
}

TEST(Validate, IndexBitsJudgeTheLargestOffsetAndNotTheCount) {
  const auto overflows = [](const Dims& shape, const Dims& strides) {
    const View view = paper(shape, strides, Dtype::float64, 1L << 40);
    EXPECT_THAT(hold({in("x").strided()}, {view}), IsEmpty());
    return hold({in("x").strided().index_bits(32)}, {view}) ==
           std::vector<std::string>{"index_overflow x"};
  };
  EXPECT_FALSE(overflows({1L << 31}, {1}));
  EXPECT_TRUE(overflows({(1L << 31) + 1}, {1}));
  EXPECT_TRUE(overflows({2}, {1L << 31}));
  EXPECT_FALSE(overflows({2}, {-(1L << 31)}));
  EXPECT_TRUE(overflows({2}, {-(1L << 31) - 1}));
  EXPECT_FALSE(overflows({1L << 40, 4}, {0, 1}));
  EXPECT_FALSE(overflows({1, 4}, {1L << 40, 1}));
}

TEST(Validate, LazyBitsAreFindings) {
  const View complex = paper({2}, {1}, Dtype::complex64);
  EXPECT_THAT(hold({in("x")}, {complex.conjugated()}), ElementsAre("lazy_flag x"));
  EXPECT_THAT(hold({in("x")}, {paper({2}).negated()}), ElementsAre("lazy_flag x"));
  EXPECT_THAT(hold({in("x")}, {complex.conjugated().sliced(0, 1, 2)}), ElementsAre("lazy_flag x"));
  EXPECT_THAT(hold({in("x")}, {complex.conjugated().conjugated()}), IsEmpty());
  EXPECT_THAT(hold({in("x")}, {paper({2}).conjugated()}), IsEmpty());
}

TEST(Validate, ConstMemoryIsNotWritten) {
  const float value = 0;
  const View view(&value, {}, Device::host());
  EXPECT_THAT(hold({in("x"), out("y").may_alias("x")}, {view, view}), ElementsAre("read_only y"));
}

TEST(Validate, IntegersFitTheirParameters) {
  const auto fits = [](Argument value, Dtype type) {
    return hold({typed(scalar("n"), type)}, {value}).empty();
  };
  EXPECT_TRUE(fits(INT32_MAX, Dtype::int32));
  EXPECT_TRUE(fits(INT32_MIN, Dtype::int32));
  EXPECT_FALSE(fits(1L << 31, Dtype::int32));
  EXPECT_FALSE(fits(INT32_MIN - 1L, Dtype::int32));
  EXPECT_TRUE(fits(UINT32_MAX, Dtype::uint32));
  EXPECT_FALSE(fits(-1, Dtype::uint64));
  EXPECT_TRUE(fits(UINT64_MAX, Dtype::uint64));
  EXPECT_FALSE(fits(UINT64_MAX, Dtype::int64));
}

TEST(Validate, SuppliedStridesAndSizesAreChecked) {
  const std::vector<Parameter> contract{in("x").unit_stride(), stride_of("x", 0).scale(4),
                                        size_of("x", -1)};
  const View padded = paper({4, 5}, {8, 1});
  EXPECT_THAT(hold(contract, {padded, 32, 5}), IsEmpty());
  EXPECT_THAT(hold(contract, {padded, Argument(), Argument()}), IsEmpty());
  EXPECT_THAT(hold(contract, {padded, 8, 4}),
              ElementsAre("layout stride_of(x, 0)", "shape size_of(x, -1)"));
  EXPECT_THAT(hold(contract, {padded.sliced(0, 0, 1), 12345, 5}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({}), Argument(), Argument()}),
              ElementsAre("shape x", "shape x"));
}

TEST(Validate, TensorsThatShareAStrideAgreeOnIt) {
  const std::vector<Parameter> contract{in("x").strided(), in("y").strided(),
                                        stride_of({"x", "y"}, 0)};
  EXPECT_THAT(hold(contract, {paper({4, 5}, {8, 1}), paper({4, 8}), Argument()}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({1, 5}), paper({4, 8}), 8}), IsEmpty());
  EXPECT_THAT(hold(contract, {paper({4, 5}), paper({4, 8}), Argument()}), ElementsAre("layout y"));
}

TEST(Validate, EachTensorThatDisputesAStrideIsReported) {
  EXPECT_THAT(hold({in("x").rows(), in("y").rows(), in("z").rows(), stride_of({"x", "y", "z"}, 0)},
                   {paper({4, 8}), paper({4, 16}), paper({4, 32}), Argument()}),
              ElementsAre("layout y", "layout z"));
}

TEST(Validate, AFilledInStrideFitsItsParameter) {
  const auto with_stride = [](std::int64_t stride, Dtype type) {
    return hold({in("x").strided(), typed(stride_of("x", 0), type)},
                {paper({2}, {stride}), Argument()});
  };
  EXPECT_THAT(with_stride(1L << 31, Dtype::int32), ElementsAre("scalar_range stride_of(x, 0)"));
  EXPECT_THAT(with_stride(-1, Dtype::uint32), ElementsAre("scalar_range stride_of(x, 0)"));
  EXPECT_THAT(with_stride(1L << 31, Dtype::int64), IsEmpty());
}

TEST(Validate, NeedsOneArgumentForEachParameter) {
  EXPECT_THROW(hold({in("x")}, {}), InvalidArgument);
}

TEST(Contract, NamesWhatIsMalformed) {
  const auto rejects = [](const std::vector<Parameter>& parameters, const char* why) {
    EXPECT_THAT(
        [&] { Contract("norm", parameters); },
        ThrowsMessage<InvalidArgument>(AllOf(HasSubstr("contract of norm"), HasSubstr(why))));
  };
  rejects({in("x"), out("x")}, "used twice");
  rejects({in("x"), stride_of("y", 0)}, "no tensor \"y\"");
  rejects({scalar("n"), size_of("n", 0)}, "no tensor \"n\"");
  rejects({in("x").align(12)}, "parameter x: align must be a power of two");
  rejects({in("x").pitch_align(0)}, "pitch_align");
  rejects({in("x").shape("...", "...")}, "only once");
  rejects({in("x").shape("n +")}, "\"n +\"");
  rejects({in("x").shape("n m")}, "needs an operator");
  rejects({in("x").shape("n / 0")}, "other than 0");
  rejects({in("x").shape("(n")}, "at its end");
  rejects({in("x").shape("2n")}, "at \"2n\"");
  rejects({in("x").shape("99999999999999999999")}, "below 2^63");
  rejects({in("x").shape(std::string(9999, '('))}, "more than 32 parts");
  rejects({in("x").shape("rows", ">= rwos")}, "did you mean \"rows\"");
  rejects({in("x").broadcast()}, "needs a shape");
  rejects({in("x").index_bits(16)}, "32 or 64");
  rejects({in("query"), out("y").may_alias("querry")}, "did you mean \"query\"");
  rejects({out("y").promote("x")}, "no argument \"x\" for \"promote\"");
  rejects({in("x"), scalar("fill").dtype_variable("T")}, "no tensor has the dtype");
  rejects({in("x").shape(-1)}, "negative");
  rejects({inout("x").overwrites()}, "only an output");
  rejects({in("x"), stride_of("x", 0).scale(0)}, "scale");
}

}  // namespace
}  // namespace strideguard::testing
