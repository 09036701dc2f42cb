// What libarchive reads: xz, Zstandard and bzip2 streams, and tar and 7-Zip archives.

#include <archive.h>
#include <archive_entry.h>

#include "input/container.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

class LibarchiveReader {
 public:
  LibarchiveReader(std::string_view contents, std::initializer_list<int (*)(archive*)> supports) {
    if (!archive_) throw std::bad_alloc();
    for (const auto support : supports) support(archive_.get());
    check(archive_read_open_memory(archive_.get(), contents.data(), contents.size()));
  }

  /// The next entry, or null at the end.
  archive_entry* next() {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    // A warning is about a name that the locale cannot spell, or an attribute that is not read.
    return status == ARCHIVE_EOF || check(status == ARCHIVE_WARN ? 0 : status) != 0 ? nullptr
                                                                                    : entry;
  }

  /// Of the current entry, as a Stream.
  std::size_t read(std::span<char> space) {
    const std::size_t count = check(archive_read_data(archive_.get(), space.data(), space.size()));
    bomb_check_.add(count, position());
    return count;
  }

  std::size_t position() const { return archive_filter_bytes(archive_.get(), -1); }

 private:
  std::size_t check(std::int64_t result) const {
    if (result >= 0) return result;
    const char* const cause = archive_error_string(archive_.get());
    fail("the archive is truncated or damaged, or cannot be read: ",
         cause != nullptr ? cause : "it ends early");
  }

  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  BombCheck bomb_check_;
};

/// Neither format has random access. A tar's members are used where they lie, and the others are
/// unpacked one after another into one stream.
class SequentialArchive : public Container {
 public:
  explicit SequentialArchive(Bytes contents)
      : contents_(std::move(contents)),
        reader_(contents_.view,
                {archive_read_support_format_tar, archive_read_support_format_7zip}) {
    unpacked_ = drain([this](std::span<char> space) { return next_bytes(space); }, {});
    set_members(std::move(listed_));
  }

  Bytes read(std::size_t index, const Vet&) const override {
    if (const std::string& link = members()[index].link; !link.empty()) {
      const std::optional<std::size_t> target = find(link);
      if (!target || !members()[*target].link.empty()) fail<FailedDownload>("it is a broken link");
      index = *target;
    }
    const auto [is_unpacked, start] = starts_[index];
    const Bytes& all = is_unpacked ? unpacked_ : contents_;
    if (start + members()[index].size > all.view.size()) fail("the archive is truncated");
    return {all.view.substr(start, members()[index].size), all.owner};
  }

 private:
  std::size_t next_bytes(std::span<char> space) {
    while (!has_ended_) {
      if (!starts_.empty() && starts_.back().first) {
        const std::size_t count = reader_.read(space);
        listed_.back().size += count;
        unpacked_bytes_ += count;
        if (count > 0) return count;
      }
      archive_entry* const entry = reader_.next();
      has_ended_ = entry == nullptr;
      if (!has_ended_) list(entry);
    }
    return 0;
  }

  void list(archive_entry* entry) {
    if (listed_.size() == limits::members) fail("it has more than ", limits::members, " members");
    const auto path = [](const char* text) {
      return std::filesystem::path(text != nullptr ? text : "").lexically_normal();
    };
    Member& member = listed_.emplace_back(Member{path(archive_entry_pathname(entry))});
    if (archive_entry_filetype(entry) == AE_IFDIR && !member.name.ends_with('/'))
      member.name += '/';
    member.link = path(archive_entry_hardlink(entry));
    if (const char* to = archive_entry_symlink(entry)) member.link = link_target(member.name, to);
    name_bytes_ += member.name.size() + member.link.size();
    if (name_bytes_ > limits::all_names_bytes)
      fail("its names take more than ", bytes_text(limits::all_names_bytes));
    const bool is_in_place =
        !contents_.view.starts_with("7z\xBC\xAF") && archive_entry_sparse_count(entry) == 0;
    starts_.emplace_back(!is_in_place, is_in_place ? reader_.position() : unpacked_bytes_);
    if (is_in_place) member.size = std::max<std::int64_t>(archive_entry_size(entry), 0);
  }

  Bytes contents_;
  LibarchiveReader reader_;
  Bytes unpacked_;
  std::size_t unpacked_bytes_ = 0;
  std::size_t name_bytes_ = 0;
  bool has_ended_ = false;
  std::vector<Member> listed_;
  std::vector<std::pair<bool, std::size_t>>
      starts_;  ///< Whether each was unpacked, and its offset.
};

}  // namespace

Bytes decompress(const Bytes& packed, const Vet& vet) {
  const char first = packed.view.front();
  const auto filter = first == 'B'      ? archive_read_support_filter_bzip2
                      : first == '\xFD' ? archive_read_support_filter_xz
                                        : archive_read_support_filter_zstd;
  LibarchiveReader reader(
      packed.view, {filter, archive_read_support_format_raw, archive_read_support_format_empty});
  if (reader.next() == nullptr) return {};
  return drain([&](std::span<char> space) { return reader.read(space); }, vet);
}

std::shared_ptr<const Container> open_tar_or_7z(const Bytes& contents) {
  return std::make_shared<SequentialArchive>(contents);
}

}  // namespace strideguard::detail
