#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include <strideguard/detail/backend.hpp>

// What CUDA says of each function on each GPU, asked once.

namespace strideguard::detail {

struct GpuFunction {
  const void* address = nullptr;
  int gpu = 0;
  LaunchLimits limits{};
  const char* name = nullptr;
  std::uint64_t serial = next_serial();
  /// What it can be launched with so far. Beyond these, it needs an opt-in.
  mutable std::atomic<std::int64_t> allowed_shared_bytes = 0;
  mutable std::atomic<std::int64_t> allowed_cluster_blocks = 8;
};

/// In front of a map under a lock. What it points to is never freed.
inline constinit std::array<std::atomic<const GpuFunction*>, 512> function_cache{};

inline std::atomic<const GpuFunction*>& cache_slot(const void* address, int gpu) {
  constexpr std::uint64_t golden_ratio = 0x9E37'79B9'7F4A'7C15;
  const std::uint64_t hash = (reinterpret_cast<std::uintptr_t>(address) + gpu) * golden_ratio;
  return function_cache[(hash >> 32) % function_cache.size()];
}

[[gnu::cold]] const GpuFunction& look_up_function(const void* address, int gpu);

/// `gpu` is the current one.
inline const GpuFunction& gpu_function(const void* address, int gpu) {
  const GpuFunction* known = cache_slot(address, gpu).load(std::memory_order_acquire);
  const bool hit = known != nullptr && known->address == address && known->gpu == gpu;
  return hit ? *known : look_up_function(address, gpu);
}

/// For a function that is loaded at run time, from this PTX or fatbin.
void remember_image(const void* address, std::shared_ptr<const std::string> image);

CodeSource code_source_of(const void* address);

/// Before a function is unloaded, since another may then get its address.
void forget_function(const void* address) noexcept;

/// Lets it have all the shared memory, or the largest clusters, if this launch needs that.
void opt_in(const GpuFunction& function, const LaunchConfig& config);

}  // namespace strideguard::detail
