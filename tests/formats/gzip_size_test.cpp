#include "input/gzip_size.hpp"

#include <gtest/gtest.h>
#include <zlib.h>

#include <random>
#include <string>

namespace strideguard::detail {
namespace {

std::string gzip(std::string text, int level, int strategy) {
  z_stream state{};
  EXPECT_EQ(deflateInit2(&state, level, Z_DEFLATED, 16 + MAX_WBITS, 8, strategy), Z_OK);
  std::string field = "field";
  gz_header header{};
  header.extra = header.name = header.comment = reinterpret_cast<Bytef*>(field.data());
  header.extra_len = 3;
  header.hcrc = 1;
  if (level % 2 == 1) deflateSetHeader(&state, &header);
  std::string packed(2 * text.size() + 100, '\0');
  state.next_in = reinterpret_cast<Bytef*>(text.data());
  state.avail_in = static_cast<uInt>(text.size());
  state.next_out = reinterpret_cast<Bytef*>(packed.data());
  state.avail_out = static_cast<uInt>(packed.size());
  EXPECT_EQ(deflate(&state, Z_FINISH), Z_STREAM_END);
  packed.resize(state.total_out);
  deflateEnd(&state);
  return packed;
}

/// Noise, with repeats of every length and distance.
std::string sample(std::size_t size) {
  std::mt19937 random(1);
  std::string text = "x";
  while (text.size() < size) {
    const std::size_t distance =
        1 + random() % std::min(text.size(), std::size_t{1} << random() % 16);
    for (std::size_t left = random() % 300; left > 0; --left) text += text[text.size() - distance];
    for (std::size_t left = random() % 20; left > 0; --left) text += static_cast<char>(random());
  }
  text.resize(size);
  return text;
}

TEST(GzipSize, IsWhatZlibPackedInEachKindOfBlockAndThroughMembers) {
  std::string members;
  std::size_t total = 0;
  for (const std::size_t size : {0, 1, 1000, 1'000'000}) {
    for (const int level : {0, 1, 9}) {
      for (const int strategy : {Z_DEFAULT_STRATEGY, Z_FIXED, Z_HUFFMAN_ONLY, Z_RLE}) {
        const std::string packed = gzip(sample(size), level, strategy);
        EXPECT_EQ(min_gzip_size(packed, UINT64_MAX), size) << level << " " << strategy;
        members += packed;
        total += size;
      }
    }
  }
  EXPECT_EQ(min_gzip_size(members, UINT64_MAX), total);
}

TEST(GzipSize, StopsOnceItHasEnough) {
  const std::uint64_t size = min_gzip_size(gzip(std::string(1'000'000, '\0'), 9, Z_RLE), 5000);
  EXPECT_GT(size, 5000);
  EXPECT_LE(size, 5000 + 258);
}

}  // namespace
}  // namespace strideguard::detail
