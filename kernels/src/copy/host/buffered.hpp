#pragma once

#include <cstdint>
#include <vector>

#include "copy/host/simd.hpp"
#include "copy/host/tiling.hpp"

namespace strideguard::detail {

/// Copies tiles by way of a buffer that stays in the cache. Each side's memory is then walked in
/// its own order, and each line is fetched once, even where pitches are powers of two.
class StagedCopy {
 public:
  /// For a plan whose sides have their axes in different orders.
  StagedCopy(const CopyPlan& plan, const CopyTiling& tiling, const CopyKernels& kernels,
             bool streams);

  /// Threads may call this at once, for different tiles.
  void copy_tiles(std::int64_t begin, std::int64_t end) const;

 private:
  const CopyTiling& tiling_;
  const CopyKernels& kernels_;
  std::int64_t word_bytes_;
  bool streams_;
  std::vector<std::int64_t> buffer_strides_;
  std::int64_t buffer_bytes_;
};

}  // namespace strideguard::detail
