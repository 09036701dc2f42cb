#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <strideguard/dims.hpp>

// What the readers of JSON have in common.

namespace strideguard::detail {

using Json = nlohmann::json;

/// On one line, in ASCII.
std::string json_text(const nlohmann::ordered_json& json);

/// From UTF-8. It refuses a key that appears twice, and text past the limits.
Json parse_json(std::string_view text);

/// The first of these keys that the outermost object has, or nothing. It reads no further.
std::string_view first_top_key(std::string_view text, std::span<const std::string_view> wanted);

/// A whole number, even if it was written as 8.0 or 1e6.
std::optional<std::int64_t> whole_number(const Json& value);

/// Fails unless the root says "version": 1. `noun` is the kind of file.
void require_version(const Json& root, std::string_view noun);

/// An object with known keys. A key whose value is null counts as left out.
class JsonObject {
 public:
  /// `place` says where it is, for messages. With no `keys`, any are allowed.
  JsonObject(const Json& object, std::string place, std::span<const std::string_view> keys);

  /// Null if it is left out.
  const Json* find(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::int64_t> count(std::string_view key) const;
  /// A list with an item for each axis, or null if it is left out.
  const Json* axes(std::string_view key) const;
  std::optional<Dims> dims(std::string_view key) const;

  std::string place_of(std::string_view key) const;
  [[noreturn]] void wrong(std::string_view key, std::string_view problem) const;

 private:
  const Json& object_;
  std::string place_;
};

}  // namespace strideguard::detail
