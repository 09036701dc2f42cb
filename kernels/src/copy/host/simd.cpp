// Highway compiles this file once for each instruction set.

#include "copy/host/simd.hpp"

#include <algorithm>
#include <cstring>

#include "common/host_tuning.hpp"
#include "common/instruction_sets.hpp"
#include "common/portable.hpp"
#include "copy/word_plan.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "copy/host/simd.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace strideguard::detail::HWY_NAMESPACE {
namespace {

// The other targets have one lane, or vectors that cannot be put in an array. Highway has one NEON
// target in older versions, and several in newer ones.
#if HWY_TARGET != HWY_SCALAR && (HWY_ARCH_X86 || (HWY_TARGET & (HWY_NEON | HWY_ALL_NEON)) != 0)

namespace hn = hwy::HWY_NAMESPACE;

using enum CopyPlan::Operand;
constexpr std::int64_t line_bytes = tuning::cache_line_bytes;
/// Interleaving works within blocks of this size, and memory is too slow for wider vectors to gain.
constexpr int vector_bytes = 16;

template <class Lane>
Lane* as(std::byte* address) {
  return reinterpret_cast<Lane*>(address);
}
template <class Lane>
const Lane* as(const std::byte* address) {
  return reinterpret_cast<const Lane*>(address);
}

/// Rows that are a power of two apart would push each other out of the L1 cache.
HWY_INLINE void prefetch_to_l2(const std::byte* address) { __builtin_prefetch(address, 0, 2); }

/// A perfect shuffle rotates the bits of each word's row and column by one, so log2(Side) of them
/// swap the two.
template <class Lane, int Side>
HWY_INLINE void transpose_square(std::byte* destination, std::int64_t destination_pitch,
                                 const std::byte* source, std::int64_t source_pitch) {
  const hn::FixedTag<Lane, Side> d;
  hn::Vec<decltype(d)> rows[Side];
  hn::Vec<decltype(d)> shuffled[Side];
#pragma GCC unroll 16
  for (int i = 0; i < Side; ++i) rows[i] = hn::LoadU(d, as<Lane>(source + i * source_pitch));
  constexpr int rounds = ceil_log2(Side);
#pragma GCC unroll 4
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < Side / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + Side / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + Side / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < Side; ++i) {
    hn::StoreU(rows[i], d, as<Lane>(destination + i * destination_pitch));
  }
}

// In each of these the last step is moved back to fit, and copies some words a second time.

template <class Lane, int Side>
void transpose_squares(std::byte* destination, const std::byte* source, Axis<2> along,
                       Axis<2> down) {
  constexpr std::int64_t word = sizeof(Lane);
  constexpr int ahead = std::max(Side, tuning::host_prefetch_rows);
  const std::int64_t source_pitch = along.strides[from];
  const std::int64_t destination_pitch = down.strides[to];
  for (std::int64_t i = 0; i < along.size; i += Side) {
    const std::int64_t column = lesser(i, along.size - Side);
    for (std::int64_t j = 0; j < down.size; j += Side) {
      const std::int64_t row = lesser(j, down.size - Side);
      const std::byte* const first = source + column * source_pitch + row * word;
      if (j * word % line_bytes == 0) {
        for (int k = 0; k < Side; ++k) prefetch_to_l2(first + (ahead + k) * source_pitch);
      }
      transpose_square<Lane, Side>(destination + row * destination_pitch + column * word,
                                   destination_pitch, first, source_pitch);
    }
  }
}

/// From a few planes to packed channels.
template <class Lane, int Channels>
void interleave(std::byte* destination, const std::byte* source, Axis<2> along, Axis<2> down) {
  const hn::Full128<Lane> d;
  constexpr std::int64_t lanes = vector_bytes / sizeof(Lane);
  for (std::int64_t j = 0; j < down.size; j += lanes) {
    const std::int64_t row = lesser(j, down.size - lanes);
    const auto plane = [&](int i) HWY_ATTR {
      return hn::LoadU(d, as<Lane>(source + i * along.strides[from]) + row);
    };
    Lane* const packed = as<Lane>(destination) + row * Channels;
    if constexpr (Channels == 2) {
      hn::StoreInterleaved2(plane(0), plane(1), d, packed);
    } else if constexpr (Channels == 3) {
      hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, packed);
    } else {
      hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, packed);
    }
  }
}

/// From a few packed channels to planes.
template <class Lane, int Channels>
void deinterleave(std::byte* destination, const std::byte* source, Axis<2> along, Axis<2> down) {
  const hn::Full128<Lane> d;
  constexpr std::int64_t lanes = vector_bytes / sizeof(Lane);
  for (std::int64_t i = 0; i < along.size; i += lanes) {
    const std::int64_t column = lesser(i, along.size - lanes);
    const Lane* const packed = as<Lane>(source) + column * Channels;
    hn::Vec<decltype(d)> planes[Channels];
    if constexpr (Channels == 2) {
      hn::LoadInterleaved2(d, packed, planes[0], planes[1]);
    } else if constexpr (Channels == 3) {
      hn::LoadInterleaved3(d, packed, planes[0], planes[1], planes[2]);
    } else {
      hn::LoadInterleaved4(d, packed, planes[0], planes[1], planes[2], planes[3]);
    }
    for (int j = 0; j < Channels; ++j) {
      hn::StoreU(planes[j], d, as<Lane>(destination + j * down.strides[to]) + column);
    }
  }
}

template <class Lane, int Side>
CopyMatrix largest_squares(std::int64_t shorter_side) {
  if (shorter_side >= Side) return transpose_squares<Lane, Side>;
  if constexpr (Side > 4) return largest_squares<Lane, Side / 2>(shorter_side);
  return nullptr;
}

template <class Lane>
CopyMatrix choose_transpose_of(const Axis<2>& along, const Axis<2>& down) {
  constexpr std::int64_t word = sizeof(Lane);
  constexpr int lanes = vector_bytes / word;
  if (down.size >= lanes && down.strides[to] == along.size * word) {
    if (along.size == 2) return interleave<Lane, 2>;
    if (along.size == 3) return interleave<Lane, 3>;
    if (along.size == 4) return interleave<Lane, 4>;
  }
  if (along.size >= lanes && along.strides[from] == down.size * word) {
    if (down.size == 2) return deinterleave<Lane, 2>;
    if (down.size == 3) return deinterleave<Lane, 3>;
    if (down.size == 4) return deinterleave<Lane, 4>;
  }
  return largest_squares<Lane, lanes>(lesser(along.size, down.size));
}

CopyMatrix choose_transpose(std::int64_t word_bytes, const Axis<2>& along, const Axis<2>& down) {
  switch (word_bytes) {
    case 1:
      return choose_transpose_of<std::uint8_t>(along, down);
    case 2:
      return choose_transpose_of<std::uint16_t>(along, down);
    case 4:
      return choose_transpose_of<std::uint32_t>(along, down);
    case 8:
      return choose_transpose_of<std::uint64_t>(along, down);
    default:
      return nullptr;
  }
}

void stream(std::byte* destination, const std::byte* source, std::int64_t bytes) {
  const hn::ScalableTag<std::uint8_t> d;
  const auto to_a_line =
      static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(destination) % line_bytes);
  const std::int64_t begin = lesser(to_a_line, bytes);
  const std::int64_t end = bytes - (bytes - begin) % line_bytes;
  std::memcpy(destination, source, begin);
  for (std::int64_t i = begin; i < end; i += static_cast<std::int64_t>(hn::Lanes(d))) {
    hn::Stream(hn::LoadU(d, as<std::uint8_t>(source + i)), d, as<std::uint8_t>(destination + i));
  }
  std::memcpy(destination + end, source + end, bytes - end);
}

#else

CopyMatrix choose_transpose(std::int64_t, const Axis<2>&, const Axis<2>&) { return nullptr; }

void stream(std::byte* destination, const std::byte* source, std::int64_t bytes) {
  std::memcpy(destination, source, bytes);
}

#endif

void finish_streaming() { hwy::FlushStream(); }

[[maybe_unused]] CopyKernels kernels() {
  return {hwy::TargetName(HWY_TARGET), choose_transpose, stream, finish_streaming};
}

}  // namespace
}  // namespace strideguard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace strideguard::detail {

std::span<const CopyKernels> copy_kernels() {
  static const auto& usable = STRIDEGUARD_MAKE_USABLE(kernels);
  return usable;
}

}  // namespace strideguard::detail
#endif
