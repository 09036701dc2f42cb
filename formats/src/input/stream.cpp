#include "input/stream.hpp"

#include <cstring>

#include "input/file.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// It is short, since damage further on is no matter in what is no dump.
constexpr std::size_t first_look = 1024;
constexpr std::size_t block_bytes = limits::mib / 4;
/// Just past the longest header, so that the last look sees any whole.
constexpr std::size_t in_memory_bytes = limits::json_bytes + limits::mib;

bool is_all_zero(std::string_view block) {
  return block.front() == '\0' &&
         std::memcmp(block.data(), block.data() + 1, block.size() - 1) == 0;
}

Bytes drain_to_file(std::string start, const Stream& stream) {
  const Descriptor file = temporary_file();
  file.write_at(0, start, writing_temporary);
  std::size_t size = start.size();
  std::string(block_bytes, '\0').swap(start);
  while (const std::size_t count = fill(stream, start)) {
    if (size + count > limits::stream_bytes) fail_as_too_long("has");
    // Zeros are left as holes.
    const std::string_view block(start.data(), count);
    if (!is_all_zero(block)) file.write_at(size, block, writing_temporary);
    size += count;
  }
  file.resize(size);
  return file.map(size);
}

}  // namespace

void fail_as_too_long(std::string_view verb) {
  fail("it ", verb, " more than ", bytes_text(limits::stream_bytes),
       ", the limit for what is unpacked or piped; save it as a plain file first");
}

void require_no_bomb(std::uint64_t unpacked, std::uint64_t packed) {
  if (unpacked <= limits::bomb_bytes || unpacked / limits::bomb_ratio <= packed) return;
  fail("it unpacks to more than ", bytes_text(limits::bomb_bytes), " at over ", limits::bomb_ratio,
       " to 1. If you trust it, unpack it first with its own tool, such as gunzip, unzip or tar "
       "-xf");
}

void BombCheck::add(std::size_t count, std::uint64_t packed) {
  unpacked_ += count;
  if (unpacked_ - marks_.back().first >= 16 * limits::mib) marks_.emplace_back(unpacked_, packed);
  while (marks_.size() > 1 && unpacked_ - marks_[1].first > limits::bomb_bytes) marks_.pop_front();
  require_no_bomb(unpacked_ - marks_.front().first, packed - marks_.front().second);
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
  for (const std::size_t goal : {first_look, 8 * first_look, in_memory_bytes}) {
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
