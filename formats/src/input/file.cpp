#include "input/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "failure.hpp"

namespace strideguard::detail {

Descriptor::Descriptor(int number, std::string_view action) : number_(number) {
  if (number < 0) fail_from_errno(action);
}

Descriptor::~Descriptor() { close(number_); }

void Descriptor::resize(std::size_t size) const {
  if (ftruncate(number_, static_cast<off_t>(size)) != 0) fail_from_errno("set a file's size");
}

Descriptor temporary_file() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "strideguard-XXXXXX";
  if (error) fail("cannot ", writing_temporary, ": ", error.message());
  const int number = mkostemp(name.data(), O_CLOEXEC);
  if (number >= 0) unlink(name.c_str());
  return {number, writing_temporary};
}

Bytes Descriptor::map(std::size_t size) const {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, number_, 0);
  if (address == MAP_FAILED) fail_from_errno("map it");
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

void Descriptor::write_at(std::size_t position, std::string_view bytes,
                          std::string_view action) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(number_, bytes.data(), bytes.size(), static_cast<off_t>(position));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_from_errno(action);
    bytes.remove_prefix(count);
    position += count;
  }
}

Bytes open_file(const std::filesystem::path& path, const Vet& vet) {
  const Descriptor file(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path.c_str(), O_RDONLY | O_CLOEXEC),
                        "open it");
  struct stat status{};
  if (fstat(file.number(), &status) != 0) fail_from_errno("examine it");
  if (S_ISDIR(status.st_mode)) fail("it is a folder, not a file");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
    fail("it is a ", isatty(file.number()) != 0 ? "terminal" : "device", ", not a file");
  }
  // Standard input may have been read in part.
  if (S_ISREG(status.st_mode) && status.st_size > 0 && lseek(file.number(), 0, SEEK_CUR) == 0) {
    return file.map(status.st_size);
  }
  const auto next = [&](std::span<char> space) -> std::size_t {
    ssize_t count = 0;
    while ((count = read(file.number(), space.data(), space.size())) < 0) {
      if (errno != EINTR) fail_from_errno("read it");
    }
    return count;
  };
  return drain(next, vet);
}

}  // namespace strideguard::detail
