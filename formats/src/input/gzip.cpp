#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

#include "input/stream.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// A gzip file does not say how much it holds. From here on, the rate so far says it.
constexpr std::size_t sample_bytes = 128 * limits::mib;

class Inflater {
 public:
  explicit Inflater(std::string_view packed) : packed_bytes_(packed.size()), rest_(packed) {
    constexpr int gzip_wrapper = 16;
    if (inflateInit2(&state_, gzip_wrapper + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&state_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  std::size_t read(std::span<char> space) {
    std::size_t count = 0;
    while (count == 0 && !ended_) count = step(space);
    unpacked_bytes_ += count;
    const double share = 1 - static_cast<double>(rest_.size()) / static_cast<double>(packed_bytes_);
    if (unpacked_bytes_ > sample_bytes &&
        static_cast<double>(unpacked_bytes_) > share * limits::stream_bytes) {
      fail_as_too_long("is on course to unpack to");
    }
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
  std::size_t packed_bytes_;
  std::size_t unpacked_bytes_ = 0;
  std::string_view rest_;
  bool ended_ = false;
};

}  // namespace

Bytes gunzip(const Bytes& packed, const Vet& vet) {
  Inflater inflater(packed.view);
  return drain([&](std::span<char> space) { return inflater.read(space); }, vet);
}

}  // namespace strideguard::detail
