#pragma once

#if __cplusplus < 202002L
#error "strideguard needs C++20. For .cu files in CMake, set CMAKE_CUDA_STANDARD to 20."
#endif

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include <strideguard/detail/float_format.hpp>

namespace strideguard {

enum class Dtype : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  complex32,
  complex64,
  complex128,
  float4_e2m1fn_x2,
  qint8,
  quint8,
  qint32,
  quint4x2,
  quint2x4,
  bits8,
  bits16,
  bits1x8,
  bits2x4,
  bits4x2,
  bits32,
  bits64,
  bits128,
};

enum class DtypeKind : std::uint8_t {
  boolean,
  signed_integer,
  unsigned_integer,
  floating,
  complex,
  quantized,  ///< Integers whose scale is kept elsewhere.
  packed,     ///< Several values in each byte, along the last axis.
  bits,       ///< No meaning as a number.
};

struct DtypeInfo {
  Dtype dtype;
  std::string_view name;  ///< As PyTorch spells it.
  std::int64_t size;      ///< In bytes; also the default alignment.
  DtypeKind kind;
  int dlpack_code = -1;          ///< Its DLDataTypeCode, if it has one.
  detail::FloatFormat format{};  ///< Of a floating type, or of each part of a complex one.

  /// Bool or an integer.
  constexpr bool is_integral() const { return kind < DtypeKind::floating; }
  /// Whether an element is one number, with a meaning of its own.
  constexpr bool is_number() const { return kind <= DtypeKind::complex; }
};

/// Everything that strideguard knows about each dtype, in the order of the enum.
inline constexpr auto dtype_table = [] {
  using enum Dtype;
  using enum detail::Specials;
  using Kind = DtypeKind;
  // nvcc 12.6 cannot evaluate std::to_array here.
  return std::array<DtypeInfo, static_cast<std::size_t>(bits128) + 1>{{
      {boolean, "bool", 1, Kind::boolean, 6},
      {int8, "int8", 1, Kind::signed_integer, 0},
      {int16, "int16", 2, Kind::signed_integer, 0},
      {int32, "int32", 4, Kind::signed_integer, 0},
      {int64, "int64", 8, Kind::signed_integer, 0},
      {uint8, "uint8", 1, Kind::unsigned_integer, 1},
      {uint16, "uint16", 2, Kind::unsigned_integer, 1},
      {uint32, "uint32", 4, Kind::unsigned_integer, 1},
      {uint64, "uint64", 8, Kind::unsigned_integer, 1},
      {float16, "float16", 2, Kind::floating, 2, {5, 10, 15, ieee}},
      {bfloat16, "bfloat16", 2, Kind::floating, 4, {8, 7, 127, ieee}},
      {float32, "float32", 4, Kind::floating, 2, {8, 23, 127, ieee}},
      {float64, "float64", 8, Kind::floating, 2, {11, 52, 1023, ieee}},
      {float8_e4m3fn, "float8_e4m3fn", 1, Kind::floating, 10, {4, 3, 7, nan_all_ones}},
      {float8_e4m3fnuz, "float8_e4m3fnuz", 1, Kind::floating, 11, {4, 3, 8, nan_negative_zero}},
      {float8_e5m2, "float8_e5m2", 1, Kind::floating, 12, {5, 2, 15, ieee}},
      {float8_e5m2fnuz, "float8_e5m2fnuz", 1, Kind::floating, 13, {5, 2, 16, nan_negative_zero}},
      {float8_e8m0fnu, "float8_e8m0fnu", 1, Kind::floating, 14, {8, 0, 127, exponent_only}},
      {complex32, "complex32", 4, Kind::complex, 5, {5, 10, 15, ieee}},
      {complex64, "complex64", 8, Kind::complex, 5, {8, 23, 127, ieee}},
      {complex128, "complex128", 16, Kind::complex, 5, {11, 52, 1023, ieee}},
      {float4_e2m1fn_x2, "float4_e2m1fn_x2", 1, Kind::packed, 17},
      {qint8, "qint8", 1, Kind::quantized},
      {quint8, "quint8", 1, Kind::quantized},
      {qint32, "qint32", 4, Kind::quantized},
      {quint4x2, "quint4x2", 1, Kind::packed},
      {quint2x4, "quint2x4", 1, Kind::packed},
      {bits8, "bits8", 1, Kind::bits},
      {bits16, "bits16", 2, Kind::bits},
      {bits1x8, "bits1x8", 1, Kind::packed},
      {bits2x4, "bits2x4", 1, Kind::packed},
      {bits4x2, "bits4x2", 1, Kind::packed},
      {bits32, "bits32", 4, Kind::bits},
      {bits64, "bits64", 8, Kind::bits},
      {bits128, "bits128", 16, Kind::bits},
  }};
}();

constexpr const DtypeInfo& info(Dtype dtype) {
  return dtype_table[static_cast<std::size_t>(dtype)];
}

constexpr std::string_view to_string(Dtype dtype) { return info(dtype).name; }

/// The dtype with this name, which may start with "torch." or be a usual short form such as "bf16".
std::optional<Dtype> parse_dtype(std::string_view name);

/// The dtype that stands for any other of this size in bytes, if the size is 1, 2, 4, 8 or 16.
/// Its elements can be checked and copied, but never converted or added.
constexpr std::optional<Dtype> opaque_dtype(std::int64_t size) {
  for (const DtypeInfo& row : dtype_table) {
    if (row.kind == DtypeKind::bits && row.size == size) return row.dtype;
  }
  return std::nullopt;
}

class DtypeSet {
 public:
  constexpr DtypeSet() = default;
  constexpr DtypeSet(Dtype dtype) : mask_(bit(dtype)) {}
  constexpr DtypeSet(std::initializer_list<Dtype> dtypes) {
    for (const Dtype dtype : dtypes) insert(dtype);
  }

  static constexpr DtypeSet all() {
    DtypeSet set;
    set.mask_ = detail::low_bits(dtype_table.size());
    return set;
  }

  constexpr void insert(Dtype dtype) { mask_ |= bit(dtype); }
  constexpr bool contains(Dtype dtype) const { return (mask_ & bit(dtype)) != 0; }
  constexpr bool empty() const { return mask_ == 0; }
  /// Its member, if it has just one.
  constexpr std::optional<Dtype> only() const {
    if (!std::has_single_bit(mask_)) return std::nullopt;
    return static_cast<Dtype>(std::countr_zero(mask_));
  }
  /// A bit for each member, numbered as in the enum.
  constexpr std::uint64_t mask() const { return mask_; }

  constexpr bool operator==(const DtypeSet&) const = default;
  constexpr DtypeSet operator&(DtypeSet other) const {
    other.mask_ &= mask_;
    return other;
  }

 private:
  static_assert(dtype_table.size() < 64);
  static constexpr std::uint64_t bit(Dtype dtype) {
    return std::uint64_t{1} << static_cast<int>(dtype);
  }

  std::uint64_t mask_ = 0;
};

/// "float16, bfloat16 or float32"
std::string to_string(DtypeSet dtypes);

}  // namespace strideguard
