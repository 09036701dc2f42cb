#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "common/portable.hpp"

// Aligned loads and stores. On the device, memcpy would move single bytes.

namespace strideguard::detail {

static_assert(std::endian::native == std::endian::little);

template <class T>
STRIDEGUARD_HOST_DEVICE T load(const std::byte* address) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(address);
#else
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
#endif
}

/// For 8 or 16 bytes that nothing else in the block reads, and so need no room in the L1 cache.
template <class T>
STRIDEGUARD_HOST_DEVICE T load_once(const std::byte* address) {
#ifdef __CUDA_ARCH__
  std::array<std::uint32_t, sizeof(T) / sizeof(std::uint32_t)> lanes;
  if constexpr (lanes.size() == 2) {
    asm volatile("ld.global.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
                 : "=r"(lanes[0]), "=r"(lanes[1])
                 : "l"(address));
  } else {
    static_assert(lanes.size() == 4);
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(lanes[0]), "=r"(lanes[1]), "=r"(lanes[2]), "=r"(lanes[3])
                 : "l"(address));
  }
  return std::bit_cast<T>(lanes);
#else
  return load<T>(address);
#endif
}

template <class T>
STRIDEGUARD_HOST_DEVICE void store(std::byte* address, T value) {
#ifdef __CUDA_ARCH__
  *reinterpret_cast<T*>(address) = value;
#else
  std::memcpy(address, &value, sizeof(T));
#endif
}

/// Of 2, 4 or 8 bytes.
STRIDEGUARD_HOST_DEVICE std::uint64_t load_word(const std::byte* address, int bytes) {
  if (bytes == 4) return load<std::uint32_t>(address);
  return bytes == 2 ? load<std::uint16_t>(address) : load<std::uint64_t>(address);
}

STRIDEGUARD_HOST_DEVICE void store_word(std::byte* address, int bytes, std::uint64_t code) {
  if (bytes == 2) store(address, static_cast<std::uint16_t>(code));
  if (bytes == 4) store(address, static_cast<std::uint32_t>(code));
  if (bytes == 8) store(address, code);
}

}  // namespace strideguard::detail
