#include "write/output.hpp"

#include <zip.h>

#include <algorithm>
#include <array>
#include <deque>
#include <exception>
#include <tuple>

#include "readers.hpp"
#include "write/draft.hpp"

namespace strideguard::detail {
namespace {

namespace fs = std::filesystem;

/// Saturating, since a broadcast can come to anything.
std::uint64_t total_bytes(std::span<const Payload> pieces, std::uint64_t total = 0) {
  for (const Payload& piece : pieces)
    total = std::min<std::uint64_t>(total + piece.bytes, INT64_MAX);
  return total;
}

/// Payloads one after another, a block at a time.
class Blocks {
 public:
  explicit Blocks(std::span<const Payload> pieces) : pieces_(pieces) {}

  /// Empty at the end.
  std::string_view next() {
    while (left_ == 0 && !pieces_.empty()) {
      left_ = pieces_.front().bytes;
      stream_ = left_ > 0 ? pieces_.front().open() : nullptr;
      pieces_ = pieces_.subspan(1);
    }
    block_.resize(std::min(left_, limits::mib));
    if (fill(stream_, block_) != block_.size()) fail("a tensor has fewer bytes than it claims");
    left_ -= block_.size();
    return block_;
  }

 private:
  std::span<const Payload> pieces_;
  Stream stream_;
  std::size_t left_ = 0;
  std::string block_;
};

/// A libzip source whose commands `source` answers. An exception must not unwind through C, so it
/// is kept for later in the source's `failure`.
template <class Source>
zip_source_t* as_zip_source(Source& source) {
  const auto serve = [](void* state, void* data, zip_uint64_t length,
                        zip_source_cmd_t command) -> zip_int64_t {
    Source& self = *static_cast<Source*>(state);
    try {
      const zip_error_t error{ZIP_ER_INTERNAL, 0, nullptr};
      return command == ZIP_SOURCE_ERROR ? zip_error_to_data(&error, data, length)
                                         : self.answer(data, length, command);
    } catch (...) {
      self.failure = std::current_exception();
      return -1;
    }
  };
  return zip_source_function_create(serve, &source, nullptr);
}

zip_int64_t give_size(void* data, std::uint64_t size) {
  auto* status = static_cast<zip_stat_t*>(data);
  status->size = size;
  status->valid |= ZIP_STAT_SIZE;
  return sizeof(zip_stat_t);
}

/// The archive, as libzip writes it.
struct DraftSource {
  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        return give_size(data, 0);
      case ZIP_SOURCE_WRITE:
        draft.write_at(position, {static_cast<const char*>(data), length});
        end = std::max(end, position += length);
        return static_cast<zip_int64_t>(length);
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<zip_int64_t>(position);
      case ZIP_SOURCE_SEEK_WRITE:
        position = zip_source_seek_compute_offset(position, end, data, length, nullptr);
        return position <= end ? 0 : -1;
      default:
        return 0;
    }
  }

  const Draft& draft;
  std::exception_ptr& failure;
  std::uint64_t position = 0;
  std::uint64_t end = 0;
};

/// A member, as libzip pulls it.
struct EntrySource {
  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_OPEN:
        blocks.emplace(entry.pieces);
        return 0;
      case ZIP_SOURCE_READ: {
        if (block.empty()) block = blocks->next();
        const std::size_t count = block.copy(static_cast<char*>(data), length);
        block.remove_prefix(count);
        return static_cast<zip_int64_t>(count);
      }
      case ZIP_SOURCE_CLOSE:
        blocks.reset();
        return 0;
      case ZIP_SOURCE_STAT:
        return give_size(data, total_bytes(entry.pieces));
      default:
        return 0;
    }
  }

  const ZipEntry& entry;
  std::exception_ptr& failure;
  std::optional<Blocks> blocks{};
  std::string_view block{};
};

/// Pads a member's header as torch.save does, and returns where the next header starts.
std::uint64_t align_data(zip_t* zip, zip_uint64_t index, const ZipEntry& entry,
                         std::uint64_t start) {
  constexpr std::uint64_t alignment = 64;
  constexpr std::array<zip_uint8_t, alignment> zeros{};
  constexpr zip_uint16_t padding_field = 'F' | 'B' << 8;
  const std::uint64_t bytes = total_bytes(entry.pieces);
  const std::uint64_t zip64_field = bytes >= UINT32_MAX ? 20 : 0;
  const std::uint64_t unpadded = start + 30 + entry.name.size() + zip64_field + 4;
  const auto padding = static_cast<zip_uint16_t>(-unpadded % alignment);
  zip_file_extra_field_set(zip, index, padding_field, ZIP_EXTRA_FIELD_NEW, zeros.data(), padding,
                           ZIP_FL_LOCAL);
  return unpadded + padding + bytes;
}

}  // namespace

Payload payload_of(std::string text) {
  const Bytes bytes = own(std::move(text));
  return {std::ssize(bytes.view), [bytes] {
            return [rest = bytes](std::span<char> space) mutable {
              const std::size_t count = rest.view.copy(space.data(), space.size());
              rest.view.remove_prefix(count);
              return count;
            };
          }};
}

void write_file(const fs::path& path, std::span<const Payload> pieces) {
  const Draft draft(path, total_bytes(pieces));
  Blocks blocks(pieces);
  std::size_t position = 0;
  for (std::string_view block; !(block = blocks.next()).empty(); position += block.size()) {
    draft.write_at(position, block);
  }
  draft.publish();
}

void write_zip(const fs::path& path, std::span<const ZipEntry> entries) {
  std::uint64_t bytes = 0;
  for (const ZipEntry& entry : entries) bytes = total_bytes(entry.pieces, bytes);
  const Draft draft(path, bytes);
  std::exception_ptr failure;
  std::deque<EntrySource> sources;
  DraftSource archive{draft, failure};
  zip_source_t* const target = as_zip_source(archive);
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip(
      zip_open_from_source(target, ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard);
  if (!zip) {
    zip_source_free(target);
    fail("cannot start a zip archive");
  }
  const auto check = [&](bool succeeded) {
    if (failure) std::rethrow_exception(failure);
    if (!succeeded) fail("cannot write it: ", zip_strerror(zip.get()));
  };

  std::uint64_t position = 0;
  for (const ZipEntry& entry : entries) {
    zip_source_t* source = as_zip_source(sources.emplace_back(EntrySource{entry, failure}));
    check(source != nullptr);
    const zip_int64_t index = zip_file_add(zip.get(), entry.name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0) == 0);
    position = align_data(zip.get(), index, entry, position);
  }
  const bool closed = zip_close(zip.get()) == 0;
  if (closed) std::ignore = zip.release();
  check(closed);
  draft.publish();
}

}  // namespace strideguard::detail
