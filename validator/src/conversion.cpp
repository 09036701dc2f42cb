#include <bit>
#include <cmath>
#include <tuple>

#include <strideguard/detail/conversion.hpp>

namespace strideguard::detail {
namespace {

double as_double(const Argument& scalar) {
  if (scalar.kind == Argument::Kind::real) return scalar.real();
  return scalar.beyond_int64 ? static_cast<double>(static_cast<std::uint64_t>(scalar.integer))
                             : static_cast<double>(scalar.integer);
}

bool fits_format(double value, FloatFormat format) {
  if (std::isnan(value)) return true;
  if (std::isinf(value)) return format.specials == Specials::ieee;
  if (format.specials == Specials::exponent_only) {
    return value >= decode(0, format) && value <= largest_finite(format);
  }
  return std::isfinite(decode(encode(value, format), format));
}

bool holds_every_float(FloatFormat from, FloatFormat to) {
  const auto smallest = [](FloatFormat format) {
    return format.specials == Specials::exponent_only ? -format.bias
                                                      : 1 - format.bias - format.mantissa_bits;
  };
  // Of the formats without infinities, none holds all of another.
  return to.specials == Specials::ieee && to.mantissa_bits >= from.mantissa_bits &&
         largest_finite(to) >= largest_finite(from) && smallest(to) <= smallest(from);
}

}  // namespace

bool fits(const Argument& scalar, Dtype dtype) {
  const DtypeInfo& type = info(dtype);
  const bool is_real = scalar.kind == Argument::Kind::real;
  if (!type.is_number() || (!is_real && scalar.kind != Argument::Kind::integer)) return true;
  if (!type.is_integral()) return fits_format(as_double(scalar), type.format);

  const IntegerRange range = integer_range(type);
  if (is_real) {
    const double whole = std::trunc(scalar.real());
    return whole >= static_cast<double>(range.lowest) &&
           whole < power_of_two(static_cast<int>(std::bit_width(range.highest)));
  }
  if (scalar.integer < 0 && !scalar.beyond_int64) return scalar.integer >= range.lowest;
  return static_cast<std::uint64_t>(scalar.integer) <= range.highest;
}

bool can_convert(Dtype from, Dtype to) {
  if (from == to) return true;
  return info(from).is_number() && info(to).is_number() && to != Dtype::float8_e8m0fnu &&
         (info(from).kind != DtypeKind::complex || info(to).kind == DtypeKind::complex);
}

bool is_lossless(Dtype from, Dtype to) {
  if (from == to) return true;
  const DtypeInfo& source = info(from);
  const DtypeInfo& target = info(to);
  if (!source.is_integral()) {
    return !target.is_integral() && holds_every_float(source.format, target.format);
  }
  const IntegerRange values = integer_range(source);
  if (!target.is_integral()) {
    return static_cast<int>(std::bit_width(values.highest)) <= target.format.mantissa_bits + 1;
  }
  const IntegerRange room = integer_range(target);
  return room.lowest <= values.lowest && room.highest >= values.highest;
}

std::optional<Dtype> best_conversion(Dtype from, DtypeSet allowed) {
  const auto merit = [from](const DtypeInfo& type) {
    const bool lossless = is_lossless(from, type.dtype);
    return std::tuple(lossless, type.kind == info(from).kind, lossless ? -type.size : type.size);
  };
  std::optional<Dtype> best;
  for (const DtypeInfo& row : dtype_table) {
    if (!allowed.contains(row.dtype) || !can_convert(from, row.dtype)) continue;
    if (!best || merit(row) > merit(info(*best))) best = row.dtype;
  }
  return best;
}

}  // namespace strideguard::detail
