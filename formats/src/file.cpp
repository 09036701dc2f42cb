#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "readers.hpp"

namespace strideguard::detail {
namespace {

[[noreturn]] void fail_from_errno(std::string_view action) {
  fail("cannot ", action, " it: ", std::generic_category().message(errno));
}

struct Descriptor {
  explicit Descriptor(const std::filesystem::path& path)
      : number(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (number < 0) fail_from_errno("open");
  }
  ~Descriptor() { close(number); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
};

Bytes read_to_end(const Descriptor& file) {
  std::string contents;
  std::array<char, 65536> block{};
  while (const ssize_t count = read(file.number, block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_from_errno("read");
    contents.append(block.data(), static_cast<std::size_t>(count));
    if (contents.size() > limits::in_memory_bytes) {
      fail("a pipe can carry at most ", bytes_text(limits::in_memory_bytes), "; save it to a file");
    }
  }
  return own(std::move(contents));
}

}  // namespace

Bytes open_file(const std::filesystem::path& path) {
  const Descriptor file(path);
  struct stat status{};
  if (fstat(file.number, &status) != 0) fail_from_errno("examine");
  if (S_ISDIR(status.st_mode)) fail("it is a folder; name the files in it");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail("it is a device, not a file");
  if (!S_ISREG(status.st_mode) || status.st_size == 0) return read_to_end(file);

  const auto size = static_cast<std::size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail_from_errno("map");
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

}  // namespace strideguard::detail
