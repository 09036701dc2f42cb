#pragma once

#include <bit>
#include <cstddef>

#include "copy/gpu/codes.hpp"

namespace strideguard::detail {

/// Shared memory by the GPU's own 32-bit addresses, which spare each load the sum with its start.
/// The loads are PTX, since nvcc 13.0 can hang on a pointer that is made from such an address.
class SharedMemory {
 public:
  STRIDEGUARD_HOST_DEVICE explicit SharedMemory(std::byte* start) : start_(start) {}

  STRIDEGUARD_HOST_DEVICE int address(int offset) const {
#ifdef __CUDA_ARCH__
    offset += static_cast<int>(__cvta_generic_to_shared(start_));
#endif
    return offset;
  }

  template <int WordBytes>
  STRIDEGUARD_HOST_DEVICE Code<WordBytes> load_code(int address) const {
    Code<WordBytes> code{};
#ifdef __CUDA_ARCH__
    if constexpr (WordBytes == 1) {
      asm volatile("ld.shared.u8 %0, [%1];" : "=r"(code) : "r"(address));
    } else if constexpr (WordBytes == 2) {
      asm volatile("ld.shared.u16 %0, [%1];" : "=r"(code) : "r"(address));
    } else if constexpr (WordBytes == 4) {
      asm volatile("ld.shared.u32 %0, [%1];" : "=r"(code) : "r"(address));
    } else if constexpr (WordBytes == 8) {
      asm volatile("ld.shared.u64 %0, [%1];" : "=l"(code) : "r"(address));
    } else {
      auto& lanes = code.lanes;
      asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(lanes[0]), "=r"(lanes[1]), "=r"(lanes[2]), "=r"(lanes[3])
                   : "r"(address));
    }
#else
    if constexpr (WordBytes < lane_bytes) {
      code = detail::load<typename Word<WordBytes>::Lane>(start_ + address);
    } else {
      code = detail::load<Code<WordBytes> >(start_ + address);
    }
#endif
    return code;
  }

  template <class T>
  STRIDEGUARD_HOST_DEVICE T load(int address) const {
    const Code<sizeof(T)> code = load_code<sizeof(T)>(address);
    if constexpr (sizeof(T) < lane_bytes) {
      return std::bit_cast<T>(static_cast<Word<sizeof(T)>::Lane>(code));
    } else {
      return std::bit_cast<T>(code);
    }
  }

  /// Starts to copy a vector here, by way of the L1 cache. Without that cache, each quarter of a
  /// warp and each row of shared memory would ask the L2 cache again for the same line.
  STRIDEGUARD_HOST_DEVICE void start_staging(int address, const std::byte* vector) const {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" : : "r"(address), "l"(vector));
#else
    store(start_ + (address - this->address(0)), detail::load<Word<tuning::vector_bytes> >(vector));
#endif
  }

 private:
  std::byte* start_;
};

}  // namespace strideguard::detail
