#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <strideguard/dump.hpp>

namespace strideguard::detail {

/// A member of a zip archive, as it lies in the file.
struct ZipMember {
  std::string name;
  Bytes stored;
  std::uint64_t size = 0;  ///< Unpacked.
  std::uint32_t checksum = 0;
  bool deflated = false;

  /// A stored member in place, or a deflated one unpacked if it is no larger than `limit`.
  Bytes read(std::size_t limit) const;
};

/// An archive's members by name. Throws FormatError.
std::map<std::string, ZipMember> list_zip(const Bytes& archive);

}  // namespace strideguard::detail
