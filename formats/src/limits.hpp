#pragma once

#include <cstddef>

/// Each is well above real use, and keeps a hostile file from taking long or much memory.
/// docs/dump-formats.md states them.
namespace strideguard::detail::limits {

inline constexpr std::size_t mib = std::size_t{1} << 20;
inline constexpr std::size_t gib = std::size_t{1} << 30;

inline constexpr std::size_t rank = 64;
inline constexpr std::size_t tensors = 500'000;
inline constexpr std::size_t name_bytes = 1024;
inline constexpr std::size_t all_names_bytes = 32 * mib;
inline constexpr int nesting = 200;  ///< In JSON, or on the way to a tensor.
inline constexpr std::size_t any_nesting = 100'000;
inline constexpr std::size_t objects = 4'000'000;  ///< In a pickle or in JSON.
inline constexpr std::size_t pickle_opcodes = 20'000'000;
inline constexpr std::size_t copy_steps = 20'000'000;  ///< Of copying a pickle.
inline constexpr std::size_t in_a_row = 100'000;  ///< Saves to one open file, and their tensors.

inline constexpr std::size_t npy_header_bytes = mib;
inline constexpr std::size_t json_bytes = 32 * mib;  ///< A safetensors header or index.
inline constexpr std::size_t layout_file_bytes = 16 * mib;
inline constexpr std::size_t contract_bytes = mib;
inline constexpr std::size_t contract_arguments = 512;

inline constexpr std::size_t members = 500'000;  ///< Of a folder, or of a file's archives together.
inline constexpr std::size_t zip_directory_bytes = 32 * mib;
inline constexpr int wrappings = 4;                   ///< Archives inside archives.
inline constexpr std::size_t stream_bytes = 8 * gib;  ///< Unpacked, or from a pipe.
inline constexpr std::size_t bomb_bytes =
    gib;  ///< The most that is unpacked at over bomb_ratio to 1.
inline constexpr std::size_t bomb_ratio = 500;
inline constexpr std::size_t all_unpacked_bytes = 64 * gib;  ///< What unpacking adds to one file.

}  // namespace strideguard::detail::limits
