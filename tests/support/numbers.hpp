#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "support/exact.hpp"

// The oracle for conversions: what each code of each number type means, from the formats' own
// definitions. A long double holds every value of them all.

namespace strideguard::testing {

static_assert(std::numeric_limits<long double>::digits >= 64);

class NumberType {
 public:
  /// Nothing for a dtype whose elements are not plain numbers.
  static std::optional<NumberType> of(Dtype dtype) {
    const std::string_view name = to_string(dtype);
    for (const std::string_view stem : {"bool", "int", "uint", "bfloat", "float", "complex"}) {
      if (name.starts_with(stem) && !name.ends_with("_x2")) return NumberType(dtype);
    }
    return std::nullopt;
  }

  Dtype dtype;
  bool is_integral = false;
  int parts = 1;
  int bits = 8;  ///< Of each part.

  long double value_of(std::uint64_t code) const {
    if (dtype == Dtype::boolean) return code != 0 ? 1 : 0;
    if (is_integral) return code > highest() ? code - std::ldexp(1.0L, bits) : code;
    if (ieee_) return ieee_->value_of(code);
    if (dtype == Dtype::float8_e8m0fnu)
      return code == 255 ? NAN : std::ldexp(1.0, static_cast<int>(code) - 127);
    if (dtype == Dtype::float8_e4m3fn ? code % 128 == 127 : code == 128) return NAN;
    const int mantissa = dtype == Dtype::float8_e5m2fnuz ? 2 : 3;
    const int bias = dtype == Dtype::float8_e4m3fn ? 7 : mantissa == 3 ? 8 : 16;
    const auto field = static_cast<int>(code % 128 >> mantissa);
    const auto steps = static_cast<int>(code % (1 << mantissa)) + (field > 0 ? 1 << mantissa : 0);
    return std::ldexp(code < 128 ? steps : -static_cast<double>(steps),
                      std::max(field, 1) - bias - mantissa);
  }

  long double lowest() const { return is_signed_ ? -highest() - 1 : 0; }
  long double highest() const {
    if (dtype == Dtype::boolean) return 1;
    if (is_integral) return std::ldexp(1.0L, bits - (is_signed_ ? 1 : 0)) - 1;
    if (ieee_) return ieee_->largest();
    return value_of(dtype == Dtype::float8_e8m0fnu  ? 254
                    : dtype == Dtype::float8_e4m3fn ? 126
                                                    : 127);
  }
  bool has_infinity() const { return ieee_.has_value(); }

  /// The nearest value of a floating type, ties to even; past the largest, infinity or NaN.
  long double nearest(long double value) const {
    const Format grid = ieee_.value_or(dtype == Dtype::float8_e4m3fn     ? Format{dtype, 8, 4, 7}
                                       : dtype == Dtype::float8_e4m3fnuz ? Format{dtype, 8, 4, 8}
                                                                         : Format{dtype, 8, 3, 16});
    if (std::isfinite(value) && value != 0) {
      const long double step = std::max<long double>(
          std::ldexp(1.0L, std::ilogb(value) - grid.precision + 1), grid.smallest());
      value = std::nearbyint(value / step) * step;
    }
    if (!(std::abs(value) > highest())) return value;
    return has_infinity() ? std::copysign(HUGE_VALL, value) : NAN;
  }

  bool holds(long double value) const {
    if (is_integral) return value == std::trunc(value) && value >= lowest() && value <= highest();
    return std::isnan(value) || nearest(value) == value;
  }

  /// Every code of a short type; of a longer one, each run of ones and its neighbours.
  std::vector<std::uint64_t> telling_codes() const {
    std::vector<std::uint64_t> codes;
    if (bits <= 16) {
      codes.resize(dtype == Dtype::boolean ? 2 : 1 << bits);
      for (std::size_t i = 0; i < codes.size(); ++i) codes[i] = i;
      return codes;
    }
    const std::uint64_t all = ~std::uint64_t{0} >> (64 - bits);
    for (int high = 0; high < bits; ++high) {
      for (int low = 0; low <= high; ++low) {
        const std::uint64_t top = std::uint64_t{1} << high;
        const std::uint64_t bottom = std::uint64_t{1} << low;
        for (const std::uint64_t code :
             {top | bottom, top | bottom | 1, top - bottom, ~(top - bottom),
              (all >> 2) - top + bottom, (all >> 2) + 1 + (top | bottom)}) {
          codes.push_back(code & all);
        }
      }
    }
    return codes;
  }

 private:
  explicit NumberType(Dtype given) : dtype(given) {
    const std::string_view name = to_string(dtype);
    is_signed_ = name.starts_with("int");
    is_integral = is_signed_ || name.starts_with("uint") || name == "bool";
    parts = name.starts_with("complex") ? 2 : 1;
    if (name != "bool")
      bits = std::stoi(std::string(name.substr(name.find_first_of("123456789")))) / parts;
    if (is_integral) return;
    if (name == "float8_e5m2") ieee_ = Format{dtype, 8, 3, 15};
    if (bits > 8)
      ieee_ = name == "bfloat16" ? bfloat16 : bits == 16 ? float16 : bits == 32 ? float32 : float64;
  }

  bool is_signed_ = false;
  std::optional<Format> ieee_;
};

inline std::vector<NumberType> number_types() {
  std::vector<NumberType> types;
  for (const DtypeInfo& row : dtype_table) {
    if (const auto type = NumberType::of(row.dtype)) types.push_back(*type);
  }
  return types;
}

}  // namespace strideguard::testing
