#pragma once

#include <cstdint>

/// The memory that the stand-in driver knows of. The host can read none of it.
namespace strideguard::testing::old_driver {

inline constexpr std::uintptr_t gpu_address = 0x1000;
inline constexpr std::uintptr_t gpu_bytes = 256;
inline constexpr int gpu_ordinal = 1;
inline constexpr std::uintptr_t managed_address = 0x2000;

}  // namespace strideguard::testing::old_driver
