#pragma once

namespace strideguard::detail {

/// What a plan has to know about the GPU that will run it. The defaults are an H100's.
struct GpuTraits {
  bool float64_is_slow = false;
  int multiprocessors = 132;
  int shared_bytes = 228 << 10;  ///< Of one multiprocessor.
};

}  // namespace strideguard::detail
