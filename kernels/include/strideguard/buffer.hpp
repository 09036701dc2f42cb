#pragma once

#include <cstdint>
#include <memory>

#include <strideguard/allocator.hpp>
#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// Uninitialised memory on the host or a GPU, aligned to 256 bytes. GPU memory is taken and given
/// back in the order of `stream`, which must outlive the buffer; neither step waits.
class Buffer {
 public:
  /// With no allocator, it uses current_allocator().
  Buffer(std::int64_t bytes, Device device, Stream stream = nullptr,
         Allocator* allocator = nullptr);

  void* data() const { return memory_.get(); }
  std::int64_t bytes() const { return memory_.get_deleter().bytes; }
  Device device() const { return memory_.get_deleter().device; }

  /// A contiguous view from the start of the buffer, which knows the buffer's extent.
  View view(Dtype dtype, const Dims& shape) const;

 private:
  struct Release {
    Allocator* allocator;
    std::int64_t bytes;
    Device device;
    Stream stream;
    void operator()(void* data) const noexcept;
  };

  std::unique_ptr<void, Release> memory_;
};

}  // namespace strideguard
