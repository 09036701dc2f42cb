#pragma once

#include <array>

#include "common/arithmetic.hpp"
#include "reduce/exact/fixed_point.hpp"

namespace strideguard::detail {

/// An exact running sum in a few doubles, in front of a fixed-point number that threads share. Only
/// what does not fit their 159 bits spills into that, which for most data is nothing.
class Expansion {
 public:
  /// The product of two floats is a double, and far from overflow.
  template <class Sink>
  STRIDEGUARD_HOST_DEVICE void add_product(float x, float y, const Sink& sink) {
    const double product = multiply(widen(x), widen(y));
    is_finite(product) ? add_from<0>(product, sink) : spill(product, 1, sink);
  }

  /// `may_round` is false if the product of any two such values is a double.
  template <class Sink>
  STRIDEGUARD_HOST_DEVICE void add_product(double x, double y, bool may_round, const Sink& sink) {
    const Split product = two_product(x, y);
    // Within these, TwoProduct is exact and no sum of 2^64 terms overflows.
    const double magnitude = magnitude_of(product.rounded);
    if (!(magnitude < 0x1p900) || (magnitude < 0x1p-900 && x != 0 && y != 0)) [[unlikely]] {
      return spill(x, y, sink);
    }
    add_from<0>(product.rounded, sink);
    if (may_round) add_from<1>(product.error, sink);
  }

  template <class Sink>
  STRIDEGUARD_HOST_DEVICE void flush(const Sink& sink) {
    STRIDEGUARD_UNROLL
    for (double& part : parts_) {
      if (part != 0) spill(part, 1, sink);
      part = 0;
    }
  }

 private:
  static constexpr int size = 3;

  template <int First, class Sink>
  STRIDEGUARD_HOST_DEVICE void add_from(double term, const Sink& sink) {
    STRIDEGUARD_UNROLL
    for (int i = First; i < size; ++i) {
      const Split sum = two_sum(parts_[i], term);
      parts_[i] = sum.rounded;
      term = sum.error;
    }
    if (term != 0) [[unlikely]] {
      spill(term, 1, sink);
    }
  }

  template <class Sink>
  STRIDEGUARD_OUT_OF_LINE static void spill(double x, double y, Sink sink) {
    fixed_point::add_product(x, y, sink);
  }

  std::array<double, size> parts_{};
};

}  // namespace strideguard::detail
