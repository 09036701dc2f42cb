// gzip goes through zlib, since libarchive does not verify a gzip file's checksum.

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

#include "input/stream.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

class Inflater {
 public:
  explicit Inflater(std::string_view packed) : packed_(packed), rest_(packed) {
    constexpr int gzip_wrapper = 16;
    if (inflateInit2(&state_, gzip_wrapper + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&state_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  std::size_t read(std::span<char> space) {
    std::size_t count = 0;
    while (count == 0 && !ended_) count = step(space);
    bomb_check_.add(count, packed_.size() - rest_.size());
    return count;
  }

 private:
  std::size_t step(std::span<char> space) {
    const std::size_t given = std::min(rest_.size(), limits::gib);
    state_.next_in = reinterpret_cast<const Bytef*>(rest_.data());
    state_.avail_in = static_cast<uInt>(given);
    state_.next_out = reinterpret_cast<Bytef*>(space.data());
    state_.avail_out = static_cast<uInt>(space.size());
    const int status = inflate(&state_, Z_NO_FLUSH);
    rest_.remove_prefix(given - state_.avail_in);

    if (status == Z_BUF_ERROR) fail("the gzip file is truncated");
    if (status == Z_STREAM_END) {
      // bgzip and `cat` leave several members. As gzip does, we pass over anything else.
      ended_ = rest_.empty() || !std::string_view("\x1F\x8B").starts_with(rest_.substr(0, 2));
      inflateReset(&state_);
    } else if (status != Z_OK) {
      fail("the gzip file is damaged: ", state_.msg != nullptr ? state_.msg : zError(status));
    }
    return space.size() - state_.avail_out;
  }

  z_stream state_{};
  std::string_view packed_;
  BombCheck bomb_check_;
  std::string_view rest_;
  bool ended_ = false;
};

}  // namespace

Bytes gunzip(const Bytes& packed, const Vet& vet) {
  Inflater inflater(packed.view);
  return drain([&](std::span<char> space) { return inflater.read(space); }, vet);
}

}  // namespace strideguard::detail
