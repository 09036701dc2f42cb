#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>

#include "reduce/exact/enclosure.hpp"
#include "reduce/loads.hpp"

// From the dtypes of two inputs to the cheapest way of adding their products to an enclosure.

namespace strideguard::detail {

/// Two Groups. `Y` is void in a sum.
template <class X, class Y>
struct InputTypes {};

static_assert(Dtype::float64 > std::max({Dtype::float16, Dtype::bfloat16, Dtype::float32}));

/// Calls function(InputTypes{}) for a reduction's inputs, whose values `Widest` holds.
template <class Widest, class Function>
STRIDEGUARD_HOST_DEVICE void with_input_types(const std::array<Dtype, 2>& dtypes, bool is_dot,
                                              const Function& function) {
  with_float_type(dtypes[0], [&]<Dtype X>(Group<X>) {
    if constexpr (Group<X>::element_bytes <= sizeof(Widest)) {
      if (!is_dot) return function(InputTypes<Group<X>, void>{});
      with_float_type(dtypes[1], [&]<Dtype Y>(Group<Y>) {
        if constexpr (Y <= X) function(InputTypes<Group<X>, Group<Y>>{});
      });
    }
  });
}

/// Adds x[i] * y[i] to total_of(i), for values of the Groups `X` and `Y`.
///
/// A GPU widens floats to doubles at a quarter of the rate at which it adds doubles. The product of
/// two 16-bit values is a float unless it leaves that range, and is then widened in place of both.
template <class X, class Y, int Terms, class Xs, class Ys, class TotalOf>
STRIDEGUARD_HOST_DEVICE void add_products(const Xs& x, const Ys& y, const TotalOf& total_of) {
  using Enclosure = std::remove_reference_t<decltype(total_of(0))>;
  if constexpr (X::element_bytes == 2 && Terms > 1 && !std::is_same_v<Enclosure, FloatPair>) {
    std::array<float, Terms> products;
    std::uint32_t lost = 0;
    STRIDEGUARD_UNROLL
    for (int i = 0; i < Terms; ++i) {
      products[i] = multiply_down(x[i], y[i]);
      if constexpr (X::dtype == Dtype::bfloat16 || Y::dtype == Dtype::bfloat16) {
        lost |= std::bit_cast<std::uint32_t>(fused_multiply_add_up(x[i], y[i], -products[i]));
      }
    }
    if (lost == 0) [[likely]] {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < Terms; ++i) total_of(i).add(products[i]);
      return;
    }
  }
  STRIDEGUARD_UNROLL
  for (int i = 0; i < Terms; ++i) {
    if constexpr (X::element_bytes == 8) {
      total_of(i).add(x[i], widen(y[i]));
    } else {
      total_of(i).add(x[i], y[i]);
    }
  }
}

}  // namespace strideguard::detail
