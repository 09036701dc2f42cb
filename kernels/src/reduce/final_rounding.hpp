#pragma once

#include <bit>
#include <cstdint>

#include "common/arithmetic.hpp"

// The last step of a reduction: round the result to its dtype, and round the bound upwards.

namespace strideguard::detail {

/// An upper bound on the product of numbers that are not negative. Rounding to nearest is off by
/// less than the step to the next double; an exact zero stays zero.
STRIDEGUARD_HOST_DEVICE double multiply_up(double a, double b) {
  const double product = multiply(a, b);
  if (a == 0 || b == 0 || !is_finite(product)) return product;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(product) + 1);
}

/// What an accumulator knows: the true result is within
///   |residual| + model.factor * magnitude + model.underflow
/// of `value`.
struct Estimate {
  double value;
  double residual;
  double magnitude;
};

/// The parts of a bound that depend on the tree and not on the data.
struct ErrorModel {
  double factor = 0;
  double underflow = 0;
};

/// For `roundings` roundings to `precision` bits on the way from any term to the root. With
/// g = roundings * 2^-precision, the error is at most g / (1 - g) times the true sum of magnitudes,
/// which is at most 1 / (1 - g) times the computed one. For g <= 1/4, g * (1 + 4g) covers both.
inline double error_factor(int roundings, int precision) {
  const double g = multiply(static_cast<double>(roundings), power_of_two(-precision));
  return multiply_up(g, add_up(1.0, multiply(4.0, g)));
}

struct Rounded {
  std::uint64_t code;
  double bound;
};

STRIDEGUARD_HOST_DEVICE Rounded round_result(Estimate estimate, ErrorModel model,
                                             FloatFormat format) {
  const std::uint64_t code = encode(estimate.value, format);
  // Exact: it is the low bits of estimate.value, or their complement.
  const double last_rounding = magnitude_of(add(decode(code, format), -estimate.value));
  const double tree = add_up(multiply_up(model.factor, estimate.magnitude), model.underflow);
  const double bound = add_up(add_up(tree, magnitude_of(estimate.residual)), last_rounding);
  return {code, is_finite(bound) ? bound : std::bit_cast<double>(double_infinity_bits)};
}

}  // namespace strideguard::detail
