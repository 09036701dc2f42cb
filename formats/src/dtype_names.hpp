#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include <strideguard/dtype.hpp>

namespace strideguard::detail {

/// What each format calls a dtype; empty where it has no such name.
struct DtypeNames {
  Dtype dtype;
  std::string_view storage_class;
  std::string_view safetensors;
  std::string_view numpy;
};

inline constexpr auto dtype_names = std::to_array<DtypeNames>({
    {Dtype::boolean, "BoolStorage", "BOOL", "b1"},
    {Dtype::int8, "CharStorage", "I8", "i1"},
    {Dtype::int16, "ShortStorage", "I16", "i2"},
    {Dtype::int32, "IntStorage", "I32", "i4"},
    {Dtype::int64, "LongStorage", "I64", "i8"},
    {Dtype::uint8, "ByteStorage", "U8", "u1"},
    {Dtype::uint16, "", "U16", "u2"},
    {Dtype::uint32, "", "U32", "u4"},
    {Dtype::uint64, "", "U64", "u8"},
    {Dtype::float16, "HalfStorage", "F16", "f2"},
    {Dtype::bfloat16, "BFloat16Storage", "BF16", ""},
    {Dtype::float32, "FloatStorage", "F32", "f4"},
    {Dtype::float64, "DoubleStorage", "F64", "f8"},
    {Dtype::float8_e4m3fn, "", "F8_E4M3", ""},
    {Dtype::float8_e4m3fnuz, "", "F8_E4M3FNUZ", ""},
    {Dtype::float8_e5m2, "", "F8_E5M2", ""},
    {Dtype::float8_e5m2fnuz, "", "F8_E5M2FNUZ", ""},
    {Dtype::float8_e8m0fnu, "", "F8_E8M0", ""},
    {Dtype::complex64, "ComplexFloatStorage", "C64", "c8"},
    {Dtype::complex128, "ComplexDoubleStorage", "", "c16"},
    {Dtype::float4_e2m1fn_x2, "", "F4", ""},
    {Dtype::qint8, "QInt8Storage", "", ""},
    {Dtype::quint8, "QUInt8Storage", "", ""},
    {Dtype::qint32, "QInt32Storage", "", ""},
    {Dtype::quint4x2, "QUInt4x2Storage", "", ""},
    {Dtype::quint2x4, "QUInt2x4Storage", "", ""},
});

using Naming = std::string_view DtypeNames::*;

inline std::optional<Dtype> dtype_named(Naming naming, std::string_view name) {
  const auto* row = std::ranges::find(dtype_names, name, naming);
  return name.empty() || row == dtype_names.end() ? std::nullopt : std::optional(row->dtype);
}

inline std::string_view name_in(Naming naming, Dtype dtype) {
  const auto* row = std::ranges::find(dtype_names, dtype, &DtypeNames::dtype);
  return row == dtype_names.end() ? "" : row->*naming;
}

/// For opaque bits of a size for which PyTorch has no such dtype: one that it has of that size.
constexpr std::optional<Dtype> carrier_in_torch(Dtype dtype) {
  if (dtype == Dtype::bits32) return Dtype::int32;
  if (dtype == Dtype::bits64) return Dtype::int64;
  return dtype == Dtype::bits128 ? std::optional(Dtype::complex128) : std::nullopt;
}

}  // namespace strideguard::detail
