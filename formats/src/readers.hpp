#pragma once

#include <cstddef>
#include <filesystem>

#include <strideguard/detail/text.hpp>
#include <strideguard/dump.hpp>

namespace strideguard::detail {

/// Each is well above real use, and keeps a hostile file from taking long or much memory.
namespace limits {
inline constexpr std::size_t rank = 64;
inline constexpr std::size_t tensors = 500'000;
inline constexpr std::size_t name_bytes = 1024;
inline constexpr std::size_t all_names_bytes = std::size_t{32} << 20;
inline constexpr int nesting = 200;
inline constexpr std::size_t pickle_objects = 4'000'000;
inline constexpr std::size_t walk_steps = 20'000'000;
inline constexpr std::size_t npy_header_bytes = std::size_t{1} << 20;
inline constexpr std::size_t layout_file_bytes = std::size_t{16} << 20;
inline constexpr std::size_t contract_bytes = std::size_t{1} << 20;
inline constexpr std::size_t contract_arguments = 512;
inline constexpr std::size_t inflated_pickle_bytes = std::size_t{1} << 30;
inline constexpr std::size_t in_memory_bytes = std::size_t{8} << 30;  ///< Inflated, or from a pipe.
}  // namespace limits

/// The words may come from the file, so they are made safe to print.
template <class... Words>
[[noreturn]] void fail(const Words&... words) {
  throw FormatError(printable(concat(words...)));
}

inline Bytes own(std::string text) {
  const auto owner = std::make_shared<const std::string>(std::move(text));
  return {*owner, owner};
}

/// The first `count` bytes as a little-endian number.
inline std::uint64_t little_endian(std::string_view bytes, std::size_t count) {
  std::uint64_t value = 0;
  while (count-- > 0) value = value << 8 | static_cast<unsigned char>(bytes[count]);
  return value;
}

/// Maps a file; reads a pipe.
Bytes open_file(const std::filesystem::path& path);

/// Fails if a text is empty, or what a download leaves in place of the file.
void reject_failed_download(std::string_view text);

/// Adds a tensor, once it is known to be within the limits and to make sense as a view.
void add_tensor(Dump& dump, DumpTensor tensor);

Dump read_npy(const Bytes& contents);
Dump read_torch_zip(const Bytes& contents);
/// From UTF-8.
Dump read_layout_file(std::string_view text);

/// UTF-8 without a byte-order mark, from UTF-8 or UTF-16.
std::string to_utf8(std::string_view text);

}  // namespace strideguard::detail
