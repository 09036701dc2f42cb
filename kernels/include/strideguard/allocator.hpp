#pragma once

#include <cstdint>

#include <strideguard/gpu.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// Where staging and scratch memory come from. Several threads may call it at once.
class Allocator {
 public:
  static constexpr std::int64_t alignment = 256;

  virtual ~Allocator() = default;

  /// Memory with that alignment, usable in the order of `stream`. Throws if there is none.
  virtual void* allocate(std::int64_t bytes, Device device, Stream stream) = 0;
  /// Work that uses the memory may still be queued on `stream`.
  virtual void deallocate(void* data, std::int64_t bytes, Device device,
                          Stream stream) noexcept = 0;
  /// Whether memory that is taken and given back during a graph capture stays the graph's.
  virtual bool is_capture_safe() const { return false; }
};

/// The heap on the host, and on each GPU a stream-ordered pool. It is capture-safe.
Allocator& default_allocator();

Allocator& current_allocator();
/// Null restores the default. An allocator must outlive all that it has handed out.
void set_allocator(Allocator* allocator);

/// Hands out the caller's own memory, for work on one stream at a time. The caller keeps that
/// memory for as long as any graph that was captured with it.
class Workspace final : public Allocator {
 public:
  /// `memory` is contiguous, and of any dtype.
  explicit Workspace(const View& memory);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Throws Error, with the size that it would take, if too little is left.
  void* allocate(std::int64_t bytes, Device device, Stream stream) override;
  void deallocate(void* data, std::int64_t bytes, Device device, Stream stream) noexcept override;
  bool is_capture_safe() const override { return true; }

 private:
  View memory_;
  std::int64_t used_ = 0;
  std::int64_t blocks_ = 0;
};

}  // namespace strideguard
