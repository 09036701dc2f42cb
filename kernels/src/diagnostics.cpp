#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include <strideguard/detail/launch_record.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/diagnostics.hpp>

namespace strideguard {
namespace {

using detail::concat;
constexpr auto relaxed = std::memory_order_relaxed;

/// A reader that races with a launch may see parts of two records, each of them valid.
struct Slot {
  std::atomic<const char*> kernel;
  std::atomic<const char*> file;
  std::atomic<int> line;
  std::atomic<Stream> stream;
};

struct alignas(64) Ring {
  std::atomic<std::uint64_t> count;
  std::array<Slot, 8> slots;
};
constinit Ring ring{};

std::atomic<bool>& synchronous() {
  static std::atomic<bool> on = [] {
    const char* variable = std::getenv("STRIDEGUARD_SYNC");
    const std::string_view value = variable != nullptr ? variable : "";
    if (value.empty() || value == "0" || value == "1") return value == "1";
    throw InvalidArgument(concat("STRIDEGUARD_SYNC is ", detail::printable(detail::excerpt(value)),
                                 "; it must be 0 or 1"));
  }();
  return on;
}

std::string stream_text(Stream stream) {
  if (stream == nullptr) return "the default stream";
  std::array<char, 16> digits{};
  const auto written =
      std::to_chars(digits.begin(), digits.end(), reinterpret_cast<std::uintptr_t>(stream), 16);
  return concat("stream 0x", std::string_view(digits.begin(), written.ptr));
}

}  // namespace

std::string detail::to_string(const LaunchRecord& launch) {
  if (launch.file == nullptr) return launch.kernel;
  return printable(concat(launch.kernel, " (", line_text(launch.file, launch.line), ")"));
}

void detail::remember(const LaunchRecord& launch) {
  Slot& slot = ring.slots[ring.count.fetch_add(1, relaxed) % ring.slots.size()];
  slot.file.store(launch.file, relaxed);
  slot.line.store(launch.line, relaxed);
  slot.stream.store(launch.stream, relaxed);
  slot.kernel.store(launch.kernel, std::memory_order_release);
}

std::string recent_launches() {
  std::string text;
  const std::uint64_t count = ring.count.load(relaxed);
  for (std::size_t i = 0; i < ring.slots.size(); ++i) {
    const Slot& slot = ring.slots[(count + i) % ring.slots.size()];
    const detail::LaunchRecord launch{slot.kernel.load(std::memory_order_acquire),
                                      slot.file.load(relaxed), slot.line.load(relaxed),
                                      slot.stream.load(relaxed)};
    if (launch.kernel == nullptr) continue;
    text += concat(text.empty() ? "" : "\n", "  ", launch, " on ", stream_text(launch.stream));
  }
  return text;
}

void set_synchronous(bool on) { synchronous().store(on, relaxed); }

bool is_synchronous() { return synchronous().load(relaxed); }

}  // namespace strideguard
