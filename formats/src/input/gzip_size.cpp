#include "input/gzip_size.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

// The formats are those of RFC 1952 and RFC 1951.

namespace strideguard::detail {
namespace {

/// Lowest first. Past the end there are zeros.
class Bits {
 public:
  explicit Bits(std::string_view bytes) : bytes_(bytes) {}

  bool has_ended() const { return position_ / 8 >= bytes_.size(); }
  std::size_t bytes_left() const { return has_ended() ? 0 : bytes_.size() - position_ / 8; }

  std::uint32_t peek(unsigned count) const {
    std::uint32_t word = 0;
    if (bytes_left() >= sizeof(word)) {
      std::memcpy(&word, &bytes_[position_ / 8], sizeof(word));
    } else if (!has_ended()) {
      std::memcpy(&word, &bytes_[position_ / 8], bytes_left());
    }
    return word >> position_ % 8 & ((1U << count) - 1);
  }
  std::uint32_t take(unsigned count) {
    const std::uint32_t value = peek(count);
    position_ += count;
    return value;
  }
  void skip(std::size_t count) { position_ += count; }
  void skip_to_byte() { position_ += -position_ % 8; }

 private:
  std::string_view bytes_;
  std::size_t position_ = 0;
};

/// A canonical Huffman code, as a table by the next bits.
class Code {
 public:
  static constexpr std::uint16_t invalid = 999;

  explicit Code(std::span<const std::uint8_t> lengths)
      : longest_(std::ranges::max(lengths)), table_(std::size_t{1} << longest_) {
    std::size_t code = 0;
    for (std::uint8_t length = 1; length <= longest_; ++length, code *= 2) {
      for (std::size_t symbol = 0; symbol < lengths.size(); ++symbol) {
        if (lengths[symbol] != length || code >> length != 0) continue;
        std::size_t reversed = 0;
        for (int bit = 0; bit < length; ++bit) reversed = 2 * reversed + (code >> bit & 1);
        for (; reversed < table_.size(); reversed += std::size_t{1} << length) {
          table_[reversed] = {static_cast<std::uint16_t>(symbol), length};
        }
        ++code;
      }
    }
  }

  std::int64_t table_size() const { return std::ssize(table_); }
  unsigned read(Bits& bits) const {
    const Entry entry = table_[bits.peek(longest_)];
    bits.skip(entry.length);
    return entry.symbol;
  }

 private:
  struct Entry {
    std::uint16_t symbol = invalid;
    std::uint8_t length = 0;
  };

  unsigned longest_;
  std::vector<Entry> table_;
};

/// Each step returns whether to go on.
class Counter {
 public:
  Counter(std::string_view packed, std::uint64_t enough) : bits_(packed), enough_(enough) {}

  std::uint64_t count() {
    while (skip_header()) {
      for (bool is_last = false; !is_last;) {
        is_last = bits_.take(1) != 0;
        steps_left_ -= 8;
        if (!count_block(bits_.take(2)) || steps_left_ < 0) return bytes_;
      }
      bits_.skip_to_byte();
      bits_.skip(64);
    }
    return bytes_;
  }

 private:
  bool skip_header() {
    if (bits_.take(24) != 0x088B1F) return false;
    const std::uint32_t flags = bits_.take(8);
    bits_.skip(48);
    if ((flags & 4) != 0) bits_.skip(std::size_t{8} * bits_.take(16));
    for (const unsigned has_text : {8U, 16U}) {
      while ((flags & has_text) != 0 && bits_.take(8) != 0) {
        if (--steps_left_ < 0) return false;
      }
    }
    if ((flags & 2) != 0) bits_.skip(16);
    return true;
  }

  bool count_block(unsigned type) {
    if (type == 0) {
      bits_.skip_to_byte();
      const std::size_t size = bits_.take(16);
      if ((size ^ bits_.take(16)) != 0xFFFF || size > bits_.bytes_left()) return false;
      bits_.skip(8 * size);
      bytes_ += size;
      return bytes_ <= enough_;
    }
    std::vector<std::uint8_t> lengths;
    const bool has_fixed_codes = type == 1;
    const std::size_t literals = has_fixed_codes ? 288 : 257 + bits_.take(5);
    if (has_fixed_codes) {
      for (const auto& [end, length] :
           {std::pair(144, 8), {256, 9}, {280, 7}, {288, 8}, {320, 5}}) {
        lengths.resize(end, static_cast<std::uint8_t>(length));
      }
    } else if (type != 2 || !read_lengths(literals, lengths)) {
      return false;
    }
    return count_codes(Code(std::span(lengths).first(literals)),
                       Code(std::span(lengths).subspan(literals)));
  }

  bool read_lengths(std::size_t literals, std::vector<std::uint8_t>& lengths) {
    constexpr std::array order{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    const std::size_t wanted = literals + 1 + bits_.take(5);
    std::array<std::uint8_t, order.size()> own_lengths{};
    for (const int symbol : std::span(order).first(4 + bits_.take(4))) {
      own_lengths[symbol] = static_cast<std::uint8_t>(bits_.take(3));
    }
    const Code code(own_lengths);
    while (lengths.size() < wanted) {
      const unsigned symbol = code.read(bits_);
      if (symbol == Code::invalid || (symbol == 16 && lengths.empty())) return false;
      if (symbol < 16) {
        lengths.push_back(static_cast<std::uint8_t>(symbol));
      } else {
        const std::uint8_t repeated = symbol == 16 ? lengths.back() : 0;
        const std::size_t times = symbol == 18 ? 11 + bits_.take(7) : 3 + bits_.take(symbol - 14);
        lengths.insert(lengths.end(), times, repeated);
      }
    }
    return lengths.size() == wanted;
  }

  bool count_codes(const Code& literals, const Code& distances) {
    steps_left_ -= 1000 + (literals.table_size() + distances.table_size()) / 8;
    for (unsigned symbol = 0; (symbol = literals.read(bits_)) != 256;) {
      if (symbol > 285 || bits_.has_ended() || --steps_left_ < 0 || bytes_ > enough_) return false;
      if (symbol < 256) {
        ++bytes_;
        continue;
      }
      const unsigned step = symbol - 257;
      const unsigned extra = step < 8 || step == 28 ? 0 : step / 4 - 1;
      bytes_ +=
          step == 28 ? 258 : 3 + (step < 8 ? step : (4 + step % 4) << extra) + bits_.take(extra);
      const unsigned distance = distances.read(bits_);
      if (distance > 29) return false;
      bits_.skip(distance < 4 ? 0 : distance / 2 - 1);
    }
    return true;
  }

  Bits bits_;
  std::uint64_t enough_;
  std::uint64_t bytes_ = 0;
  std::int64_t steps_left_ = 48'000'000;  ///< 8 GiB of the longest matches are 33 million.
};

}  // namespace

std::uint64_t min_gzip_size(std::string_view packed, std::uint64_t enough) {
  return Counter(packed, enough).count();
}

}  // namespace strideguard::detail
