#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// What the JSON files that people write have in common.

namespace strideguard::detail {

using Json = nlohmann::json;

/// From UTF-8. It refuses a key that appears twice, and nesting past the limit.
Json parse_json(std::string_view text);

/// A whole number, even if it was written as 8.0 or 1e6.
std::optional<std::int64_t> whole_number(const Json& value);

/// Fails unless the root says "version": 1. `noun` is the kind of file.
void require_version(const Json& root, std::string_view noun);

/// An object with known keys. A key whose value is null counts as left out.
class JsonObject {
 public:
  /// `place` says where it is, for messages.
  JsonObject(const Json& object, std::string place, std::span<const std::string_view> keys);

  /// Null if it is left out.
  const Json* find(std::string_view key) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<std::int64_t> count(std::string_view key) const;

  std::string place_of(std::string_view key) const;
  [[noreturn]] void wrong(std::string_view key, std::string_view problem) const;

 private:
  const Json& object_;
  std::string place_;
};

}  // namespace strideguard::detail
