#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include <strideguard/gpu.hpp>

namespace strideguard::detail {

/// Its texts must last as long as the process.
struct LaunchRecord {
  const char* kernel;
  const char* file;  ///< Null for strideguard's own kernels.
  int line;
  Stream stream;
};

/// "add (train.cu:88)"
std::string to_string(const LaunchRecord& launch);

/// What every launch reads and writes, in as few cache lines as can be.
struct alignas(64) LaunchHistory {
  /// A reader that races with a launch may see parts of two records, each of them valid.
  struct Slot {
    std::atomic<const char*> kernel;
    std::atomic<const char*> file;
    std::atomic<int> line;
    std::atomic<Stream> stream;
  };

  /// Set once the mode is known to be asynchronous, which spares a launch is_synchronous().
  std::atomic<bool> is_asynchronous;
  std::atomic<std::uint32_t> count;
  alignas(32) std::array<Slot, 8> slots;
};
extern constinit LaunchHistory launch_history;

/// Keeps it for recent_launches(). Two threads may take one slot in the same nanosecond, which
/// matters less than what a locked increment would cost every launch.
inline void remember(const LaunchRecord& launch) {
  constexpr auto relaxed = std::memory_order_relaxed;
  const std::uint32_t count = launch_history.count.load(relaxed);
  launch_history.count.store(count + 1, relaxed);
  LaunchHistory::Slot& slot = launch_history.slots[count % launch_history.slots.size()];
  slot.file.store(launch.file, relaxed);
  slot.line.store(launch.line, relaxed);
  slot.stream.store(launch.stream, relaxed);
  slot.kernel.store(launch.kernel, std::memory_order_release);
}

}  // namespace strideguard::detail
