#pragma once

#include <cstdint>

#include "reduce/exact/host/block_reader.hpp"

namespace strideguard::detail {

/// Whether the first pass can work. An emulator such as Valgrind may round to nearest whatever the
/// mode.
bool can_round_upwards();

/// The cheapest summation that is likely to settle this reduction's outputs.
HostSummation first_summation(const Reduction& reduction);

/// The host's first pass, which encloses the sums of a place block by block. The thread rounds to
/// nearest before and after each call. Each thread needs a pass of its own.
class BlockPass {
 public:
  BlockPass(const Reduction& reduction, const Tiling& tiling, const TileKernels& kernels);

  /// Sets codes() to the place's results, and returns whether all of them are settled.
  bool settle(const Tiling::Place& place, HostSummation summation);
  const TileCodes& codes() const { return codes_; }

  /// The compensated sums of a place over some steps. They last until the next call.
  const TileSums& totals(const Tiling::Place& place, std::int64_t begin, std::int64_t end,
                         HostSummation summation);
  /// Adds the first `count` of such sums to other totals, or sets those if `is_first`.
  void merge(const TileSums& part, int count, bool is_first, TileSums& totals) const;

 private:
  /// The thread must round upwards.
  void sum_steps(const Tiling::Place& place, std::int64_t begin, std::int64_t end,
                 HostSummation summation);

  const Tiling& tiling_;
  const TileKernels& kernels_;
  FloatFormat format_;
  std::int64_t steps_per_fold_;
  BlockReader reader_;
  TileSums sums_;
  TileSums totals_;
  TileCodes codes_;
};

}  // namespace strideguard::detail
