#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>

#include "input/gzip_size.hpp"
#include "input/stream.hpp"
#include "readers.hpp"

namespace strideguard::detail {
namespace {

/// Once this much is unpacked, it is worth counting ahead.
constexpr std::size_t sample_bytes = 64 * limits::mib;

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
    const bool was_short = unpacked_bytes_ < sample_bytes;
    unpacked_bytes_ += count;
    if (was_short && unpacked_bytes_ >= sample_bytes && is_too_long())
      fail_as_too_long("unpacks to");
    return count;
  }

 private:
  bool is_too_long() const {
    constexpr std::size_t best_ratio = 1032;
    return packed_.size() > limits::stream_bytes / best_ratio &&
           min_gzip_size(packed_, limits::stream_bytes) > limits::stream_bytes;
  }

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
  std::size_t unpacked_bytes_ = 0;
  std::string_view rest_;
  bool ended_ = false;
};

}  // namespace

Bytes gunzip(const Bytes& packed, const Vet& vet) {
  Inflater inflater(packed.view);
  bool is_vetted = !vet;
  const auto next = [&](std::span<char> space) {
    const std::size_t count = inflater.read(space);
    // At once, since damage further on is no matter in what is no dump.
    constexpr std::size_t telling_bytes = 16;
    if (!std::exchange(is_vetted, true) && count >= telling_bytes) vet({space.data(), count});
    return count;
  };
  return drain(next, vet);
}

}  // namespace strideguard::detail
