#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "common/axes.hpp"

// The vector code of the host's copy. Axes have the operands of a CopyPlan.

namespace strideguard::detail {

/// Copies the words of two axes.
using CopyMatrix = void (*)(std::byte* destination, const std::byte* source, Axis<2> along,
                            Axis<2> down);

struct CopyKernels {
  const char* instruction_set;
  /// For a destination that is dense `along`, and a source that is dense `down`. Null if vectors
  /// are of no use to that matrix.
  CopyMatrix (*choose_transpose)(std::int64_t word_bytes, const Axis<2>& along,
                                 const Axis<2>& down);
  /// A memcpy that writes whole lines past the caches, and so need not read them first.
  void (*stream)(std::byte* destination, const std::byte* source, std::int64_t bytes);
  /// Orders what this thread has streamed before its later stores.
  void (*finish_streaming)();
};

/// Those that this processor can run, best first.
std::span<const CopyKernels> copy_kernels();

}  // namespace strideguard::detail
