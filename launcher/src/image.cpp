#include <elf.h>

#include <cstdint>
#include <cstring>

#include <strideguard/detail/text.hpp>

#include "library.hpp"

namespace strideguard::detail {
namespace {

void require_range(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset <= bytes.size() && size <= bytes.size() - offset) return;
  throw InvalidArgument(concat("the module is cut off: it ends after ", bytes.size(), " bytes"));
}

template <class Record>
Record record_at(std::string_view bytes, std::uint64_t offset) {
  require_range(bytes, offset, sizeof(Record));
  Record record;
  std::memcpy(&record, bytes.data() + offset, sizeof(Record));
  return record;
}

void check_cubin(std::string_view bytes) {
  const auto header = record_at<Elf64_Ehdr>(bytes, 0);
  if (header.e_machine != EM_CUDA) {
    throw InvalidArgument(
        "the module is a host program or object; cuobjdump -xelf extracts cubins");
  }
  require_range(bytes, header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
  require_range(bytes, header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize);
  for (std::uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = record_at<Elf64_Shdr>(bytes, header.e_shoff + i * header.e_shentsize);
    if (section.sh_type == SHT_PROGBITS) require_range(bytes, section.sh_offset, section.sh_size);
  }
}

void check_fatbin(std::string_view bytes) {
  struct Header {
    std::uint32_t magic;
    std::uint16_t version;
    std::uint16_t header_bytes;
    std::uint64_t body_bytes;
  };
  const auto header = record_at<Header>(bytes, 0);
  require_range(bytes, header.header_bytes, header.body_bytes);
}

}  // namespace

Image checked_image(std::string_view bytes) {
  if (bytes.empty()) throw InvalidArgument("the module is empty");
  if (bytes.starts_with(ELFMAG)) {
    check_cubin(bytes);
  } else if (bytes.starts_with("\x50\xED\x55\xBA")) {
    check_fatbin(bytes);
  } else {
    if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
    bytes = bytes.substr(0, bytes.find('\0'));
    if (bytes.find(".version") == std::string_view::npos) {
      throw InvalidArgument(concat("the module is no cubin, fatbin or PTX: it starts with ",
                                   excerpt(bytes.substr(0, 24))));
    }
  }
  return {std::string(bytes)};
}

}  // namespace strideguard::detail
