#include <libdeflate.h>
#include <zip.h>
#include <zlib.h>

#include <algorithm>
#include <future>
#include <mutex>
#include <utility>

#include "input/container.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// A mapped file for libzip, which has no call that says where a member lies. This sees where it
/// goes.
struct Source {
  explicit Source(Bytes file) : contents(std::move(file)) { zip_error_init(&error); }
  ~Source() { zip_error_fini(&error); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  static zip_int64_t serve(void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
    return static_cast<Source*>(self)->answer(data, length, command);
  }

  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    const std::string_view bytes = contents.view;
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, length);
      case ZIP_SOURCE_TELL:
        return static_cast<zip_int64_t>(position);
      case ZIP_SOURCE_READ:
        allowance -= std::min(allowance, length);
        if (allowance == 0) return -1;
        last_read = bytes.substr(position, length);
        position += last_read.copy(static_cast<char*>(data), length);
        return std::ssize(last_read);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target =
            zip_source_seek_compute_offset(position, bytes.size(), data, length, &error);
        if (target < 0) return -1;
        position = static_cast<std::size_t>(target);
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

  Bytes contents;
  std::size_t allowance = limits::zip_directory_bytes;  ///< Until the directory has been read.
  std::size_t position = 0;
  std::string_view last_read;
  zip_error_t error{};
};

/// The halves of a large member are taken side by side, so that the checksum keeps up with a scan.
std::uint32_t checksum_of(std::string_view data) {
  const auto of = [](std::string_view part) {
    return libdeflate_crc32(0, part.data(), part.size());
  };
  if (data.size() < 4 * limits::mib) return of(data);
  const std::string_view back = data.substr(data.size() / 2);
  std::future<std::uint32_t> of_back = std::async(of, back);
  const std::uint32_t of_front = of(data.substr(0, data.size() / 2));
  return static_cast<std::uint32_t>(crc32_combine(of_front, of_back.get(), std::ssize(back)));
}

class ZipArchive : public Container {
 public:
  explicit ZipArchive(Bytes contents) : source_{std::move(contents)} {
    zip_source_t* source = zip_source_function_create(Source::serve, &source_, &source_.error);
    if (source != nullptr) zip_.reset(zip_open_from_source(source, ZIP_RDONLY, &source_.error));
    if (!zip_) {
      zip_source_free(source);
      fail_to_open();
    }
    source_.allowance = SIZE_MAX;
    list();
  }

  Bytes read(std::size_t index, const Vet& vet) const override {
    const std::scoped_lock lock(mutex_);
    const zip_stat_t member = describe(index);
    if (member.size == 0) return {};
    const File file = open(member);
    if (member.comp_method == ZIP_CM_STORE) return in_place(member, file);
    if (member.size > limits::stream_bytes) {
      fail_as_too_long(concat("has the member ", excerpt(member.name), ", which unpacks to"));
    }
    require_no_bomb(member.size, member.comp_size);
    return drain(unpacker(member, file), vet);
  }

  Bytes read_start(std::size_t index, std::size_t count) const override {
    const std::scoped_lock lock(mutex_);
    const zip_stat_t member = describe(index);
    std::string start(std::min<std::size_t>(count, member.size), '\0');
    fill(unpacker(member, open(member)), start);
    return own(std::move(start));
  }

 private:
  using File = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;

  [[noreturn]] void fail_to_open() {
    if (source_.allowance == 0) {
      fail("the zip archive's directory is larger than ", bytes_text(limits::zip_directory_bytes));
    }
    fail("the zip archive is truncated or damaged: ",
         zip_error_code_zip(&source_.error) == ZIP_ER_NOZIP ? "the directory at its end is missing"
                                                            : zip_error_strerror(&source_.error));
  }

  void list() {
    std::vector<Member> listed(zip_get_num_entries(zip_.get(), 0));
    std::uint64_t unclaimed = source_.contents.view.size();
    for (std::size_t index = 0; index < listed.size(); ++index) {
      const zip_stat_t member = describe(index);
      // Members that share their bytes are how a small archive unpacks without end.
      if (member.comp_size > unclaimed) {
        fail("the zip archive is truncated or damaged: its members claim more bytes than it has");
      }
      unclaimed -= member.comp_size;
      // torch.save can be told to leave the checksum 0.
      listed[index] = {member.name, member.size, member.crc != 0};
      std::ranges::replace(listed[index].name, '\\', '/');  // As Windows PowerShell writes them.
    }
    is_verified_.resize(listed.size());
    set_members(std::move(listed));
  }

  zip_stat_t describe(std::size_t index) const {
    zip_stat_t member;
    if (zip_stat_index(zip_.get(), index, ZIP_FL_ENC_RAW, &member) != 0) {
      fail("the zip archive's directory is damaged");
    }
    return member;
  }

  File open(const zip_stat_t& member) const {
    File file(zip_fopen_index(zip_.get(), member.index, 0), zip_fclose);
    if (!file) {
      fail("zip member ", excerpt(member.name), " cannot be read: ", zip_strerror(zip_.get()));
    }
    return file;
  }

  Bytes in_place(const zip_stat_t& member, const File& file) const {
    char first = 0;
    const bool found = zip_fread(file.get(), &first, 1) == 1 && source_.last_read.size() == 1;
    const std::string_view data =
        found ? source_.contents.view.substr(source_.position - 1, member.size) : "";
    if (data.size() != member.size || member.comp_size != member.size) {
      fail("zip member ", excerpt(member.name), " is truncated or damaged");
    }
    if (members()[member.index].has_checksum && !is_verified_[member.index]) {
      if (checksum_of(data) != member.crc) {
        fail("zip member ", excerpt(member.name), " is damaged: its checksum is wrong");
      }
      is_verified_[member.index] = true;
    }
    return {data, source_.contents.owner};
  }

  static Stream unpacker(const zip_stat_t& member, const File& file) {
    return [&member, &file, left = member.size](std::span<char> space) mutable -> std::size_t {
      if (left == 0 && member.crc == 0) return 0;  // One more read would verify the checksum.
      const zip_int64_t count = zip_fread(file.get(), space.data(), space.size());
      if (count < 0 || std::cmp_greater(count, left) || (count == 0 && left > 0)) {
        fail("zip member ", excerpt(member.name),
             " is damaged: it does not unpack to what the directory says");
      }
      left -= count;
      return count;
    };
  }

  mutable Source source_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
  mutable std::vector<bool> is_verified_;
  mutable std::mutex mutex_;
};

}  // namespace

std::shared_ptr<const Container> open_zip(const Bytes& contents) {
  return std::make_shared<ZipArchive>(contents);
}

}  // namespace strideguard::detail
