#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Telling files apart by their first bytes.

namespace strideguard::detail {

inline constexpr std::string_view npy_signature = "\x93NUMPY";

enum class Signature : std::uint8_t {
  zip,
  tar_or_7z,
  gzip,
  compressed,  ///< With xz, Zstandard or bzip2.
  npy,
  safetensors,
  pickle,
  json,
};

/// Whether such a file has other files inside it.
constexpr bool is_wrapping(Signature signature) { return signature < Signature::npy; }

/// Throws NotADump, which says what the file is instead, or Truncated.
Signature find_signature(std::string_view contents);

/// What is wrong with a text that is empty, or what a download leaves in place of the file.
std::optional<std::string_view> failed_download(std::string_view text);

}  // namespace strideguard::detail
