#pragma once

#include <strideguard/allocator.hpp>

#include "binding.hpp"

namespace strideguard::python {

/// Memory from an array library, whose allocator knows its streams and graphs. allocate(bytes)
/// gives an address, and Python holds the memory until the call is over.
class LibraryAllocator final : public Allocator {
 public:
  explicit LibraryAllocator(nb::handle allocate) : allocate_(allocate) {}

  void* allocate(std::int64_t bytes, Device, Stream) override {
    const nb::gil_scoped_acquire gil;
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(allocate_(bytes)));
  }
  void deallocate(void*, std::int64_t, Device, Stream) noexcept override {}
  bool is_capture_safe() const override { return true; }

 private:
  nb::handle allocate_;
};

}  // namespace strideguard::python
