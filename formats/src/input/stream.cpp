#include "input/stream.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "input/file.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

constexpr std::size_t first_look = 8192;
constexpr std::size_t block_bytes = limits::mib / 4;
/// Just past the longest header, so that the second look sees any whole.
constexpr std::size_t in_memory_bytes = limits::json_bytes + limits::mib;

Descriptor temporary_file() {
  const char* folder = std::getenv("TMPDIR");
  const int number = open(folder != nullptr && *folder != '\0' ? folder : "/tmp",
                          O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  return {number >= 0 ? number : memfd_create("strideguard", MFD_CLOEXEC), "make a temporary file"};
}

bool is_all_zero(std::string_view block) {
  return block.front() == '\0' &&
         std::memcmp(block.data(), block.data() + 1, block.size() - 1) == 0;
}

Bytes drain_to_file(std::string start, const Stream& stream) {
  constexpr std::string_view action = "write it to a temporary file, whose folder TMPDIR chooses";
  const Descriptor file = temporary_file();
  file.write_at(0, start, action);
  std::size_t size = start.size();
  std::string(block_bytes, '\0').swap(start);
  while (const std::size_t count = fill(stream, start)) {
    if (size + count > limits::stream_bytes) fail_as_too_long("has");
    // Zeros are left as holes.
    const std::string_view block(start.data(), count);
    if (!is_all_zero(block)) file.write_at(size, block, action);
    size += count;
  }
  if (ftruncate(file.number(), static_cast<off_t>(size)) != 0) fail_from_errno(action);
  return file.map(size);
}

}  // namespace

void fail_as_too_long(std::string_view verb) {
  fail("it ", verb, " more than ", bytes_text(limits::stream_bytes),
       ", the limit for what is unpacked or piped; save it as a plain file first");
}

std::size_t fill(const Stream& stream, std::span<char> space) {
  std::size_t done = 0;
  while (done < space.size()) {
    const std::size_t count = stream(space.subspan(done));
    if (count == 0) break;
    done += count;
  }
  return done;
}

// The text grows as data comes, so that a size that is only claimed costs nothing.
Bytes drain(const Stream& stream, const Vet& vet) {
  std::string text;
  for (const std::size_t goal : {first_look, in_memory_bytes}) {
    while (text.size() < goal) {
      const std::size_t done = text.size();
      text.resize(std::min(done + block_bytes, goal));
      const std::size_t count = fill(stream, std::span(text).subspan(done));
      if (done + count == text.size()) continue;
      text.resize(done + count);
      if (text.size() < block_bytes) text.shrink_to_fit();
      return own(std::move(text));
    }
    if (vet) vet(text);
  }
  return drain_to_file(std::move(text), stream);
}

}  // namespace strideguard::detail
