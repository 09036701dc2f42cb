#include "zip.hpp"

#include <minizip/unzip.h>
#include <zlib.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// The mapped archive as a file for minizip, which finds where each member's bytes lie.
struct MemoryFile {
  std::string_view bytes;
  std::uint64_t position = 0;

  zlib_filefunc64_def functions() {
    zlib_filefunc64_def table{};
    table.opaque = this;
    table.zopen64_file = [](void* self, const void*, int) { return self; };
    table.zclose_file = [](void*, void*) { return 0; };
    table.zerror_file = [](void*, void*) { return 0; };
    table.ztell64_file = [](void* self, void*) -> ZPOS64_T {
      return static_cast<MemoryFile*>(self)->position;
    };
    table.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) -> long {
      return static_cast<MemoryFile*>(self)->seek(offset, origin) ? 0 : -1;
    };
    table.zread_file = [](void* self, void*, void* buffer, uLong count) -> uLong {
      return static_cast<MemoryFile*>(self)->read(buffer, count);
    };
    return table;
  }

  bool seek(std::uint64_t offset, int origin) {
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += position;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += bytes.size();
    if (offset > bytes.size()) return false;
    position = offset;
    return true;
  }

  std::size_t read(void* buffer, std::size_t count) {
    const std::size_t copied = bytes.copy(static_cast<char*>(buffer), count, position);
    position += copied;
    return copied;
  }
};

ZipMember current_member(unzFile zip, const Bytes& archive) {
  unz_file_info64 info{};
  ZipMember member;
  const auto describe = [&] {
    if (unzGetCurrentFileInfo64(zip, &info, member.name.data(), member.name.size(), nullptr, 0,
                                nullptr, 0) != UNZ_OK) {
      fail("the zip archive's directory is damaged");
    }
  };
  describe();
  member.name.resize(info.size_filename);
  describe();
  std::ranges::replace(member.name, '\\', '/');  // As Windows PowerShell writes them.

  const std::string name = excerpt(member.name);
  if ((info.flag & 1) != 0) fail("zip member ", name, " is encrypted");
  if (info.compression_method != 0 && info.compression_method != Z_DEFLATED) {
    fail("zip member ", name, " uses compression method ", info.compression_method,
         "; only stored and deflated members can be read");
  }
  constexpr int raw = 1;
  if (unzOpenCurrentFile2(zip, nullptr, nullptr, raw) != UNZ_OK)
    fail("zip member ", name, " has a damaged header");
  const std::uint64_t begin = unzGetCurrentFileZStreamPos64(zip);
  unzCloseCurrentFile(zip);

  member.deflated = info.compression_method == Z_DEFLATED;
  if (begin > archive.view.size() || info.compressed_size > archive.view.size() - begin ||
      (!member.deflated && info.compressed_size != info.uncompressed_size)) {
    fail("zip member ", name, " is truncated");
  }
  member.stored = {archive.view.substr(begin, info.compressed_size), archive.owner};
  member.size = info.uncompressed_size;
  member.checksum = static_cast<std::uint32_t>(info.crc);
  return member;
}

/// The result grows as data comes, so that a size that is only claimed costs nothing.
std::string inflate_member(const ZipMember& member) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);

  constexpr std::size_t step = std::size_t{1} << 18;
  const std::string_view input = member.stored.view;
  std::string output;
  int status = Z_OK;
  while (status == Z_OK && stream.total_out <= member.size) {
    output.resize(std::min<std::size_t>(stream.total_out + step, member.size + 1));
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data() + stream.total_in));
    stream.avail_in = static_cast<uInt>(std::min(input.size() - stream.total_in, step));
    stream.next_out = reinterpret_cast<Bytef*>(output.data() + stream.total_out);
    stream.avail_out = static_cast<uInt>(output.size() - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  output.resize(stream.total_out);
  // torch.save can be told to leave every checksum 0.
  const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(output.data()), output.size());
  if (status != Z_STREAM_END || output.size() != member.size ||
      (member.checksum != 0 && checksum != member.checksum)) {
    fail("zip member ", excerpt(member.name),
         " is damaged: it does not unpack to what the directory says");
  }
  return output;
}

}  // namespace

Bytes ZipMember::read(std::size_t limit) const {
  if (!deflated) return stored;
  if (size > limit)
    fail("zip member ", excerpt(name), " unpacks to more than ",
         bytes_text(static_cast<std::int64_t>(limit)));
  return own(inflate_member(*this));
}

std::map<std::string, ZipMember> list_zip(const Bytes& archive) {
  if (archive.view.starts_with("PK\5\6")) return {};
  MemoryFile file{archive.view};
  zlib_filefunc64_def functions = file.functions();
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen2_64("", &functions), unzClose);
  if (!zip) fail("the zip archive is truncated or damaged: the directory at its end is missing");

  std::map<std::string, ZipMember> members;
  int status = unzGoToFirstFile(zip.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(zip.get())) {
    ZipMember member = current_member(zip.get(), archive);
    members.insert_or_assign(member.name, member);
  }
  if (status != UNZ_END_OF_LIST_OF_FILE) fail("the zip archive's directory is damaged");
  return members;
}

}  // namespace strideguard::detail
