#pragma once

#include <functional>

#include <strideguard/allocator.hpp>

#include "binding.hpp"

namespace strideguard::python {

/// Memory from an array library, whose allocator knows its streams and graphs. scratch() gives the
/// Scratch that holds it until the call is over.
class LibraryAllocator final : public Allocator {
 public:
  explicit LibraryAllocator(std::function<nb::handle()> scratch) : scratch_(std::move(scratch)) {}

  void* allocate(std::int64_t bytes, Device, Stream) override {
    const nb::gil_scoped_acquire gil;
    return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(scratch_().attr("allocate")(bytes)));
  }
  void deallocate(void*, std::int64_t, Device, Stream) noexcept override {}
  bool is_capture_safe() const override { return true; }

 private:
  std::function<nb::handle()> scratch_;
};

}  // namespace strideguard::python
