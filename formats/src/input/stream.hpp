#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include <strideguard/dump.hpp>

namespace strideguard::detail {

/// Gives the next bytes of something, and returns how many: 0 only at its end.
using Stream = std::function<std::size_t(std::span<char>)>;

/// Sees how a long stream starts, and throws if the rest is not worth waiting for.
using Vet = std::function<void(std::string_view start)>;

/// Reads until `space` is full or the stream ends, and returns the count.
std::size_t fill(const Stream& stream, std::span<char> space);

/// A whole stream. A long one goes to a temporary file without a name, and is mapped from there.
Bytes drain(const Stream& stream, const Vet& vet);

[[noreturn]] void fail_as_too_long(std::string_view verb);

/// What a gzip file holds, through all of its members.
Bytes gunzip(const Bytes& packed, const Vet& vet);

}  // namespace strideguard::detail
