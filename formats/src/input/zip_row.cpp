#include <algorithm>

#include "input/container.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

constexpr std::size_t end_record_bytes = 22;
constexpr std::size_t zip64_records_bytes = 56 + 20;

bool has_at(std::string_view bytes, std::size_t from_end, std::string_view signature) {
  return bytes.size() >= from_end && bytes.substr(bytes.size() - from_end).starts_with(signature);
}

/// The length that the archive at the end of `bytes` gives itself, or 0 if none ends there.
std::uint64_t last_length(std::string_view bytes) {
  if (!has_at(bytes, end_record_bytes, "PK\5\6")) return 0;
  const bool is_zip64 = has_at(bytes, end_record_bytes + zip64_records_bytes, "PK\6\6");
  const std::size_t records = end_record_bytes + (is_zip64 ? zip64_records_bytes : 0);
  const std::size_t width = is_zip64 ? 8 : 4;
  const std::string_view fields = bytes.substr(bytes.size() - records + (is_zip64 ? 40 : 12));
  // The directory's size and its offset.
  return little_endian(fields, width) + little_endian(fields.substr(width), width) + records;
}

/// libzip searches backwards for an end record, and would take an earlier archive for the whole.
void require_last_to_be_whole(std::string_view bytes) {
  constexpr std::size_t searched = 65536 + end_record_bytes;
  const std::string_view tail = bytes.substr(bytes.size() - std::min(bytes.size(), searched));
  const std::size_t end = tail.rfind("PK\5\6", tail.size() - end_record_bytes);
  if (end == std::string_view::npos || tail.size() - end <= end_record_bytes) return;
  const bool has_comment = little_endian(tail.substr(end + end_record_bytes - 2), 2) != 0;
  const std::string_view next = tail.substr(end + end_record_bytes, 4);
  if (!has_comment && std::string_view("PK\3\4").starts_with(next)) {
    fail("the zip archive is truncated: the directory at its end is missing");
  }
}

}  // namespace

std::vector<Bytes> split_zips(const Bytes& contents) {
  require_last_to_be_whole(contents.view);
  std::vector<Bytes> archives;
  std::string_view rest = contents.view;
  for (std::uint64_t length = last_length(rest); length >= end_record_bytes && length < rest.size();
       length = last_length(rest)) {
    if (!has_at(rest, length, "PK\3\4")) break;
    require_room_in_row(archives.size() + 2);
    archives.push_back({rest.substr(rest.size() - length), contents.owner});
    rest.remove_suffix(length);
  }
  archives.push_back({rest, contents.owner});
  std::ranges::reverse(archives);
  return archives;
}

}  // namespace strideguard::detail
