#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <string>
#include <type_traits>

#include <strideguard/view.hpp>

namespace strideguard {

/// What a caller passed for one parameter, reduced to what can be checked.
struct Argument {
  enum class Kind : std::uint8_t {
    absent,  ///< No tensor, a stride or size left to be filled in, or a scalar that is not known.
    tensor,
    integer,
    real,
    boolean,
    plain,   ///< Another value that cannot be a stride, such as an enum.
    opaque,  ///< A struct or a raw pointer, which could hold anything.
  };

  Argument() = default;
  explicit Argument(Kind without_value) : kind(without_value) {}
  /// Refers to the view, which must outlive it.
  Argument(const View& tensor) : kind(Kind::tensor), view(&tensor) {}
  template <std::integral Integer>
  Argument(Integer value)
      : kind(std::is_same_v<Integer, bool> ? Kind::boolean : Kind::integer),
        beyond_int64(std::is_unsigned_v<Integer> && static_cast<std::int64_t>(value) < 0),
        integer(static_cast<std::int64_t>(value)) {}
  template <std::floating_point Real>
  Argument(Real value)
      : kind(Kind::real), integer(std::bit_cast<std::int64_t>(static_cast<double>(value))) {}

  double real() const { return std::bit_cast<double>(integer); }

  Kind kind = Kind::absent;
  bool beyond_int64 = false;  ///< `integer` holds the bits of a uint64 of 2^63 or more.
  /// For an integer from stride(): the position of its tensor, or else -1, the axis, and a factor.
  std::int16_t stride_of = -1;
  std::int16_t axis = 0;
  std::int16_t scale = 1;
  const View* view = nullptr;
  std::int64_t integer = 0;  ///< For Kind::real, the bits of real().
};

/// The view or the number; empty for anything else.
std::string to_string(const Argument& argument);

}  // namespace strideguard
