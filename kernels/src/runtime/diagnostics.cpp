#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <string_view>

#include <strideguard/detail/launch_record.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/diagnostics.hpp>

namespace strideguard {
namespace {

using detail::concat;
constexpr auto relaxed = std::memory_order_relaxed;

constinit std::optional<bool> synchronous;  ///< Under process_mutex().

bool mode_from_environment() {
  const char* variable = std::getenv("STRIDEGUARD_SYNC");
  const std::string_view value = variable != nullptr ? variable : "";
  if (value.empty() || value == "0" || value == "1") return value == "1";
  throw InvalidArgument(
      concat("STRIDEGUARD_SYNC is ", detail::excerpt(value), "; it must be 0 or 1"));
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

constinit detail::LaunchHistory detail::launch_history{};

std::string recent_launches() {
  std::string text;
  const detail::LaunchHistory& ring = detail::launch_history;
  const std::uint64_t count = ring.count.load(relaxed);
  for (std::size_t i = 0; i < ring.slots.size(); ++i) {
    const auto& slot = ring.slots[(count + i) % ring.slots.size()];
    const detail::LaunchRecord launch{slot.kernel.load(std::memory_order_acquire),
                                      slot.file.load(relaxed), slot.line.load(relaxed),
                                      slot.stream.load(relaxed)};
    if (launch.kernel == nullptr) continue;
    text += concat(text.empty() ? "" : "\n", "  ", launch, " on ", stream_text(launch.stream));
  }
  return text;
}

void set_synchronous(bool on) {
  const std::scoped_lock lock(detail::process_mutex());
  synchronous = on;
  detail::launch_history.is_asynchronous.store(!on, relaxed);
}

bool is_synchronous() {
  const std::scoped_lock lock(detail::process_mutex());
  if (!synchronous) synchronous = mode_from_environment();
  detail::launch_history.is_asynchronous.store(!*synchronous, relaxed);
  return *synchronous;
}

}  // namespace strideguard
