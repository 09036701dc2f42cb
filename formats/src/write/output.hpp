#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "input/stream.hpp"

namespace strideguard::detail {

/// Bytes to write, which are made only when their turn comes.
struct Payload {
  std::int64_t bytes = 0;
  /// The stream is asked for multiples of 16 bytes, so that no element is cut.
  std::function<Stream()> open{};
};

Payload payload_of(std::string text);

struct ZipEntry {
  std::string name;
  std::vector<Payload> pieces;
};

// Each of these leaves either the whole file or whatever was there before. It throws FormatError.

void write_file(const std::filesystem::path& path, std::span<const Payload> pieces);
/// Uncompressed, with each member at a multiple of 64 bytes, so that it can be mapped.
void write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries);

}  // namespace strideguard::detail
