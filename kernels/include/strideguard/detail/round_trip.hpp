#pragma once

#include <cstdint>
#include <memory>

#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard::detail {

/// The copies between a tensor and its stand-in, planned once for all tensors of those layouts. On
/// a small tensor, planning a copy takes a fifth as long as launching it. Each step puts its
/// addresses into the plans, so only one thread at a time may take one.
class RoundTrip {
 public:
  /// The memory of one trip. The original lies as far past a multiple of 16 bytes as the one that
  /// was planned for, and the others at such multiples.
  struct Memory {
    void* original = nullptr;
    void* copy = nullptr;
    void* baseline = nullptr;  ///< It is laid out as the copy is.
  };

  /// The views have one shape and dtype, have elements, and have no lazy bit. The copy's address is
  /// not used, and its strides are positive.
  RoundTrip(Device device, const View& original, const View& copy, bool has_baseline);

  /// Fills the copy, and the baseline if there is one. A small tensor takes one launch for both.
  void copy_in(const Memory& memory, Stream stream) const;
  /// Stores the copy in the original. With a baseline it stores only what differs from that.
  void write_back(const Memory& memory, Stream stream) const;

 private:
  struct Plans;
  std::shared_ptr<Plans> plans_;
};

}  // namespace strideguard::detail
