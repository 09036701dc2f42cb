// Built twice: with DLPack 0.6, and with 1.x.

#include <map>

#include <strideguard/dlpack.hpp>

#include "support/contracts.hpp"

namespace strideguard::testing {
namespace {

class Dlpack : public ::testing::Test {
 protected:
  std::array<float, 16> values{};
  std::array<std::int64_t, 2> shape{2, 3};
  DLTensor tensor{values.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0};
};

TEST_F(Dlpack, NullStridesMeanContiguous) {
  EXPECT_EQ(view(tensor).strides(), (Dims{3, 1}));
  std::array<std::int64_t, 2> strides{1, -2};
  tensor.strides = strides.data();
  EXPECT_EQ(view(DLManagedTensor{tensor, nullptr, nullptr}).strides(), (Dims{1, -2}));
}

TEST_F(Dlpack, TheByteOffsetMovesThePointer) {
  tensor.byte_offset = 12;
  EXPECT_EQ(view(tensor).data(), &values[3]);
  EXPECT_THAT(hold({in("x").align(8)}, {view(tensor)}), ElementsAre("alignment x"));
  tensor.data = nullptr;
  EXPECT_THAT(hold({in("x")}, {view(tensor)}), ElementsAre("null x"));
}

TEST_F(Dlpack, ATensorOfRankZeroNeedsNoShape) {
  tensor.shape = nullptr;
  EXPECT_THROW(view(tensor), InvalidArgument);
  tensor.ndim = 0;
  EXPECT_EQ(view(tensor).count(), 1);
}

TEST_F(Dlpack, DevicesAreKnownOrNamed) {
  const auto on = [&](DLDeviceType type) {
    tensor.device = {type, 3};
    return view(tensor).device();
  };
  EXPECT_EQ(on(kDLCPU), Device::host());
  EXPECT_EQ(on(kDLCUDAHost), Device::host());
  EXPECT_EQ(on(kDLROCMHost), Device::host());
  EXPECT_EQ(on(kDLCUDA), Device::cuda(3));
  EXPECT_EQ(on(kDLCUDAManaged), Device::managed());
  EXPECT_THAT([&] { on(kDLROCM); }, ThrowsMessage<InvalidArgument>(HasSubstr("device type 10")));
}

TEST_F(Dlpack, AnUnknownDtypeIsOpaqueBitsOfItsSize) {
  const auto read = [&](DLDataType dtype) {
    tensor.dtype = dtype;
    return view(tensor).dtype();
  };
  EXPECT_EQ(read({200, 8, 1}), Dtype::bits8);
  EXPECT_EQ(read({kDLInt, 4, 2}), Dtype::bits8);
  EXPECT_EQ(read({kDLUInt, 8, 2}), Dtype::bits16);
  EXPECT_EQ(read({kDLFloat, 16, 2}), Dtype::bits32) << "two halves are no float32";
  EXPECT_EQ(read({kDLOpaqueHandle, 64, 1}), Dtype::bits64);
  EXPECT_EQ(read({kDLFloat, 128, 1}), Dtype::bits128);
  EXPECT_EQ(read({kDLFloat, 32, 4}), Dtype::bits128);
}

TEST_F(Dlpack, OpaqueBitsAreCheckedAndNeverConverted) {
  std::array<std::int64_t, 2> strides{1, 2};
  tensor.dtype = {200, 32, 1};
  const std::vector<Finding> findings =
      errors({in("x").dtype(Dtype::float32).convert()}, {view(tensor)});
  ASSERT_THAT(summary(findings), ElementsAre("dtype x"));
  EXPECT_FALSE(findings[0].repairable);
  tensor.strides = strides.data();
  EXPECT_THAT(hold({in("x")}, {view(tensor)}), ElementsAre("layout x"));
}

TEST_F(Dlpack, ASizeThatHasNoOpaqueDtypeIsRefused) {
  for (const DLDataType dtype : {DLDataType{kDLFloat, 32, 3}, DLDataType{kDLInt, 4, 1},
                                 DLDataType{kDLInt, 4, 3}, DLDataType{kDLFloat, 32, 0}}) {
    tensor.dtype = dtype;
    EXPECT_THAT([&] { view(tensor); },
                ThrowsMessage<InvalidArgument>(HasSubstr("1, 2, 4, 8 or 16 whole bytes")));
  }
}

#ifdef DLPACK_MAJOR_VERSION

TEST_F(Dlpack, EveryDtypeThatItHasIsRead) {
  const std::map<std::string_view, DLDataType> known{
      {"bool", {kDLBool, 8, 1}},
      {"bfloat16", {kDLBfloat, 16, 1}},
      {"float8_e4m3fn", {kDLFloat8_e4m3fn, 8, 1}},
      {"float8_e4m3fnuz", {kDLFloat8_e4m3fnuz, 8, 1}},
      {"float8_e5m2", {kDLFloat8_e5m2, 8, 1}},
      {"float8_e5m2fnuz", {kDLFloat8_e5m2fnuz, 8, 1}},
      {"float8_e8m0fnu", {kDLFloat8_e8m0fnu, 8, 1}},
      {"float4_e2m1fn_x2", {kDLFloat4_e2m1fn, 4, 2}}};
  const std::map<std::string_view, std::uint8_t> families{
      {"int", kDLInt}, {"uint", kDLUInt}, {"float", kDLFloat}, {"complex", kDLComplex}};
  for (const DtypeInfo& row : dtype_table) {
    const std::string_view family = row.name.substr(0, row.name.find_first_of("123456789"));
    if (known.contains(row.name)) {
      tensor.dtype = known.at(row.name);
    } else if (families.contains(family)) {
      tensor.dtype = {families.at(family), static_cast<std::uint8_t>(8 * row.size), 1};
    } else {
      EXPECT_THAT(family, ::testing::AnyOf("qint", "quint", "bits")) << "which DLPack lacks";
      continue;
    }
    EXPECT_EQ(view(tensor).dtype(), row.dtype) << row.name;
  }
}

TEST_F(Dlpack, APaddedValueOfFewBitsIsAnOpaqueByte) {
  tensor.dtype = {kDLInt, 4, 1};
  const DLManagedTensorVersioned padded{
      {1, 1}, nullptr, nullptr, DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED, tensor};
  EXPECT_EQ(view(padded).dtype(), Dtype::bits8);
}

TEST_F(Dlpack, AVersionedTensorHasFlags) {
  const auto written = [&](std::uint64_t flags, std::uint32_t major = 1) {
    return hold({out("x")},
                {view(DLManagedTensorVersioned{{major, 0}, nullptr, nullptr, flags, tensor})});
  };
  EXPECT_THAT(written(0), IsEmpty());
  EXPECT_THAT(written(DLPACK_FLAG_BITMASK_READ_ONLY), ElementsAre("read_only x"));
  EXPECT_THAT(written(DLPACK_FLAG_BITMASK_IS_COPIED), ElementsAre("read_only x"));
  EXPECT_THAT([&] { written(0, 2); }, ThrowsMessage<InvalidArgument>(HasSubstr("version is 2")));
}

#endif

}  // namespace
}  // namespace strideguard::testing
