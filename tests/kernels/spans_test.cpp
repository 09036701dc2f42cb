#include <gtest/gtest.h>

#if __has_include(<cuda/std/mdspan>)
#include <cuda/std/mdspan>
#endif

#include <array>
#include <span>

#include <strideguard/gpu.hpp>

namespace strideguard::testing {
namespace {

TEST(Spans, ASpanIsOneContiguousAxis) {
  std::array<short, 6> values{};
  const View whole = view(std::span(values));
  EXPECT_EQ(to_string(whole), "int16 [6], strides (1)");
  EXPECT_EQ(whole.data(), values.data());
  EXPECT_EQ(whole.device(), Device::host());
  EXPECT_FALSE(whole.is_read_only());

  const View constant = view(std::span<const short>(values), Device::cuda(2));
  EXPECT_TRUE(constant.is_read_only());
  EXPECT_EQ(constant.device(), Device::cuda(2));
}

TEST(Spans, AnMdspanKeepsItsStrides) {
#if __has_include(<cuda/std/mdspan>)
  namespace cs = cuda::std;
  using Matrix = cs::dextents<int, 2>;
  std::array<float, 24> values{};
  const cs::layout_stride::mapping<Matrix> padded(Matrix(2, 3), cs::array{8, 2});
  EXPECT_EQ(to_string(view(cs::mdspan(values.data(), 2, 3, 4))),
            "float32 [2, 3, 4], strides (12, 4, 1)");
  EXPECT_EQ(view(cs::mdspan<float, Matrix, cs::layout_left>(values.data(), 2, 3)).strides(),
            (Dims{1, 2}));
  EXPECT_EQ(view(cs::mdspan(values.data(), padded)).strides(), (Dims{8, 2}));
  EXPECT_EQ(view(cs::mdspan(&values[1], padded)).data(), &values[1]);
  EXPECT_TRUE(view(cs::mdspan<const float, cs::extents<int>>(values.data())).is_read_only());
  EXPECT_TRUE(view(cs::mdspan(values.data(), 0, 3)).empty());
#else
  GTEST_SKIP() << "no mdspan without the CUDA Toolkit";
#endif
}

}  // namespace
}  // namespace strideguard::testing
