#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

#include <strideguard/statistics.hpp>

// Single values.

namespace strideguard::detail {

constexpr bool is_real_number(Dtype dtype) {
  return info(dtype).is_number() && info(dtype).kind != DtypeKind::complex;
}

/// The type of the integers that a quantised type stores; any other type as it is.
constexpr Dtype stored_dtype(Dtype dtype) {
  if (dtype == Dtype::qint8) return Dtype::int8;
  if (dtype == Dtype::qint32) return Dtype::int32;
  return dtype == Dtype::quint8 ? Dtype::uint8 : dtype;
}

/// For a dtype that is_real_number(). `code` holds an element in its low bits.
Number number_of(std::uint64_t code, Dtype dtype);
/// `element` starts with one.
Number number_at(std::string_view element, Dtype dtype, std::endian byte_order);

inline double as_double(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

/// A small tensor's values, in order. Throws FormatError.
std::vector<double> read_numbers(const Dump& dump, const DumpTensor& tensor);

}  // namespace strideguard::detail
