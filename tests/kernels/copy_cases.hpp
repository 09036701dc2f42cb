#pragma once

#include "support/backends.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {

using Bytes = std::vector<std::uint8_t>;

inline Placement dense(const Dims& shape) {
  return {shape, contiguous_strides(shape), 0, paper(shape).count()};
}

/// What a long source holds at each position. No shift of a plausible length leaves it alike.
inline std::uint8_t byte_at(std::uint64_t position) {
  return static_cast<std::uint8_t>((position ^ position >> 13) * 0x9E37'79B9'7F4A'7C15 >> 56);
}

inline Dtype random_element(Random& random) {
  return random.pick(
      {Dtype::int8, Dtype::float16, Dtype::float32, Dtype::int64, Dtype::complex128});
}

/// Calls run(destination, source), and compares the whole storage with a naive loop's, so the bytes
/// between elements count too. The source's storage ends at its last byte, for the sanitizers'
/// sake.
template <class Run>
void expect_like_a_loop(Random& random, Device device, Dtype dtype, const Placement& to,
                        const Placement& from, const Run& run) {
  const std::int64_t size = info(dtype).size;
  const std::int64_t to_skew = random.one_in(6) ? random.between(0, size - 1) : 0;
  const std::int64_t from_skew = random.one_in(6) ? random.between(0, size - 1) : 0;
  const std::vector<std::int64_t> targets = to.positions();
  const std::vector<std::int64_t> origins = from.positions();
  const Bytes source_bytes = random.bytes((std::ranges::max(origins) + 1) * size + from_skew);
  Bytes expected = random.bytes((to.storage + 1) * size);
  const Memory source_memory(source_bytes, device);
  const Memory destination_memory(expected, device);
  const View source =
      source_memory.view_as(dtype, from.shape, from.strides, from.offset * size + from_skew);
  const View destination =
      destination_memory.view_as(dtype, to.shape, to.strides, to.offset * size + to_skew);

  for (std::size_t i = 0; i < targets.size(); ++i) {
    std::copy_n(&source_bytes[origins[i] * size + from_skew], size,
                &expected[targets[i] * size + to_skew]);
  }
  run(destination, source);
  EXPECT_TRUE(destination_memory.read() == expected)
      << to_string(destination) << " from " << to_string(source);
}

}  // namespace strideguard::testing
