#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <strideguard/view.hpp>

namespace strideguard {

/// What a caller passed for one parameter, reduced to what can be checked.
struct Argument {
  enum class Kind : std::uint8_t {
    absent,  ///< No tensor, or a stride or size left to be filled in.
    tensor,
    integer,
    plain,   ///< A value that cannot be a stride: a float, a bool, an enum.
    opaque,  ///< A struct or a raw pointer, which could hold anything.
  };

  Argument() = default;
  explicit Argument(Kind without_value) : kind(without_value) {}
  /// Refers to the view, which must outlive it.
  Argument(const View& tensor) : kind(Kind::tensor), view(&tensor) {}
  template <std::integral Integer>
  Argument(Integer value)
      : kind(Kind::integer),
        beyond_int64(std::is_unsigned_v<Integer> && static_cast<std::int64_t>(value) < 0),
        integer(static_cast<std::int64_t>(value)) {}

  Kind kind = Kind::absent;
  bool beyond_int64 = false;  ///< `integer` holds the bits of a uint64 of 2^63 or more.
  const View* view = nullptr;
  std::int64_t integer = 0;
};

}  // namespace strideguard
