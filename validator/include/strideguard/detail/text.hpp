#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include <strideguard/dims.hpp>
#include <strideguard/dtype.hpp>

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
/// "train.cu:88", without the folders.
std::string line_text(std::string_view path, int line);
/// The shortest text that reads back as this number.
std::string real_text(double value);
/// The same for a value of a floating dtype, which may need fewer digits.
std::string real_text(double value, Dtype dtype);
/// Two significant digits: "0.0031", "12", "4.5e+07"
std::string rough_text(double value);
/// "a, b or c", with " or " for `last_separator`.
std::string list_text(std::span<const std::string> items, std::string_view last_separator);
/// Indented lines of at most 100 bytes where the spaces allow, with no newline after the last.
std::string wrapped(std::string_view indent, std::string_view words);
/// The start of a user's text, cut between characters, printable() and in quotes.
std::string excerpt(std::string_view text);

/// The letters to add, drop, change or swap to make one word of the other, whatever their case.
/// Only the first 64 of each count.
std::size_t edit_distance(std::string_view a, std::string_view b);
/// `; did you mean "x"?` with the nearest of the known words; empty if there are none.
std::string did_you_mean(std::string_view word, std::span<const std::string_view> known);

constexpr char lower_case(char c) {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

/// Text that cannot steer a terminal: control characters, text-direction overrides and invalid
/// UTF-8 are written as escapes.
std::string printable(std::string_view text);

}  // namespace strideguard::detail
