#include "zip.hpp"

#include <zip.h>

#include <algorithm>
#include <mutex>

#include "readers.hpp"

namespace strideguard::detail {

/// libzip over a mapped file. It has no call that says where a member lies, so it reads through a
/// source of ours, which sees where it goes.
class ZipArchive {
 public:
  explicit ZipArchive(Bytes contents) : contents_(std::move(contents)) {
    zip_error_init(&error_);
    zip_source_t* source = zip_source_function_create(serve, this, &error_);
    if (source != nullptr) zip_ = zip_open_from_source(source, ZIP_RDONLY, &error_);
    if (zip_ != nullptr) return;
    zip_source_free(source);
    const std::string cause = zip_error_code_zip(&error_) == ZIP_ER_NOZIP
                                  ? "the directory at its end is missing"
                                  : zip_error_strerror(&error_);
    zip_error_fini(&error_);
    fail("the zip archive is truncated or damaged: ", cause);
  }
  ~ZipArchive() {
    zip_discard(zip_);
    zip_error_fini(&error_);
  }
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;

  std::uint64_t count() const { return static_cast<std::uint64_t>(zip_get_num_entries(zip_, 0)); }

  zip_stat_t describe(std::uint64_t index) const {
    zip_stat_t member;
    if (zip_stat_index(zip_, index, ZIP_FL_ENC_RAW, &member) != 0) {
      fail("the zip archive's directory is damaged");
    }
    return member;
  }

  Bytes read(std::uint64_t index, std::size_t limit) {
    const std::scoped_lock lock(mutex_);
    const zip_stat_t member = describe(index);
    if (member.size == 0) return {};
    const File file(zip_fopen_index(zip_, index, 0), zip_fclose);
    if (!file) fail("zip member ", excerpt(member.name), " cannot be read: ", zip_strerror(zip_));
    if (member.comp_method == ZIP_CM_STORE) return in_place(member, file);
    if (member.size > limit) {
      fail("zip member ", excerpt(member.name), " unpacks to more than ",
           bytes_text(static_cast<std::int64_t>(limit)));
    }
    return unpack(member, file);
  }

 private:
  using File = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

  /// The checksum is passed over: torch.save can be told to leave it 0.
  Bytes in_place(const zip_stat_t& member, const File& file) const {
    char first = 0;
    const bool found = zip_fread(file.get(), &first, 1) == 1 && last_read_.size() == 1;
    const std::string_view data = found ? contents_.view.substr(position_ - 1, member.size) : "";
    if (data.size() != member.size || member.comp_size != member.size) {
      fail("zip member ", excerpt(member.name), " is truncated or damaged");
    }
    return {data, contents_.owner};
  }

  /// The result grows as data comes, so that a size that is only claimed costs nothing.
  static Bytes unpack(const zip_stat_t& member, const File& file) {
    constexpr std::size_t step = std::size_t{1} << 18;
    std::string data;
    zip_int64_t count = 0;
    do {
      const std::size_t done = data.size();
      data.resize(std::min<std::size_t>(done + step, member.size + 1));
      count = zip_fread(file.get(), &data[done], data.size() - done);
      data.resize(done + std::max<zip_int64_t>(count, 0));
    } while (count > 0 && data.size() <= member.size);
    if (count < 0 || data.size() != member.size) {
      fail("zip member ", excerpt(member.name),
           " is damaged: it does not unpack to what the directory says");
    }
    return own(std::move(data));
  }

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    return static_cast<ZipArchive*>(self)->answer(data, length, command);
  }

  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    const std::string_view bytes = contents_.view;
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, length);
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(position_);
      case ZIP_SOURCE_READ:
        last_read_ = bytes.substr(position_, length);
        position_ += last_read_.copy(static_cast<char*>(data), length);
        return std::ssize(last_read_);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position_, bytes.size(), data, length, &error_);
        if (target < 0) return -1;
        position_ = static_cast<std::size_t>(target);
        return 0;
      }
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        zip_stat_init(status);
        status->size = bytes.size();
        status->valid = ZIP_STAT_SIZE;
        return sizeof(zip_stat_t);
      }
      default:
        return 0;  // Open, close and free.
    }
  }

  Bytes contents_;
  std::size_t position_ = 0;
  std::string_view last_read_;
  zip_error_t error_{};
  zip_t* zip_ = nullptr;
  std::mutex mutex_;
};

Bytes ZipMember::read(std::size_t limit) const { return archive->read(index, limit); }

std::map<std::string, ZipMember> list_zip(const Bytes& contents) {
  const auto archive = std::make_shared<ZipArchive>(contents);
  std::map<std::string, ZipMember> members;
  for (std::uint64_t index = 0; index < archive->count(); ++index) {
    const zip_stat_t member = archive->describe(index);
    std::string name = member.name;
    std::ranges::replace(name, '\\', '/');  // As Windows PowerShell writes them.
    members.insert_or_assign(std::move(name), ZipMember{archive, index, member.size});
  }
  return members;
}

}  // namespace strideguard::detail
