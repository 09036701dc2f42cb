#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include <strideguard/dims.hpp>

namespace strideguard::detail {

/// Strings, numbers and anything with a to_string(), joined. It ignores the locale.
template <class... Pieces>
std::string concat(const Pieces&... pieces) {
  std::string text;
  const auto append = [&text]<class Piece>(const Piece& piece) {
    if constexpr (std::is_convertible_v<Piece, std::string_view>) {
      text += piece;
    } else {
      using std::to_string;
      text += to_string(piece);
    }
  };
  (append(pieces), ...);
  return text;
}

/// "[2048, 8]"
std::string shape_text(const Dims& shape);
/// "(1, 0)"
std::string strides_text(const Dims& strides);
/// "12 bytes", "64 KiB", "1.5 GiB"
std::string bytes_text(std::int64_t bytes);

/// Text that cannot steer a terminal: control characters, text-direction overrides and invalid
/// UTF-8 are written as escapes.
std::string printable(std::string_view text);

}  // namespace strideguard::detail
