#pragma once

#include <array>
#include <type_traits>

#include "reduce/loads.hpp"

// From the dtypes of two inputs, known at run time, to code for that pair of types.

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

/// Adds x * y to an enclosure. `x` is the wider of the two, if either is.
template <class Enclosure, class X, class Y>
STRIDEGUARD_HOST_DEVICE void add_product(Enclosure& total, X x, Y y) {
  if constexpr (std::is_same_v<X, Y>) {
    total.add(x, y);
  } else {
    total.add(x, widen(y));
  }
}

}  // namespace strideguard::detail
