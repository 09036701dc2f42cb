#pragma once

#include <complex>
#include <concepts>
#include <type_traits>

#include <strideguard/dtype.hpp>

// CUDA's element types, declared so that they have a dtype without a CUDA header.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct char2;
struct char4;
struct double2;
struct float2;
struct float3;
struct float4;
struct int2;
struct int3;
struct int4;
struct longlong2;
struct short2;
struct short4;
struct uchar2;
struct uchar4;
struct uint2;
struct uint3;
struct uint4;
struct ulonglong2;
struct ushort2;
struct ushort4;
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace strideguard {

/// The dtype of the tensor behind a `T*`. Specialise it for an element type of your own:
///   template <> inline constexpr std::optional<Dtype> dtype_of<Half> = Dtype::float16;
template <class T>
inline constexpr std::optional<Dtype> dtype_of = std::nullopt;

template <std::integral T>
inline constexpr std::optional<Dtype> dtype_of<T> = []() -> std::optional<Dtype> {
  constexpr DtypeKind kind = std::is_same_v<T, bool> ? DtypeKind::boolean
                             : std::is_signed_v<T>   ? DtypeKind::signed_integer
                                                     : DtypeKind::unsigned_integer;
  for (const DtypeInfo& row : dtype_table) {
    if (row.kind == kind && row.size == sizeof(T)) return row.dtype;
  }
  return std::nullopt;
}();

// A vector type stands for its lanes: a `float4*` takes a float32 tensor, aligned to 16 bytes.
// clang-format off
template <> inline constexpr std::optional<Dtype> dtype_of<char2> = Dtype::int8;
template <> inline constexpr std::optional<Dtype> dtype_of<char4> = Dtype::int8;
template <> inline constexpr std::optional<Dtype> dtype_of<uchar2> = Dtype::uint8;
template <> inline constexpr std::optional<Dtype> dtype_of<uchar4> = Dtype::uint8;
template <> inline constexpr std::optional<Dtype> dtype_of<short2> = Dtype::int16;
template <> inline constexpr std::optional<Dtype> dtype_of<short4> = Dtype::int16;
template <> inline constexpr std::optional<Dtype> dtype_of<ushort2> = Dtype::uint16;
template <> inline constexpr std::optional<Dtype> dtype_of<ushort4> = Dtype::uint16;
template <> inline constexpr std::optional<Dtype> dtype_of<int2> = Dtype::int32;
template <> inline constexpr std::optional<Dtype> dtype_of<int3> = Dtype::int32;
template <> inline constexpr std::optional<Dtype> dtype_of<int4> = Dtype::int32;
template <> inline constexpr std::optional<Dtype> dtype_of<uint2> = Dtype::uint32;
template <> inline constexpr std::optional<Dtype> dtype_of<uint3> = Dtype::uint32;
template <> inline constexpr std::optional<Dtype> dtype_of<uint4> = Dtype::uint32;
template <> inline constexpr std::optional<Dtype> dtype_of<longlong2> = Dtype::int64;
template <> inline constexpr std::optional<Dtype> dtype_of<ulonglong2> = Dtype::uint64;
template <> inline constexpr std::optional<Dtype> dtype_of<__nv_fp8_e4m3> = Dtype::float8_e4m3fn;
template <> inline constexpr std::optional<Dtype> dtype_of<__nv_fp8_e5m2> = Dtype::float8_e5m2;
template <> inline constexpr std::optional<Dtype> dtype_of<__half> = Dtype::float16;
template <> inline constexpr std::optional<Dtype> dtype_of<__half2> = Dtype::float16;
template <> inline constexpr std::optional<Dtype> dtype_of<__nv_bfloat16> = Dtype::bfloat16;
template <> inline constexpr std::optional<Dtype> dtype_of<__nv_bfloat162> = Dtype::bfloat16;
template <> inline constexpr std::optional<Dtype> dtype_of<float> = Dtype::float32;
template <> inline constexpr std::optional<Dtype> dtype_of<float2> = Dtype::float32;
template <> inline constexpr std::optional<Dtype> dtype_of<float3> = Dtype::float32;
template <> inline constexpr std::optional<Dtype> dtype_of<float4> = Dtype::float32;
template <> inline constexpr std::optional<Dtype> dtype_of<double> = Dtype::float64;
template <> inline constexpr std::optional<Dtype> dtype_of<double2> = Dtype::float64;
template <> inline constexpr std::optional<Dtype> dtype_of<std::complex<float>> = Dtype::complex64;
template <> inline constexpr std::optional<Dtype> dtype_of<std::complex<double>> = Dtype::complex128;
// clang-format on

/// A type with a dtype.
template <class T>
concept Element = dtype_of<std::remove_cv_t<T>>.has_value();

}  // namespace strideguard
