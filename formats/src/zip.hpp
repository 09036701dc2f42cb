#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include <strideguard/dump.hpp>

namespace strideguard::detail {

class ZipArchive;

struct ZipMember {
  std::shared_ptr<ZipArchive> archive;
  std::uint64_t index = 0;
  std::uint64_t size = 0;  ///< Unpacked.

  /// A stored member in place, or a compressed one unpacked if it is no larger than `limit`.
  Bytes read(std::size_t limit) const;
};

/// An archive's members by name. Throws FormatError.
std::map<std::string, ZipMember> list_zip(const Bytes& contents);

}  // namespace strideguard::detail
