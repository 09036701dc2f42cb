#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace strideguard::detail {

/// The part of Python's literals that a .npy header uses.
struct Literal {
  enum class Kind : std::uint8_t { text, integer, boolean, sequence, dict };

  Kind kind = Kind::integer;
  std::string_view text{};  ///< A string without its quotes, or the source of a sequence.
  std::int64_t integer = 0;
  std::vector<Literal> items{};  ///< Of a dict: key, value, key, value.
};

/// Throws FormatError.
Literal parse_literal(std::string_view source);

}  // namespace strideguard::detail
