#pragma once

#include <array>

#include "reduce/exact/host/tiling.hpp"

namespace strideguard::detail {

/// Presents the steps of a tiling as the blocks that the kernels take. It reads an input in place
/// if it can, and otherwise packs it into a buffer. Inputs of two dtypes are both widened to
/// float64. Each thread needs a reader of its own.
class BlockReader {
 public:
  BlockReader(const Reduction& reduction, const Tiling::Shape& shape, const TileKernels& kernels);

  /// The block is valid until the next call.
  TermBlock read(const Tiling::Step& step);

 private:
  /// Room for a packed block, and for one more vector. A dense run that is cut into pieces may end
  /// in one that is shorter than a vector, which is packed too. Blocks of such runs have few lines.
  struct alignas(tuning::cache_line_bytes) Buffer {
    std::array<double, tuning::host_packed_block + tuning::host_max_lanes> elements;
  };

  TermBlock::Input read_input(std::size_t input, const Tiling::Step& step);
  TermBlock::Input pack(std::size_t input, const Tiling::Step& step);

  const Reduction& reduction_;
  const Tiling::Shape& shape_;
  const TileKernels& kernels_;
  Dtype block_dtype_;
  std::array<Buffer, 2> buffers_;
};

}  // namespace strideguard::detail
