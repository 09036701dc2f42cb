#include <array>
#include <bit>
#include <charconv>
#include <optional>

#include <strideguard/detail/text.hpp>

namespace strideguard::detail {
namespace {

std::string join(const Dims& values) {
  std::string text;
  for (const std::int64_t value : values) text += concat(text.empty() ? "" : ", ", value);
  return text;
}

struct CodePoint {
  char32_t value;
  std::size_t bytes;
};

std::optional<CodePoint> first_code_point(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return CodePoint{lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return std::nullopt;
  char32_t value = lead & (0x7FU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    value = value << 6 | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xD800 && value <= 0xDFFF;
  if (value < smallest[bytes] || value > 0x10FFFF || surrogate) return std::nullopt;
  return CodePoint{value, bytes};
}

bool steers_terminal(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

std::string escape(std::string_view prefix, char32_t value, int digits) {
  std::string text(prefix);
  while (digits-- > 0) text += "0123456789abcdef"[value >> (4 * digits) & 0xF];
  return text;
}

}  // namespace

std::string shape_text(const Dims& shape) { return concat("[", join(shape), "]"); }

std::string strides_text(const Dims& strides) { return concat("(", join(strides), ")"); }

std::string bytes_text(std::int64_t bytes) {
  if (bytes < 1024) return concat(bytes, bytes == 1 ? " byte" : " bytes");
  constexpr std::array units{" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  std::size_t unit = 0;
  double amount = static_cast<double>(bytes) / 1024;
  for (; amount >= 1024; ++unit) amount /= 1024;
  std::array<char, 16> digits{};
  const auto written =
      std::to_chars(digits.begin(), digits.end(), amount, std::chars_format::fixed, 1);
  std::string_view number(digits.begin(), written.ptr);
  if (number.ends_with(".0")) number.remove_suffix(2);
  return concat(number, units[unit]);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::optional<CodePoint> point = first_code_point(text);
    if (!point) {
      result += escape("\\x", static_cast<unsigned char>(text.front()), 2);
    } else if (!steers_terminal(point->value)) {
      result += text.substr(0, point->bytes);
    } else {
      result += point->bytes == 1 ? escape("\\x", point->value, 2) : escape("\\u", point->value, 4);
    }
    text.remove_prefix(point ? point->bytes : 1);
  }
  return result;
}

}  // namespace strideguard::detail
