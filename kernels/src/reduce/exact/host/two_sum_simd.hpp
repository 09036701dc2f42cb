#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <strideguard/dtype.hpp>

#include "common/host_tuning.hpp"
#include "reduce/exact/enclosure.hpp"

// The host's first pass for any dtypes and strides. It rounds to nearest, and measures what that
// loses.

namespace strideguard::detail {

using Tile = std::array<double, tuning::host_tile>;

/// A tile of running sums. Each true sum is high + low, but for errors whose magnitudes were added
/// up in `lost`.
struct alignas(64) TileSums {
  /// Doubling covers the rounding of `lost` itself, over fewer than 2^52 additions.
  OffsetInterval enclosure(int i) const {
    return {high[i], {add_down(low[i], -2 * lost[i]), add_up(low[i], 2 * lost[i])}};
  }

  Tile high;
  Tile low;
  Tile lost;
};

enum class TilePrecision : std::uint8_t {
  one_word,          ///< `low` stays zero. Products must be exact as doubles,
  two_words,         ///< and so must these.
  rounded_products,  ///< Two words, for any products.
};

/// Each works on whole vectors: `count` is rounded up, and widen() pads with zeros to match.
struct TileKernels {
  const char* instruction_set;
  /// Returns the values: in `tile`, or where they are if they need no change.
  const double* (*widen)(const std::byte* first, std::int64_t stride, Dtype dtype, int count,
                         Tile& tile);
  void (*clear)(TileSums& sums, int count);
  /// sums[i] += x[i] * y[i], or x[i] if `y` is null.
  void (*add)(TileSums& sums, const double* x, const double* y, int count, TilePrecision precision);
  /// Adds the first `count` sums, a power of two, into sums[0].
  void (*fold)(TileSums& sums, int count, TilePrecision precision);
};

/// Those that this processor can run, best first.
std::span<const TileKernels> tile_kernels();

}  // namespace strideguard::detail
