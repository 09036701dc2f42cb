#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "copy/gpu/cell.hpp"

// A code is the bits of one word, in whole registers. A thread gathers codes one by one, and puts
// them side by side to store them.

namespace strideguard::detail {

template <int WordBytes>
using Code = std::conditional_t<WordBytes <= lane_bytes, std::uint32_t,
                                std::conditional_t<WordBytes == 8, std::uint64_t, Word<16>>>;

template <int WordBytes, std::size_t Count>
using Codes = std::array<Code<WordBytes>, Count>;

/// The low bytes of each code, which must fill whole lanes.
template <int WordBytes, std::size_t Count>
STRIDEGUARD_HOST_DEVICE auto side_by_side(const Codes<WordBytes, Count>& codes) {
  std::array<std::uint32_t, Count * WordBytes / lane_bytes> lanes;
  STRIDEGUARD_UNROLL
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if constexpr (WordBytes == 1) {
      lanes[i] = pick_bytes(pick_bytes(codes[4 * i], codes[4 * i + 1], 0x40),
                            pick_bytes(codes[4 * i + 2], codes[4 * i + 3], 0x40), 0x5410);
    } else if constexpr (WordBytes == 2) {
      lanes[i] = pick_bytes(codes[2 * i], codes[2 * i + 1], 0x5410);
    } else if constexpr (WordBytes == 4) {
      lanes[i] = codes[i];
    } else if constexpr (WordBytes == 8) {
      lanes[i] = static_cast<std::uint32_t>(codes[i / 2] >> 32 * (i % 2));
    } else {
      lanes[i] = codes[i / 4].lanes[i % 4];
    }
  }
  return lanes;
}

template <int WordBytes, std::size_t Count>
STRIDEGUARD_HOST_DEVICE Word<WordBytes> word_at(const std::array<std::uint32_t, Count>& lanes,
                                                int index) {
  Word<WordBytes> word;
  STRIDEGUARD_UNROLL
  for (int i = 0; i < static_cast<int>(word.lanes.size()); ++i) {
    const int byte = index * WordBytes + i * lane_bytes;
    word.lanes[i] =
        static_cast<Word<WordBytes>::Lane>(lanes[byte / lane_bytes] >> 8 * (byte % lane_bytes));
  }
  return word;
}

/// Keeps a value in a register, where the compiler would work it out again in each round of a loop.
template <class Integer>
STRIDEGUARD_HOST_DEVICE Integer computed_once(Integer value) {
#ifdef __CUDA_ARCH__
  asm volatile("" : "+r"(value));
#endif
  return value;
}

/// Puts word i of a cell in the place of word i xor `turn`.
template <int WordBytes, int CellBytes>
class Turn {
 public:
  STRIDEGUARD_HOST_DEVICE explicit Turn(int turn) : turn_(turn) {
    const unsigned flips = 0x1111U * WordBytes * turn;
    choices_ = {computed_once(0x3210 ^ flips), computed_once(0x7654 ^ flips)};
  }

  STRIDEGUARD_HOST_DEVICE Word<CellBytes> operator()(Word<CellBytes> cell) const {
    if constexpr (WordBytes < CellBytes && CellBytes < tuning::vector_bytes) {
      const Word<CellBytes> before = cell;
      STRIDEGUARD_UNROLL
      for (unsigned i = 0; i < cell.lanes.size(); ++i) {
        cell.lanes[i] = pick_bytes(before.lanes.front(), before.lanes.back(), choices_[i]);
      }
    } else if constexpr (WordBytes < CellBytes) {
      constexpr int word_lanes = WordBytes / lane_bytes;
      STRIDEGUARD_UNROLL
      for (int bit = 1; bit < CellBytes / WordBytes; bit *= 2) {
        const Word<CellBytes> before = cell;
        STRIDEGUARD_UNROLL
        for (int i = 0; i < CellBytes / lane_bytes; ++i) {
          cell.lanes[i] = (turn_ & bit) != 0 ? before.lanes[i ^ bit * word_lanes] : before.lanes[i];
        }
      }
    }
    return cell;
  }

 private:
  int turn_;
  std::array<unsigned, 2> choices_;
};

/// Stores a cell to global memory if it exists. The compiler would branch around the work that
/// makes the cell, and would not know which memory a pointer from a list leads to.
template <std::size_t CellBytes>
STRIDEGUARD_HOST_DEVICE void store_if(bool exists, std::byte* address,
                                      const Word<CellBytes>& cell) {
#ifdef __CUDA_ARCH__
#define STRIDEGUARD_STORE_IF(store, ...)                               \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p " store "; }" \
               :                                                       \
               : "r"(int{exists}), "l"(address), __VA_ARGS__)
  const auto& lanes = cell.lanes;
  if constexpr (CellBytes == 4) {
    STRIDEGUARD_STORE_IF("st.global.b32 [%1], %2", "r"(lanes[0]));
  } else if constexpr (CellBytes == 8) {
    STRIDEGUARD_STORE_IF("st.global.v2.b32 [%1], {%2, %3}", "r"(lanes[0]), "r"(lanes[1]));
  } else {
    STRIDEGUARD_STORE_IF("st.global.v4.b32 [%1], {%2, %3, %4, %5}", "r"(lanes[0]), "r"(lanes[1]),
                         "r"(lanes[2]), "r"(lanes[3]));
  }
#undef STRIDEGUARD_STORE_IF
#else
  if (exists) store(address, cell);
#endif
}

/// The sum of a number and the low or the high half of a lane.
STRIDEGUARD_HOST_DEVICE int add_half(int number, std::uint32_t lane, int half) {
#ifdef __CUDA_ARCH__
  return static_cast<int>(__dp2a_lo(lane, 1U << 8 * half, static_cast<unsigned>(number)));
#else
  return number + static_cast<std::uint16_t>(lane >> 16 * half);
#endif
}

STRIDEGUARD_HOST_DEVICE std::uint32_t high_product(std::uint32_t a, std::uint32_t b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<std::uint32_t>(std::uint64_t{a} * b >> 32);
#endif
}

}  // namespace strideguard::detail
