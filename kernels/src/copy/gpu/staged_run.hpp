#pragma once

#include <cstddef>

#include "copy/gpu/cell.hpp"

namespace strideguard::detail {

/// One thread's share in copying the bytes from `begin` to before `end` to shared memory, where
/// `staged` is aligned like `source`. It fills the vectors at both ends up with zeros.
template <int WordBytes>
STRIDEGUARD_HOST_DEVICE void stage_run(std::byte* staged, const std::byte* source, int begin,
                                       int end, int thread) {
  constexpr int cell_bytes = tuning::vector_bytes;
  STRIDEGUARD_NO_UNROLL
  for (int byte = begin - misalignment(source + begin, cell_bytes) + thread * cell_bytes;
       byte < end; byte += tuning::block_threads * cell_bytes) {
    auto* const cell = reinterpret_cast<Word<cell_bytes>*>(staged + byte);
    if (byte >= begin && byte + cell_bytes <= end) {
      start_staging(cell, source + byte);
    } else {
      *cell = load_part<WordBytes, cell_bytes>(source + byte, begin - byte, end - byte);
    }
  }
  finish_staging();
}

}  // namespace strideguard::detail
