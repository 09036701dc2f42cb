#pragma once

#include <cstdint>
#include <string>

namespace strideguard {

/// Where memory lives, or where code runs.
struct Device {
  enum class Kind : std::uint8_t { host, cuda, managed };

  Kind kind = Kind::host;
  int index = 0;  ///< The GPU's ordinal, for Kind::cuda.

  static constexpr Device host() { return {}; }
  static constexpr Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  /// CUDA managed memory, which the host and every GPU can reach.
  static constexpr Device managed() { return {Kind::managed, 0}; }

  constexpr bool operator==(const Device&) const = default;
};

/// "host", "cuda:1" or "managed"
inline std::string to_string(Device device) {
  if (device.kind == Device::Kind::cuda) return "cuda:" + std::to_string(device.index);
  return device.kind == Device::Kind::host ? "host" : "managed";
}

}  // namespace strideguard
