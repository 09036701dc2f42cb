#include "write/output.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <exception>
#include <tuple>

#include "input/file.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view writing = "write it";

/// Saturating, since a broadcast can come to anything.
std::uint64_t total_bytes(std::span<const Payload> pieces, std::uint64_t total = 0) {
  for (const Payload& piece : pieces)
    total = std::min<std::uint64_t>(total + piece.bytes, INT64_MAX);
  return total;
}

/// A file beside the target, which takes its place once it is whole.
class Draft {
 public:
  Draft(const fs::path& target, std::uint64_t bytes) {
    std::error_code error;
    target_ = fs::weakly_canonical(fs::absolute(target, error), error);  // A link stays a link.
    const fs::file_status status = fs::status(target_, error);
    if (fs::exists(status) && !fs::is_regular_file(status)) fail("it exists, and is no plain file");
    if (fs::exists(status)) permissions_ = status.permissions();
    const fs::space_info space = fs::space(target_.parent_path(), error);
    if (error) fail("cannot ", writing, ": ", error.message());
    if (space.capacity > 0 && bytes > space.available) {
      fail("it would take ", bytes_text(static_cast<std::int64_t>(bytes)), ", and the disk has ",
           bytes_text(static_cast<std::int64_t>(space.available)), " free");
    }
    static std::atomic<int> drafts = 0;
    const auto now = fs::file_time_type::clock::now().time_since_epoch().count();
    path_ = target_.parent_path() /
            concat(".strideguard-", getpid(), "-", drafts++, "-", now % 1'000'000'000);
  }
  ~Draft() { unlink(path_.c_str()); }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const fs::path& path() const { return path_; }

  void publish() const {
    const Descriptor file(open(path_.c_str(), O_RDONLY | O_CLOEXEC), writing);
    std::error_code ignored;  // Some file systems have none.
    if (permissions_) fs::permissions(path_, *permissions_, ignored);
    if (fsync(file.number()) != 0 || rename(path_.c_str(), target_.c_str()) != 0) {
      fail_from_errno(writing);
    }
  }

 private:
  fs::path target_;
  fs::path path_;
  std::optional<fs::perms> permissions_;
};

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

/// A member, as libzip pulls it.
class EntrySource {
 public:
  EntrySource(const ZipEntry& entry, std::exception_ptr& failure)
      : entry_(entry), failure_(failure) {}

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    auto& source = *static_cast<EntrySource*>(self);
    try {
      return source.answer(data, length, command);
    } catch (...) {
      source.failure_ = std::current_exception();  // It must not unwind through C.
      return -1;
    }
  }

 private:
  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_OPEN:
        blocks_.emplace(entry_.pieces);
        return 0;
      case ZIP_SOURCE_READ: {
        if (block_.empty()) block_ = blocks_->next();
        const std::size_t count = block_.copy(static_cast<char*>(data), length);
        block_.remove_prefix(count);
        return static_cast<zip_int64_t>(count);
      }
      case ZIP_SOURCE_CLOSE:
        blocks_.reset();
        return 0;
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        status->size = total_bytes(entry_.pieces);
        status->valid |= ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      }
      case ZIP_SOURCE_ERROR: {
        const zip_error_t error{ZIP_ER_READ, 0, nullptr};
        return zip_error_to_data(&error, data, length);
      }
      default:
        return 0;
    }
  }

  const ZipEntry& entry_;
  std::exception_ptr& failure_;
  std::optional<Blocks> blocks_;
  std::string_view block_;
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
  const Descriptor file(open(draft.path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                        writing);
  Blocks blocks(pieces);
  std::size_t position = 0;
  for (std::string_view block; !(block = blocks.next()).empty(); position += block.size()) {
    file.write_at(position, block, writing);
  }
  draft.publish();
}

void write_zip(const fs::path& path, std::span<const ZipEntry> entries) {
  std::uint64_t bytes = 0;
  for (const ZipEntry& entry : entries) bytes = total_bytes(entry.pieces, bytes);
  const Draft draft(path, bytes);
  std::exception_ptr failure;
  std::deque<EntrySource> sources;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip(
      zip_open(draft.path().c_str(), ZIP_CREATE | ZIP_EXCL, nullptr), zip_discard);
  if (!zip) fail_from_errno(writing);
  const auto check = [&](bool succeeded) {
    if (failure) std::rethrow_exception(failure);
    if (!succeeded) fail("cannot ", writing, ": ", zip_strerror(zip.get()));
  };

  std::uint64_t position = 0;
  for (const ZipEntry& entry : entries) {
    zip_source_t* source =
        zip_source_function(zip.get(), EntrySource::serve, &sources.emplace_back(entry, failure));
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
