#pragma once

#include <cerrno>
#include <cstdint>
#include <string_view>
#include <system_error>

#include <strideguard/detail/text.hpp>
#include <strideguard/dump.hpp>

namespace strideguard::detail {

/// Some other kind of file, which a folder or an archive may well hold.
struct NotADump : FormatError {
  using FormatError::FormatError;
};

/// An empty file, or what a download leaves in place of one.
struct FailedDownload : NotADump {
  using NotADump::NotADump;
};

/// Right as far as it goes.
struct Truncated : FormatError {
  explicit Truncated(const std::string& message, std::uint64_t at_least = 0)
      : FormatError(message), needed(at_least) {}

  std::uint64_t needed;  ///< The bytes that the whole must have, if that is known.
};

/// The words may come from the file, so they are made safe to print.
template <class Failure = FormatError, class... Words>
[[noreturn]] void fail(const Words&... words) {
  throw Failure(printable(concat(words...)));
}

[[noreturn]] inline void fail_from_errno(std::string_view action) {
  const int cause = errno;
  fail("cannot ", action, ": ", std::generic_category().message(cause));
}

/// `part` ends at byte `needed` of a file of `size` bytes.
inline void require_bytes(std::uint64_t size, std::uint64_t needed, std::string_view part) {
  if (needed <= size) return;
  throw Truncated(printable(concat("the file is truncated: it has ", size, " bytes, and ", part,
                                   " ends at ", needed)),
                  needed);
}

}  // namespace strideguard::detail
