#pragma once

#include <cstdint>

#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard::detail {

/// Tells the host whether the bits of a copy differ from those of its baseline. On a GPU it is one
/// kernel, which stores its answers in the host's memory, so that no copy has to fetch them.
class Comparison {
 public:
  /// Queues the kernel on a stream that is not being captured. Both blocks are aligned to 16 bytes.
  /// Later work on the stream may reuse their memory.
  Comparison(Device device, const void* copy, const void* baseline, std::int64_t bytes,
             Stream stream);
  Comparison(const Comparison&) = delete;
  Comparison& operator=(const Comparison&) = delete;

  /// Waits for the GPU. It may be called once. If it is not, a page of pinned memory is lost.
  bool finds_changes();

 private:
  Stream stream_;
  bool differs_ = false;
  std::uint32_t* answers_ = nullptr;  ///< One for each block.
  int blocks_ = 0;
};

}  // namespace strideguard::detail
