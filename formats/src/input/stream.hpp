#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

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

/// Fails once a stream has unpacked to a great size from very little.
void require_no_bomb(std::uint64_t unpacked, std::uint64_t packed);

/// The same for each stretch of a stream, so that noise at its start does not put off the refusal.
class BombCheck {
 public:
  /// The stream has given `count` more bytes, and has used `packed` in all.
  void add(std::size_t count, std::uint64_t packed);

 private:
  std::uint64_t unpacked_ = 0;
  std::deque<std::pair<std::uint64_t, std::uint64_t>> marks_{{0, 0}};  ///< Of both totals.
};

/// What a gzip file holds, through all of its members.
Bytes gunzip(const Bytes& packed, const Vet& vet);
/// The same for xz, Zstandard and bzip2.
Bytes decompress(const Bytes& packed, const Vet& vet);

}  // namespace strideguard::detail
