#include <thread>

#include "kernels.cuh"

// Kernels that take a struct, a list of tensors, or a contract made at run time.

namespace strideguard::testing {
namespace {

using Packed = LauncherTest;
STRIDEGUARD_ON_BOTH_BACKENDS(Packed);

struct Rows {
  int* data;
  std::int64_t pitch;
  int rows;
  int columns;
};

struct AddToRows {
  TEST_KERNEL void run(Rows matrix, int addend) {
    for (int row = 0; row < matrix.rows; ++row) {
      for (int i = 0; i < matrix.columns; ++i)
        matrix.data[row * matrix.pitch + i] += addend * (row + 1);
    }
  }
};

TEST_P(Packed, AStructIsBuiltAfterTheRepair) {
  const auto pack = [](int* data, std::int64_t pitch, int rows, int columns, int addend) {
    return std::tuple(Rows{data, pitch, rows, columns}, addend);
  };
  const Kernel kernel{"add_to_rows",
                      packed(target<AddToRows>(), pack),
                      inout("x").unit_stride(),
                      stride_of("x", 0),
                      size_of("x", 0),
                      size_of("x", 1),
                      scalar("addend")};
  const Memory<int> memory = ints(6);
  kernel[{}](memory.view({2, 2}, {3, 1}), 10);
  EXPECT_THAT(memory.read(), ElementsAre(10, 11, 2, 23, 24, 5));
  kernel[copying](memory.view({2, 3}, {1, 2}), 100);
  EXPECT_THAT(memory.read(), ElementsAre(110, 211, 102, 223, 124, 205));
}

struct Table {
  static constexpr std::size_t capacity = 40;
  int* weights[capacity];
  const int* grads[capacity];
  int sizes[capacity];
  int count;
};

struct Step {
  TEST_KERNEL void run(Table table) {
    for (int t = 0; t < table.count; ++t) {
      for (int i = 0; i < table.sizes[t]; ++i) table.weights[t][i] -= table.grads[t][i];
    }
  }
};

Table to_table(std::span<int* const> weights, std::span<const int* const> grads,
               std::span<const int> sizes) {
  Table table{};
  table.count = static_cast<int>(sizes.size());
  std::ranges::copy(weights, table.weights);
  std::ranges::copy(grads, table.grads);
  std::ranges::copy(sizes, table.sizes);
  return table;
}

class Lists : public LauncherTest {
 protected:
  static auto step() {
    return Kernel{"step", packed(target<Step>(), to_table), inout("weights").shape("n"),
                  in("grads").shape("n"), size_of("weights", 0)};
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(Lists);

TEST_P(Lists, OnlyTheMembersThatNeedItAreCopied) {
  const auto kernel = step();
  for (const std::size_t length : {0, 1, 3, 40, 3}) {
    reset_copy_stats();
    const Memory<int> weight_memory = ints(400);
    const Memory<int> grad_memory = ints(4, 1);
    std::vector<View> weights;
    std::vector<View> grads;
    std::vector<int> expected = counting(400);
    for (std::size_t t = 0; t < length; ++t) {
      const int size = t == 2 ? 0 : 2;
      weights.push_back(
          weight_memory.view({size}, {t == 1 ? 3 : 1}, static_cast<std::int64_t>(10 * t)));
      grads.push_back(grad_memory.view({size}, {t == 0 ? 0 : 1}));
      if (size == 0) continue;
      expected[10 * t] -= 1;
      expected[10 * t + (t == 1 ? 3 : 1)] -= t == 0 ? 1 : 2;
    }
    kernel[copying](weights, grads);
    EXPECT_EQ(weight_memory.read(), expected) << length;
    EXPECT_EQ(copies().copies, length < 2 ? length : 3);
  }
}

TEST_P(Lists, AFindingNamesTheMember) {
  const Memory<int> memory = ints(40);
  const std::array weights{memory.view({4}), memory.view({4}, {1}, 3)};
  const std::vector grads{memory.view({4}, {1}, 20), memory.view({5}, {1}, 30)};
  EXPECT_THAT(summary(step()[{}].check(weights, grads)),
              ElementsAre("aliasing weights.1", "shape grads.1"));
  EXPECT_THAT([&] { step()[{}](weights, std::span(grads).first(1)); },
              ThrowsMessage<InvalidArgument>(HasSubstr("one length, not 2 and 1")));
}

TEST_P(Lists, ThreadsShareAKernel) {
  const auto kernel = step();
  const Memory<int> grad = ints(1, 1);
  const Memory<int> memory(std::vector<int>(80), device());
  std::vector<std::jthread> threads(4);
  for (std::size_t t = 0; t < threads.size(); ++t) {
    threads[t] = std::jthread([&, t] {
      std::vector<View> weights;
      while (weights.size() < 20) {
        weights.push_back(
            memory.view({1}, {1}, static_cast<std::int64_t>(20 * t + weights.size())));
        kernel[{}](weights, std::vector(weights.size(), grad.view({1})));
      }
    });
  }
  threads.clear();
  const std::vector<int> results = memory.read();
  for (int i = 0; i < 80; ++i) EXPECT_EQ(results[i], i % 20 - 20);
}

TEST(List, IsNotHandedToAGpuAsASpan) {
  EXPECT_THAT([] { Kernel("f", +[](std::span<float* const>) {}, inout("x")); },
              ThrowsMessage<InvalidArgument>(HasSubstr("sg::packed")));
}

void scale_rows(float*, int, float) {}

TEST(RunTimeContract, MustSuitTheSignature) {
  const auto rejects = [](const std::vector<Parameter>& parameters, const char* why) {
    EXPECT_THAT([&] { Kernel(host(scale_rows), Contract("scale", parameters)); },
                ThrowsMessage<InvalidArgument>(HasSubstr(why)));
  };
  rejects({inout("x")}, "it has 1 parameters, and the kernel 3");
  rejects({inout("x"), in("y"), scalar("factor")}, "parameter y: it is a tensor in only one");
  rejects({inout("x"), scalar("n"), stride_of("x", 0)}, "must be an integer");
  rejects({inout("x").dtype(Dtype::int32), scalar("n"), scalar("factor")}, "pointer to float32");
}

TEST(RunTimeContract, OnlyAStrideOrSizeIsFilledIn) {
  const Kernel kernel{host(scale_rows),
                      Contract("scale", {inout("x"), size_of("x", 0), scalar("factor")})};
  std::array<float, 4> values{};
  const View x = view(values.data(), {4});
  EXPECT_THAT(kernel[{}].check(x, fill_in, 2), IsEmpty());
  EXPECT_THAT(summary(kernel[{}].check(x, 5, 1e39)),
              ElementsAre("shape size_of(x, 0)", "scalar_range factor"));
  EXPECT_THAT([&] { kernel[{}](x, 4, fill_in); },
              ThrowsMessage<InvalidArgument>(HasSubstr("factor is no stride")));
}

}  // namespace
}  // namespace strideguard::testing
