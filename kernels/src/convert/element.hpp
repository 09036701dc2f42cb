#pragma once

#include <cstddef>
#include <cstdint>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/view.hpp>

#include "common/words.hpp"

// One element of any number type, read and written by rules that are known only at run time. Every
// thread takes the same branches, and one kernel serves every pair of dtypes.

namespace strideguard::detail {

/// What a conversion needs to know of one side.
struct ElementType {
  ElementType() = default;
  explicit ElementType(const View& view) : ElementType(view.dtype()) {
    aligned = view.address() % static_cast<std::uintptr_t>(part_bytes) == 0;
  }
  explicit ElementType(Dtype given)
      : dtype(given),
        kind(info(dtype).kind),
        part_bytes(static_cast<int>(info(dtype).size) / (kind == DtypeKind::complex ? 2 : 1)),
        format(info(dtype).format),
        range(info(dtype).is_integral() ? integer_range(info(dtype)) : IntegerRange{}) {}

  STRIDEGUARD_HOST_DEVICE bool is_integral() const { return kind < DtypeKind::floating; }

  Dtype dtype{};
  DtypeKind kind{};
  bool aligned = true;
  int part_bytes = 1;  ///< Half of a complex element, or all of any other.
  FloatFormat format;
  IntegerRange range;
};

/// Holds the value of any element exactly.
struct Value {
  bool is_integer = false;
  bool negative = false;  ///< Of an integer.
  std::uint64_t magnitude = 0;
  double real = 0;
  double imaginary = 0;
};

STRIDEGUARD_HOST_DEVICE std::uint64_t load_code(const std::byte* at, const ElementType& type) {
  if (type.aligned && type.part_bytes > 1) return load_word(at, type.part_bytes);
  std::uint64_t code = 0;
  STRIDEGUARD_NO_UNROLL
  for (int i = 0; i < type.part_bytes; ++i) code |= static_cast<std::uint64_t>(at[i]) << 8 * i;
  return code;
}

STRIDEGUARD_HOST_DEVICE void store_code(std::byte* at, const ElementType& type,
                                        std::uint64_t code) {
  if (type.aligned && type.part_bytes > 1) return store_word(at, type.part_bytes, code);
  STRIDEGUARD_NO_UNROLL
  for (int i = 0; i < type.part_bytes; ++i) at[i] = static_cast<std::byte>(code >> 8 * i);
}

STRIDEGUARD_HOST_DEVICE Value load_value(const std::byte* at, const ElementType& type) {
  const std::uint64_t code = load_code(at, type);
  Value value;
  value.is_integer = type.is_integral();
  if (type.kind == DtypeKind::boolean) {
    value.magnitude = code != 0 ? 1 : 0;
  } else if (value.is_integer) {
    value.negative = code > type.range.highest;
    value.magnitude = value.negative ? (~code & type.range.highest) + 1 : code;
  } else {
    value.real = decode(code, type.format);
    if (type.kind == DtypeKind::complex) {
      value.imaginary = decode(load_code(at + type.part_bytes, type), type.format);
    }
  }
  return value;
}

/// The same value as an integer, if it is a whole number below 2^64.
STRIDEGUARD_HOST_DEVICE Value as_integer(Value value) {
  if (value.is_integer) return value;
  value.negative = value.real < 0;
  const double size = value.negative ? -value.real : value.real;
  if (size < 0x1p64) {
    value.magnitude = static_cast<std::uint64_t>(size);
    value.is_integer = static_cast<double>(value.magnitude) == size;
  }
  return value;
}

STRIDEGUARD_HOST_DEVICE bool holds_exactly(const ElementType& integer_type, Value value) {
  value = as_integer(value);
  const std::uint64_t deepest = 0 - static_cast<std::uint64_t>(integer_type.range.lowest);
  return value.is_integer &&
         value.magnitude <= (value.negative ? deepest : integer_type.range.highest);
}

/// An integer as a double that rounds to `format` as the integer itself would.
STRIDEGUARD_HOST_DEVICE double integer_as_double(const Value& value, FloatFormat format) {
  std::uint64_t magnitude = value.magnitude;
  if (format.mantissa_bits < 52 && magnitude >> 53 != 0) {
    // The bits that a double would round away matter only in whether any is set.
    constexpr std::uint64_t lost = 0x7FF;
    magnitude = (magnitude & ~lost) | ((magnitude & lost) != 0 ? lost + 1 : 0);
  }
  return value.negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

STRIDEGUARD_HOST_DEVICE void store_value(std::byte* at, const ElementType& type, Value value) {
  if (type.is_integral()) {
    value = as_integer(value);
    return store_code(at, type, value.negative ? 0 - value.magnitude : value.magnitude);
  }
  if (value.is_integer) value.real = integer_as_double(value, type.format);
  store_code(at, type, encode(value.real, type.format));
  if (type.kind == DtypeKind::complex) {
    store_code(at + type.part_bytes, type, encode(value.imaginary, type.format));
  }
}

}  // namespace strideguard::detail
