#pragma once

#include <atomic>
#include <cstdint>

#include <strideguard/allocator.hpp>

namespace strideguard::testing {

/// The default allocator, counted. Unlike that, it does not say that it is capture-safe.
class CountingAllocator : public Allocator {
 public:
  void* allocate(std::int64_t bytes, Device device, Stream stream) override {
    void* data = default_allocator().allocate(bytes, device, stream);
    ++allocations;
    live_bytes += bytes;
    last_stream = stream;
    return data;
  }

  void deallocate(void* data, std::int64_t bytes, Device device, Stream stream) noexcept override {
    live_bytes -= bytes;
    default_allocator().deallocate(data, bytes, device, stream);
  }

  std::atomic<int> allocations = 0;
  std::atomic<std::int64_t> live_bytes = 0;
  std::atomic<Stream> last_stream = nullptr;
};

}  // namespace strideguard::testing
