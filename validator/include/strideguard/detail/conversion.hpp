#pragma once

#include <cstdint>
#include <optional>

#include <strideguard/argument.hpp>
#include <strideguard/dtype.hpp>

// Which values a dtype holds, and so what a change of dtype can lose.

namespace strideguard::detail {

struct IntegerRange {
  std::int64_t lowest = 0;
  std::uint64_t highest = 0;
};

/// Of bool or an integer type.
constexpr IntegerRange integer_range(const DtypeInfo& type) {
  if (type.kind == DtypeKind::boolean) return {0, 1};
  const std::uint64_t all_ones = ~std::uint64_t{0} >> (64 - 8 * type.size);
  if (type.kind == DtypeKind::unsigned_integer) return {0, all_ones};
  return {-static_cast<std::int64_t>(all_ones >> 1) - 1, all_ones >> 1};
}

/// Whether a scalar can become this dtype without overflow. Rounding is no fault, nor is dropping
/// a fraction. True for what is not a number, on either side.
bool fits(const Argument& scalar, Dtype dtype);

/// Numbers convert, but a complex one never to a real one, and none to float8_e8m0fnu, since the
/// direction in which a scale is rounded is the model's choice.
bool can_convert(Dtype from, Dtype to);

/// Whether every value of one is a value of the other. For dtypes that can convert.
bool is_lossless(Dtype from, Dtype to);

/// Whether a conversion must look at the values first: integers are never wrapped or rounded.
inline bool needs_value_check(Dtype from, Dtype to) {
  return info(to).is_integral() && !is_lossless(from, to);
}

/// The smallest allowed dtype that loses nothing; else the widest, of the same kind if there is
/// one.
std::optional<Dtype> best_conversion(Dtype from, DtypeSet allowed);

}  // namespace strideguard::detail
