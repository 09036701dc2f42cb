#include <set>

#include <strideguard/matchers.hpp>

#include "support/findings.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {
namespace {

using matchers::find_layout_dependence;
using matchers::is_layout_invariant;

class LayoutVariants : public BackendTest {
 protected:
  static Memory<float> counting(std::size_t count) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), 1.0F);
    return {values, device()};
  }
  static std::vector<float> values_of(const View& view) {
    const Memory<float> dense(std::vector<float>(view.count()), device());
    copy(dense.view(view.shape()), view);
    return dense.read();
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(LayoutVariants);

TEST_P(LayoutVariants, HoldTheValuesOfTheirDenseTwins) {
  const Memory<float> memory = counting(24);
  const View x = memory.view({2, 3, 4});
  std::set<std::vector<std::int64_t>> strides;
  int misaligned = 0;
  matchers::for_each_layout({x, memory.view({})}, [&](const matchers::LayoutVariant& variant) {
    const View& odd = variant.inputs[variant.argument];
    EXPECT_EQ(values_of(odd), values_of(variant.dense[variant.argument])) << variant.description;
    EXPECT_TRUE(variant.dense[0].is_contiguous());
    const bool is_broadcast = std::ranges::count(odd.strides(), 0) > 0;
    EXPECT_EQ(values_of(variant.inputs[0]) != memory.read(), is_broadcast) << variant.description;
    strides.emplace(odd.strides().begin(), odd.strides().end());
    misaligned += odd.address() % 16 != 0 ? 1 : 0;
  });
  const std::set<std::vector<std::int64_t>> expected{{12, 1, 3}, {1, 2, 6}, {21, 7, 1}, {20, 4, 1},
                                                     {24, 8, 2}, {0, 4, 1}, {4, 0, 1},  {3, 1, 0},
                                                     {12, 4, 1}, {}};
  EXPECT_EQ(strides, expected);
  EXPECT_EQ(misaligned, 2);
}

TEST_P(LayoutVariants, PassAKernelThatFollowsStrides) {
  const Memory<float> input = counting(32);
  const Memory<float> output = counting(8);
  const View sums = output.view({4}, {2});
  const auto kernel = [&](const std::vector<View>& in) { dot_into({sums}, in[0], in[1], 1); };
  EXPECT_TRUE(is_layout_invariant(kernel, {input.view({4, 8}), input.view({8})}, sums));
}

TEST_P(LayoutVariants, NameTheInputAndLayoutsThatAKernelReadsFlat) {
  const Memory<float> input = counting(32);
  const Memory<float> output = counting(4);
  const auto kernel = [&](const std::vector<View>& in) {
    dot_into({output.view({4})}, in[0], in[1].as_strided({4, 8}, {in[1].strides()[0], 1}), 1);
  };
  const std::vector inputs{input.view({4, 8}), input.view({4, 8}).named("y")};
  EXPECT_THAT(find_layout_dependence(kernel, inputs, output.view({4})),
              ElementsAre("input 1 (y) transposed: float32 [4, 8], strides (1, 4), changes 4 of 4 "
                          "elements, the first at [0]",
                          HasSubstr("input 1 (y) stepped"),
                          HasSubstr("input 1 (y) broadcast along axis 1")));
  EXPECT_FALSE(is_layout_invariant(kernel, inputs, output.view({4})));
}

TEST_P(LayoutVariants, SeeTheFaultOfAKernelThatAddsToItsOutput) {
  const Memory<float> input = counting(8);
  const Memory<float> output = counting(1);
  const Memory<float> terms = counting(9);
  const auto adds = [&](bool reads_flat) {
    return [&, reads_flat](const std::vector<View>& in) {
      copy(terms.view({8}), reads_flat ? in[0].as_strided({8}, {1}) : in[0]);
      copy(terms.view({1}, {1}, 8), output.view({1}));
      sum_into({output.view({1})}, terms.view({9}), all_axes);
    };
  };
  EXPECT_TRUE(is_layout_invariant(adds(false), {input.view({8})}, output.view({1})));
  EXPECT_THAT(find_layout_dependence(adds(true), {input.view({8})}, output.view({1})),
              ElementsAre(HasSubstr("stepped"), HasSubstr("broadcast")));
  EXPECT_THAT(output.read(), ElementsAre(1));

  const Memory<float> nan({NAN}, device());
  copy(output.view({1}), nan.view({1}));
  EXPECT_THROW(find_layout_dependence(adds(true), {input.view({8})}, output.view({1})),
               InvalidArgument);
}

TEST_P(LayoutVariants, PassARefusalUnlessAskedAndWillNotPassAKernelThatWritesNothing) {
  const Memory<float> input = counting(4);
  const Memory<float> output = counting(4);
  const auto picky = [&](const std::vector<View>& in) {
    if (in[0].strides()[0] == 2) throw Refusal("picky", {});
    copy(output.view({4}), in[0]);
  };
  EXPECT_TRUE(is_layout_invariant(picky, {input.view({4})}, output.view({4})));
  EXPECT_THAT(
      find_layout_dependence(picky, {input.view({4})}, output.view({4}), {.allow_refusal = false}),
      ElementsAre(HasSubstr("stepped: float32 [4], strides (2), is refused")));
  EXPECT_THROW(find_layout_dependence([](const auto&) {}, {input.view({4})}, output.view({4})),
               InvalidArgument);
}

TEST_P(LayoutVariants, NameTheOneOfSeveralOutputsThatChanges) {
  const Memory<float> input = counting(4);
  const Memory<float> output = counting(8);
  const std::vector<float> before = output.read();
  const View first = output.view({4});
  const View second = output.view({4}, {1}, 4).named("mean");
  const auto writes = [&](bool reads_flat) {
    return [&, reads_flat](const std::vector<View>& in) {
      copy(first, in[0]);
      copy(second, reads_flat ? in[0].as_strided({4}, {1}) : in[0]);
    };
  };
  EXPECT_TRUE(is_layout_invariant(writes(false), {input.view({4})}, {first, second}));
  EXPECT_THAT(find_layout_dependence(writes(true), {input.view({4})}, {first, second}),
              ElementsAre(HasSubstr("3 of 4 elements of output 1 (mean), the first at [1]"),
                          HasSubstr("broadcast")));
  EXPECT_EQ(output.read(), before);
  const auto skips_one = [&](const std::vector<View>& in) { copy(first, in[0]); };
  EXPECT_THAT([&] { find_layout_dependence(skips_one, {input.view({4})}, {first, second}); },
              ThrowsMessage<InvalidArgument>(HasSubstr("output 1 (mean)")));
}

}  // namespace
}  // namespace strideguard::testing
