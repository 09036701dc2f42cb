#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

#include <strideguard/view.hpp>

// Random layouts, and the naive walk that is their oracle.

namespace strideguard::testing {

/// STRIDEGUARD_THOROUGH asks for the full number of cases, where a quick share is the rule.
inline bool is_thorough() { return std::getenv("STRIDEGUARD_THOROUGH") != nullptr; }

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// From low to high, both included. Not a std distribution, so that seeds mean the same
  /// everywhere.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool one_in(int chances) { return between(1, chances) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  template <class T>
  void shuffle(std::vector<T>& values) {
    for (std::int64_t i = std::ssize(values) - 1; i > 0; --i) {
      std::swap(values[i], values[between(0, i)]);
    }
  }
  std::vector<std::uint8_t> bytes(std::int64_t count) {
    std::vector<std::uint8_t> values(count);
    for (std::uint8_t& value : values) value = static_cast<std::uint8_t>(bits());
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

/// Where a view's elements lie in a storage. All of it counts elements.
struct Placement {
  Dims shape;
  Dims strides;
  std::int64_t offset = 0;
  std::int64_t storage = 0;

  /// The position of each element, in row-major order of its indices.
  std::vector<std::int64_t> positions() const {
    std::vector<std::int64_t> all{offset};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      std::vector<std::int64_t> longer;
      for (const std::int64_t start : all) {
        for (std::int64_t i = 0; i < shape[axis]; ++i) longer.push_back(start + i * strides[axis]);
      }
      all = std::move(longer);
    }
    return all;
  }
};

/// Up to `most` elements, with sizes on both sides of a vector, a warp and a tile.
inline Dims random_shape(Random& random, int rank, std::int64_t most) {
  std::vector<std::int64_t> sizes;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size =
        rank > 5 ? random.between(1, 3) : random.pick({1, 2, 3, 4, 7, 8, 16, 17, 33, 64, 65, 130});
    sizes.push_back(std::min(size, most));
    most /= sizes.back();
  }
  random.shuffle(sizes);
  return sizes;
}

/// Permuted, padded, stepped and reversed at random; broadcast too unless it is to be written.
inline Placement random_placement(Random& random, const Dims& shape, bool writable) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (random.one_in(2)) random.shuffle(order);

  Placement placement{shape, shape, random.pick({0, 0, 1, 3, 8})};
  std::int64_t stride = random.one_in(6) ? random.between(2, 3) : 1;
  const std::int64_t margin = placement.offset + 2;
  for (const std::size_t axis : order) {
    if (!writable && random.one_in(8)) {
      placement.strides[axis] = 0;
      continue;
    }
    const std::int64_t size = std::max<std::int64_t>(shape[axis], 1);
    const bool reversed = random.one_in(8);
    placement.strides[axis] = size == 1 ? random.between(-9, 99) : reversed ? -stride : stride;
    if (reversed) placement.offset += (size - 1) * stride;
    stride = stride * size + (random.one_in(4) ? random.pick({1, 5, 16}) : 0);
  }
  placement.storage = stride + margin;
  return placement;
}

/// A view at a made-up address, for code that reads metadata only.
inline View paper(const Dims& shape, const Dims& strides, Dtype dtype = Dtype::float32,
                  std::uintptr_t address = 1 << 20) {
  return {reinterpret_cast<void*>(address), dtype, shape, strides, Device::host()};
}
inline View paper(const Dims& shape) { return paper(shape, contiguous_strides(shape)); }

}  // namespace strideguard::testing
