#pragma once

#include <cstdint>
#include <string_view>

namespace strideguard::detail {

/// A gzip file does not say how much it holds, and zlib must unpack it to find out. This adds up
/// the lengths in its codes, which on a bomb is a hundred times as fast. It stops at damage, once
/// past `enough`, or after a fraction of a second, so the file holds at least what it returns.
std::uint64_t min_gzip_size(std::string_view packed, std::uint64_t enough);

}  // namespace strideguard::detail
