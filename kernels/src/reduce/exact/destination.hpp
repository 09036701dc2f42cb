#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "common/words.hpp"
#include "reduce/problem.hpp"

namespace strideguard::detail {

/// Half the step from a code's magnitude to the next, or the smallest double if that is less.
constexpr double half_ulp(std::uint64_t code, FloatFormat format) {
  const std::uint64_t field = code >> format.mantissa_bits & low_bits(format.exponent_bits);
  if (field == low_bits(format.exponent_bits)) return std::bit_cast<double>(double_infinity_bits);
  const int exponent =
      (field != 0 ? static_cast<int>(field) : 1) - format.bias - format.mantissa_bits - 1;
  if (exponent >= -1022) return power_of_two(exponent);
  return std::bit_cast<double>(std::uint64_t{1} << (exponent > -1074 ? exponent + 1074 : 0));
}

/// Where exact results go. A bound follows from its value alone, so it is as reproducible.
class Destination {
 public:
  explicit Destination(const Reduction& reduction)
      : format(info(reduction.value_dtype).format),
        value_bytes_(static_cast<int>(info(reduction.value_dtype).size)),
        has_terms_(reduction.terms() > 0),
        strides_(reduction.outputs.front().strides),
        values_(reduction.values),
        bounds_(reduction.bounds) {}

  /// Stores the output at these offsets, or one that is some `steps` on along the fastest axis.
  STRIDEGUARD_HOST_DEVICE void put(const std::array<std::int64_t, 4>& offsets, std::uint64_t code,
                                   int steps = 0) const {
    const auto at = [&](Reduction::Operand operand) {
      return offsets[operand] + steps * strides_[operand];
    };
    store_word(values_ + at(Reduction::value), value_bytes_, code);
    if (bounds_ == nullptr) return;
    store(bounds_ + at(Reduction::bound), has_terms_ ? half_ulp(code, format) : 0.0);
  }

  /// As put(), if the enclosure settles the output. Returns whether it does.
  template <class Enclosure>
  STRIDEGUARD_HOST_DEVICE bool put_if_settled(const std::array<std::int64_t, 4>& offsets,
                                              const Enclosure& total, int steps) const {
    std::uint64_t code = 0;
    if (!total.settle(format, code)) return false;
    put(offsets, code, steps);
    return true;
  }

  FloatFormat format;

 private:
  int value_bytes_;
  bool has_terms_;
  std::array<std::int64_t, 4> strides_;
  std::byte* values_;
  std::byte* bounds_;
};

}  // namespace strideguard::detail
