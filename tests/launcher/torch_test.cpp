#include <ATen/EmptyTensor.h>

#include <set>

#include <strideguard/strideguard.hpp>
#include <strideguard/torch.hpp>

#include "support/contracts.hpp"

namespace strideguard::testing {
namespace {

/// Not at::empty, whose header in PyTorch 1.13 clang rejects under C++20.
at::Tensor allocate(at::IntArrayRef shape, at::ScalarType type = at::kFloat) {
  return at::detail::empty_cpu(shape, type);
}

TEST(Torch, AViewHasTheTensorsGeometryAndStorage) {
  const at::Tensor base = allocate({6, 8}, at::kHalf);
  const View slice = view(base.slice(0, 1, 5).t());
  EXPECT_EQ(to_string(slice), "float16 [8, 4], strides (1, 8)");
  EXPECT_EQ(slice.data(), base.data_ptr<c10::Half>() + 8);
  EXPECT_EQ(slice.storage()->begin, base.data_ptr());
  EXPECT_EQ(slice.storage()->bytes, 96);
  EXPECT_EQ(slice.device(), Device::host());
  EXPECT_EQ(current_stream(base), nullptr);
}

TEST(Torch, APointerToItsFloat8HasThatDtype) {
  EXPECT_EQ(dtype_of<c10::Float8_e4m3fn>, Dtype::float8_e4m3fn);
  EXPECT_EQ(dtype_of<c10::Float8_e5m2>, Dtype::float8_e5m2);
}

TEST(Torch, AStorageThatHasShrunkIsSeen) {
  const at::Tensor tensor = allocate({6, 8});
  tensor.storage().set_nbytes(100);
  EXPECT_THAT(hold({in("x")}, {view(tensor)}), ElementsAre("out_of_bounds x"));
  tensor.storage().set_nbytes(0);
  EXPECT_THAT(hold({in("x")}, {view(tensor)}), ElementsAre("null x"));
  EXPECT_THAT(hold({in("x")}, {view(allocate({0, 8}))}), IsEmpty());
}

TEST(Torch, TheConjAndNegBitsAreSeen) {
  const at::Tensor z = allocate({4}, at::kComplexFloat);
  EXPECT_THAT(hold({in("z")}, {view(z)}), IsEmpty());
  EXPECT_TRUE(view(z.conj()).is_conj());
  EXPECT_THAT(hold({in("z").strided()}, {view(z._neg_view())}), ElementsAre("lazy_flag z"));
}

TEST(Torch, EveryDtypeOfThisVersionHasItsOwnAndKeepsItsSize) {
  std::set<Dtype> seen;
  for (int i = 0; i < static_cast<int>(c10::ScalarType::Undefined); ++i) {
    const auto type = static_cast<c10::ScalarType>(i);
    const std::optional<Dtype> dtype = detail::dtype_of_scalar_type(c10::toString(type));
    if (!dtype) {
      EXPECT_THAT(c10::toString(type), ::testing::MatchesRegex("U?Int[1-7]")) << "placeholders";
      continue;
    }
    EXPECT_EQ(info(*dtype).size, c10::elementSize(type));
    EXPECT_EQ(info(*dtype).kind == DtypeKind::complex, c10::isComplexType(type));
    EXPECT_TRUE(seen.insert(*dtype).second);
  }
  EXPECT_EQ(view(allocate({1}, at::kByte)).dtype(), Dtype::uint8);
  EXPECT_EQ(view(allocate({1}, at::kInt)).dtype(), Dtype::int32);
  EXPECT_EQ(view(allocate({1}, at::kBFloat16)).dtype(), Dtype::bfloat16);
}

TEST(Torch, WhatHasNoStridedMemoryIsNamed) {
  EXPECT_THAT([] { view(at::Tensor()); }, ThrowsMessage<InvalidArgument>(HasSubstr("undefined")));
  EXPECT_THAT([] { view(allocate({4}).zero_().to_sparse()); },
              ThrowsMessage<InvalidArgument>(HasSubstr("sparse")));
  EXPECT_THAT([] { view(at::Tensor(at::detail::empty_meta({4}, at::kFloat))); },
              ThrowsMessage<InvalidArgument>(HasSubstr("meta")));
  EXPECT_FALSE(optional_view(at::Tensor()));
  EXPECT_FALSE(optional_view(c10::nullopt));
  EXPECT_TRUE(optional_view(allocate({4}).zero_()));
}

}  // namespace
}  // namespace strideguard::testing
