#include <atomic>
#include <new>

#include <strideguard/allocator.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>

#include "common/executors.hpp"

namespace strideguard {
namespace {

using detail::concat;

class DefaultAllocator final : public Allocator {
 public:
  void* allocate(std::int64_t bytes, Device device, Stream stream) override {
    return device == Device::host() ? operator new(bytes, std::align_val_t{alignment})
                                    : detail::allocate_on_gpu(bytes, device.index, stream);
  }

  void deallocate(void* data, std::int64_t, Device device, Stream stream) noexcept override {
    if (device == Device::host()) {
      operator delete(data, std::align_val_t{alignment});
    } else {
      detail::free_on_gpu(data, stream);
    }
  }

  bool is_capture_safe() const override { return true; }  // They become nodes of the graph.
};

std::atomic<Allocator*> replacement = nullptr;

}  // namespace

Allocator& default_allocator() {
  static constinit detail::ProcessState<DefaultAllocator> allocator;
  return *allocator.locked().value;
}

Allocator& current_allocator() {
  Allocator* allocator = replacement.load();
  return allocator != nullptr ? *allocator : default_allocator();
}

void set_allocator(Allocator* allocator) { replacement.store(allocator); }

Workspace::Workspace(const View& memory) : memory_(memory) {
  if (!memory.is_contiguous() || memory.is_read_only() || !memory.is_in_bounds()) {
    throw InvalidArgument(
        concat("a workspace must be contiguous, writable and in bounds, unlike ", memory));
  }
}

void* Workspace::allocate(std::int64_t bytes, Device device, Stream) {
  if (memory_.device() != device && memory_.device() != Device::managed()) {
    throw InvalidArgument(
        concat("the workspace is on ", memory_.device(), ", and the work on ", device));
  }
  const std::scoped_lock lock(detail::process_mutex());
  const auto padding = static_cast<std::int64_t>(-(memory_.address() + used_) % alignment);
  const std::int64_t start = used_ + padding;
  if (bytes > memory_.bytes() - start) {
    throw Error(concat("the workspace has ", memory_.bytes(),
                       " bytes, and the work needs at least ",
                       static_cast<std::uint64_t>(start) + bytes));
  }
  used_ = start + bytes;
  ++blocks_;
  return static_cast<char*>(memory_.data()) + start;
}

void Workspace::deallocate(void*, std::int64_t, Device, Stream) noexcept {
  const std::scoped_lock lock(detail::process_mutex());
  if (--blocks_ == 0) used_ = 0;
}

}  // namespace strideguard
