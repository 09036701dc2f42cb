#include <ar.h>
#include <elf.h>
#include <lz4.h>
#include <zstd.h>

#include <charconv>
#include <cstring>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/binary.hpp>

// The layout of a fatbin is not documented, so the tests hold this reader to what nvcc writes.

namespace strideguard::ir {
namespace {

constexpr std::string_view fatbin_magic = "\x50\xED\x55\xBA";

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t body_bytes;
};

struct EntryHeader {
  static constexpr std::uint16_t ptx = 1;
  static constexpr std::uint64_t lz4 = 0x2000;
  static constexpr std::uint64_t zstd = 0x8000;

  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t body_bytes;
  std::uint32_t packed_bytes;
  std::array<std::uint32_t, 2> unused;
  std::uint32_t architecture;
  std::uint64_t name;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t text_bytes;
};

std::string_view part_of(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset)
    throw UnreadableIr("it is cut off or damaged");
  return bytes.substr(offset, size);
}

template <class Record>
Record record_in(std::string_view bytes, std::uint64_t offset = 0) {
  Record record;
  const std::string_view part = part_of(bytes, offset, sizeof(Record));
  std::memcpy(&record, part.data(), part.size());
  return record;
}

void add_entries(std::string_view body, BinaryIndex& index) {
  while (!body.empty()) {
    const auto header = record_in<EntryHeader>(body);
    if (header.header_bytes < sizeof(header)) throw UnreadableIr("an entry of a fatbin is damaged");
    const std::string_view bytes = part_of(body, header.header_bytes, header.body_bytes);
    body.remove_prefix(header.header_bytes + bytes.size());
    index.has_machine_code |= header.kind != EntryHeader::ptx;
    if (header.kind != EntryHeader::ptx) continue;
    const auto architecture = static_cast<int>(header.architecture);
    if ((header.flags & (EntryHeader::lz4 | EntryHeader::zstd)) == 0) {
      index.entries.push_back({architecture, PtxEntry::Packing::none, bytes, bytes.size()});
    } else {
      index.entries.push_back({architecture,
                               (header.flags & EntryHeader::zstd) != 0 ? PtxEntry::Packing::zstd
                                                                       : PtxEntry::Packing::lz4,
                               part_of(bytes, 0, header.packed_bytes), header.text_bytes});
    }
  }
}

/// The linker puts one fatbin after another, with zeros between them.
void add_fatbins(std::string_view bytes, BinaryIndex& index) {
  while (true) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0'), bytes.size()));
    if (bytes.empty()) return;
    const auto header = record_in<FatbinHeader>(bytes);
    if (!bytes.starts_with(fatbin_magic) || header.header_bytes < sizeof(header))
      throw UnreadableIr("a fatbin is damaged");
    const std::string_view body = part_of(bytes, header.header_bytes, header.body_bytes);
    add_entries(body, index);
    bytes.remove_prefix(header.header_bytes + body.size());
  }
}

void add_elf(std::string_view bytes, BinaryIndex& index) {
  const auto header = record_in<Elf64_Ehdr>(bytes);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
    throw UnreadableIr("it is no 64-bit, little-endian ELF file");
  index.has_machine_code |= header.e_machine == EM_CUDA;
  if (header.e_shoff == 0) return;
  // The first section has the numbers that are too large for the header.
  const auto first = record_in<Elf64_Shdr>(bytes, header.e_shoff);
  const std::uint64_t count =
      std::min<std::uint64_t>(header.e_shnum != 0 ? header.e_shnum : first.sh_size, bytes.size());
  const std::string_view table = part_of(bytes, header.e_shoff, count * sizeof(Elf64_Shdr));
  const auto section = [&](std::uint64_t i) {
    return record_in<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr));
  };
  const Elf64_Shdr of_names =
      section(header.e_shstrndx == SHN_XINDEX ? first.sh_link : header.e_shstrndx);
  const std::string_view names = part_of(bytes, of_names.sh_offset, of_names.sh_size);
  std::uint64_t read = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    const Elf64_Shdr each = section(i);
    const std::string_view name = names.substr(std::min<std::size_t>(each.sh_name, names.size()));
    // Code that is compiled with -rdc keeps its PTX in the second.
    if (each.sh_type != SHT_PROGBITS ||
        !(name.starts_with(".nv_fatbin") || name.starts_with("__nv_relfatbin")))
      continue;
    const std::string_view fatbins = part_of(bytes, each.sh_offset, each.sh_size);
    read += fatbins.size();
    if (read > bytes.size()) throw UnreadableIr("its sections overlap");
    add_fatbins(fatbins, index);
  }
}

void add_archive(std::string_view bytes, BinaryIndex& index) {
  for (std::uint64_t at = SARMAG; at < bytes.size(); at += at % 2) {
    const auto header = record_in<ar_hdr>(bytes, at);
    std::uint64_t size = 0;
    std::from_chars(std::begin(header.ar_size), std::end(header.ar_size), size);
    const std::string_view member = part_of(bytes, at + sizeof(header), size);
    if (member.starts_with(ELFMAG)) add_elf(member, index);
    at += sizeof(header) + size;
  }
}

}  // namespace

bool is_binary(std::string_view bytes) {
  return bytes.starts_with(ELFMAG) || bytes.starts_with(ARMAG) || bytes.starts_with(fatbin_magic);
}

BinaryIndex index_binary(std::string_view bytes) {
  BinaryIndex index;
  (bytes.starts_with(ELFMAG)  ? add_elf
   : bytes.starts_with(ARMAG) ? add_archive
                              : add_fatbins)(bytes, index);
  return index;
}

std::string PtxEntry::text() const {
  constexpr std::uint64_t max_ratio = 2000;
  if (text_bytes > max_ptx_bytes || bytes.size() > max_ptx_bytes)
    throw UnreadableIr(
        detail::concat("a module of its PTX is larger than ", detail::bytes_text(max_ptx_bytes)));
  if (text_bytes > max_ratio * bytes.size()) throw UnreadableIr("its compressed PTX is damaged");
  std::string plain(packing == Packing::none ? bytes : std::string(text_bytes, '\0'));
  const bool is_whole =
      packing == Packing::none ||
      (packing == Packing::zstd
           ? ZSTD_decompress(plain.data(), plain.size(), bytes.data(), bytes.size()) == text_bytes
           : std::cmp_equal(
                 LZ4_decompress_safe(bytes.data(), plain.data(), static_cast<int>(bytes.size()),
                                     static_cast<int>(plain.size())),
                 text_bytes));
  if (!is_whole) throw UnreadableIr("its compressed PTX is damaged");
  plain.resize(std::strlen(plain.c_str()));
  return plain;
}

}  // namespace strideguard::ir
