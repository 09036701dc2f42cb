#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "common/staging.hpp"
#include "common/tuning.hpp"
#include "common/words.hpp"
#include "copy/word_plan.hpp"

// A cell is what a thread loads or stores at once: one word, or a few neighbours.

namespace strideguard::detail {

/// A register, which is the least that is worth loading.
inline constexpr int lane_bytes = sizeof(std::uint32_t);

/// The bytes by which an address is past a multiple of `alignment`, a power of two.
STRIDEGUARD_HOST_DEVICE int misalignment(const std::byte* address, int alignment) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address)) & (alignment - 1);
}

/// A pointer that was kept in memory could lead anywhere, for all that the compiler knows, and
/// loading through it would cost more.
template <class Byte>
STRIDEGUARD_HOST_DEVICE Byte* in_global_memory(Byte* address) {
#ifdef __CUDA_ARCH__
  __builtin_assume(__isGlobal(address));
#endif
  return address;
}

/// The four bytes that start `bytes` into a pair of lanes.
STRIDEGUARD_HOST_DEVICE std::uint32_t straddle(std::uint32_t low, std::uint32_t high, int bytes) {
#ifdef __CUDA_ARCH__
  return __funnelshift_r(low, high, 8 * bytes);
#else
  return static_cast<std::uint32_t>((std::uint64_t{high} << 32 | low) >> 8 * bytes);
#endif
}

/// Each hexadecimal digit of `choice` picks a byte of a pair of lanes.
STRIDEGUARD_HOST_DEVICE std::uint32_t pick_bytes(std::uint32_t low, std::uint32_t high,
                                                 unsigned choice) {
#ifdef __CUDA_ARCH__
  std::uint32_t picked;  // __byte_perm() would spend an instruction on masking the digits.
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(choice));
  return picked;
#else
  std::uint32_t picked = 0;
  for (int i = 0; i < lane_bytes; ++i) {
    const std::uint64_t shifted = (std::uint64_t{high} << 32 | low) >> 8 * (choice >> 4 * i & 7);
    picked |= static_cast<std::uint32_t>(shifted & 0xFF) << 8 * i;
  }
  return picked;
#endif
}

template <int WordBytes, std::size_t CellBytes>
STRIDEGUARD_HOST_DEVICE Word<WordBytes> word_of(const Word<CellBytes>& cell, int index) {
  Word<WordBytes> word;
  constexpr int lanes = WordBytes / sizeof(word.lanes[0]);
  STRIDEGUARD_UNROLL
  for (int i = 0; i < lanes; ++i) {
    const int byte = index * WordBytes + i * lane_bytes;
    word.lanes[i] = static_cast<Word<WordBytes>::Lane>(cell.lanes[byte / lane_bytes] >>
                                                       8 * (byte % lane_bytes));
  }
  return word;
}

/// Puts a word into a cell that has zeros there.
template <std::size_t WordBytes, std::size_t CellBytes>
STRIDEGUARD_HOST_DEVICE void insert(Word<CellBytes>& cell, int index, const Word<WordBytes>& word) {
  constexpr int lanes = WordBytes / sizeof(word.lanes[0]);
  STRIDEGUARD_UNROLL
  for (int i = 0; i < lanes; ++i) {
    const int byte = index * int{WordBytes} + i * lane_bytes;
    cell.lanes[byte / lane_bytes] |=
        static_cast<Word<CellBytes>::Lane>(std::uint32_t{word.lanes[i]} << 8 * (byte % lane_bytes));
  }
}

struct Repeated {
  template <std::size_t WordBytes>
  STRIDEGUARD_HOST_DEVICE Word<tuning::vector_bytes> operator()(const Word<WordBytes>& word) const {
    Word<tuning::vector_bytes> cell{};
    STRIDEGUARD_UNROLL
    for (int i = 0; i < tuning::vector_bytes / int{WordBytes}; ++i) insert(cell, i, word);
    return cell;
  }
};

/// Loads those words of a cell that lie from its byte `begin` to before its byte `end`.
template <int WordBytes, int CellBytes>
STRIDEGUARD_HOST_DEVICE Word<CellBytes> load_part(const std::byte* address, int begin, int end) {
  Word<CellBytes> cell{};
  STRIDEGUARD_UNROLL
  for (int byte = 0; byte < CellBytes; byte += WordBytes) {
    if (byte < begin || byte >= end) continue;
    insert(cell, byte / WordBytes, load<Word<WordBytes>>(address + byte));
  }
  return cell;
}

/// Stores those words.
template <int WordBytes, std::size_t CellBytes>
STRIDEGUARD_HOST_DEVICE void store_part(std::byte* address, const Word<CellBytes>& cell, int begin,
                                        int end) {
  if (begin <= 0 && end >= int{CellBytes}) return store(address, cell);
  if constexpr (WordBytes < CellBytes) {
    if (end <= 0) return;
    STRIDEGUARD_UNROLL
    for (int byte = 0; byte < int{CellBytes}; byte += WordBytes) {
      if (byte < begin || byte >= end) continue;
      store(address + byte, word_of<WordBytes>(cell, byte / WordBytes));
    }
  }
}

/// A square of words, as a cell for each row.
template <int WordBytes, int CellBytes>
using Square = std::array<Word<CellBytes>, CellBytes / WordBytes>;

template <int WordBytes, int CellBytes>
STRIDEGUARD_HOST_DEVICE Square<WordBytes, CellBytes> transposed(
    const Square<WordBytes, CellBytes>& rows) {
  constexpr int side = CellBytes / WordBytes;
  Square<WordBytes, CellBytes> columns = rows;
  STRIDEGUARD_UNROLL
  for (int column = 0; column < side; ++column) {
    STRIDEGUARD_UNROLL
    for (int lane = 0; lane < CellBytes / lane_bytes; ++lane) {
      const int row = lane * lane_bytes / WordBytes;
      const int from = (column * WordBytes + lane * lane_bytes % WordBytes) / lane_bytes;
      const auto lane_of = [&](int i) { return rows[row + i].lanes[from]; };
      const unsigned half = column * WordBytes % lane_bytes < 2 ? 0x5410 : 0x7632;
      if constexpr (side == 1) {
        break;
      } else if constexpr (WordBytes == 1) {
        // Neighbouring columns share these two.
        const unsigned pairs = half == 0x5410 ? 0x5140 : 0x7362;
        columns[column].lanes[lane] =
            pick_bytes(pick_bytes(lane_of(0), lane_of(1), pairs),
                       pick_bytes(lane_of(2), lane_of(3), pairs), column % 2 ? 0x7632 : 0x5410);
      } else if constexpr (WordBytes == 2) {
        columns[column].lanes[lane] = pick_bytes(lane_of(0), lane_of(1), half);
      } else {
        columns[column].lanes[lane] = lane_of(0);
      }
    }
  }
  return columns;
}

}  // namespace strideguard::detail
