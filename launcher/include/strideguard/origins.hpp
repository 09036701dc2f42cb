#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include <strideguard/layout.hpp>
#include <strideguard/view.hpp>

// Arguments that say where they come from. A launch that is judged (strideguard::inference) cannot
// tell that from a plain integer or a plain struct.

namespace strideguard {

/// An integer that is known to be the stride of one axis of a tensor.
struct Stride {
  operator std::int64_t() const { return value; }

  /// A multiple, such as the stride in bytes, keeps its origin. A quotient is a plain integer.
  template <std::integral Factor>
  friend Stride operator*(Stride stride, Factor factor) {
    stride.value *= static_cast<std::int64_t>(factor);
    stride.scale *= static_cast<std::int64_t>(factor);
    return stride;
  }
  template <std::integral Factor>
  friend Stride operator*(Factor factor, const Stride& stride) {
    return stride * factor;
  }
  template <std::integral Divisor>
  friend std::int64_t operator/(const Stride& stride, Divisor divisor) {
    return stride.value / static_cast<std::int64_t>(divisor);
  }

  bool is_of(const View& view) const {
    return view.data() == data && view.rank() == rank && scale > 0 && scale <= INT16_MAX &&
           view.strides()[axis] * scale == value;
  }

  std::int64_t value;
  const void* data;
  int rank;
  int axis;
  std::int64_t scale = 1;
};

/// In place of `x.strides()[axis]`, in a launch that also takes x. The judge can then prove the
/// layout of x, and a repair replaces the stride. Throws InvalidArgument if there is no such axis.
inline Stride stride(const View& x, int axis) {
  const int from_first = detail::require_axis(axis, x);
  return {x.strides()[from_first], x.data(), x.rank(), from_first};
}

/// An argument with the tensors that its pointers are of. It refers to them all.
template <class T, std::size_t Count>
struct Holding {
  operator const T&() const { return value; }

  const T& value;
  std::array<const View*, Count> views;
};

/// In place of a struct that holds the `data()` of these views, so that those are judged too:
///   sg::launch(conv, config, sg::holding(params, x, weight, out));
template <class T, std::same_as<View>... Views>
Holding<T, sizeof...(Views)> holding(const T& value, const Views&... views) {
  return {value, {&views...}};
}

}  // namespace strideguard
