#pragma once

#include "copy/host/simd.hpp"
#include "copy/host/tiling.hpp"

namespace strideguard::detail {

/// Copies tiles by way of a buffer that stays in the cache. Each side's memory is then walked in
/// its own order, and each line is fetched once, even where pitches are powers of two. It is for a
/// plan whose sides have their axes in different orders.
void copy_buffered(const CopyTiling& tiling, const CopyKernels& kernels, int threads, bool streams);

}  // namespace strideguard::detail
