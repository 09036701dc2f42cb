#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Telling files apart by their first bytes.

namespace strideguard::detail {

inline constexpr std::string_view npy_signature = "\x93NUMPY";

enum class Signature : std::uint8_t { zip, gzip, npy, safetensors, pickle, json };

/// Throws NotADump, which says what the file is instead, or Truncated.
Signature find_signature(std::string_view contents);

/// What is wrong with a text that is empty, or what a download leaves in place of the file.
std::optional<std::string_view> failed_download(std::string_view text);

}  // namespace strideguard::detail
