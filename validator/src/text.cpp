#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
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

/// What std::to_chars() writes for a number, given these further arguments.
template <class... Format>
std::string chars_of(double value, Format... format) {
  std::array<char, 32> chars{};
  return {chars.begin(), std::to_chars(chars.begin(), chars.end(), value, format...).ptr};
}

double rounded_to_digits(double value, int digits) {
  const std::string text = chars_of(value, std::chars_format::scientific, digits - 1);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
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
  std::string number = chars_of(amount, std::chars_format::fixed, 1);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return concat(number, units[unit]);
}

std::string line_text(std::string_view path, int line) {
  return concat(path.substr(path.find_last_of('/') + 1), ":", line);
}

std::string real_text(double value) { return chars_of(value); }

std::string real_text(double value, Dtype dtype) {
  const FloatFormat format = info(dtype).format;
  for (int digits = 1; digits < 17 && std::isfinite(value); ++digits) {
    const double shorter = rounded_to_digits(value, digits);
    if (encode(shorter, format) == encode(value, format)) return real_text(shorter);
  }
  return std::isnan(value) ? "nan" : real_text(value);
}

std::string rough_text(double value) {
  if (std::isnan(value)) return "nan";
  return real_text(std::isfinite(value) ? rounded_to_digits(value, 2) : value);
}

std::string list_text(std::span<const std::string> items, std::string_view last_separator) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 == items.size() ? last_separator : ", ";
    text += items[i];
  }
  return text;
}

std::string wrapped(std::string_view indent, std::string_view words) {
  constexpr std::size_t line_width = 100;
  const std::size_t room = line_width - indent.size();
  std::string text;
  while (words.size() > room) {
    std::size_t space = words.rfind(' ', room);
    if (space == std::string_view::npos) space = words.find(' ');
    if (space == std::string_view::npos) break;
    text += concat(indent, words.substr(0, space), "\n");
    words.remove_prefix(space + 1);
  }
  return concat(text, indent, words);
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 80;
  std::size_t kept = 0;
  while (kept < text.size()) {
    const std::optional<CodePoint> point = first_code_point(text.substr(kept));
    const std::size_t next = kept + (point ? point->bytes : 1);
    if (next > longest) break;
    kept = next;
  }
  return concat("\"", printable(text.substr(0, kept)), kept < text.size() ? "...\"" : "\"");
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  constexpr std::size_t longest = 64;
  a = a.substr(0, longest);
  b = b.substr(0, longest);
  const auto same = [&](std::size_t i, std::size_t j) {
    return lower_case(a[i - 1]) == lower_case(b[j - 1]);
  };
  // cost[i][j] is for the first i letters of a, and the first j of b.
  std::array<std::array<std::uint8_t, longest + 1>, longest + 1> cost{};
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      auto least = static_cast<int>(i + j);
      if (i > 0 && j > 0) {
        least = std::min(
            {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      }
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        least = std::min(least, cost[i - 2][j - 2] + 1);
      }
      cost[i][j] = static_cast<std::uint8_t>(least);
    }
  }
  return cost[a.size()][b.size()];
}

std::string did_you_mean(std::string_view word, std::span<const std::string_view> known) {
  if (known.empty()) return {};
  // A word that was cut short or drawn out, such as "alignment", is nearer than its length says.
  const auto distance = [word](std::string_view other) {
    const bool stem = std::min(word.size(), other.size()) >= 3 &&
                      (word.starts_with(other) || other.starts_with(word));
    const std::size_t edits = edit_distance(word, other);
    return std::pair(stem ? std::min<std::size_t>(edits, 2) : edits, !stem);
  };
  return concat("; did you mean ", excerpt(std::ranges::min(known, {}, distance)), "?");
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
