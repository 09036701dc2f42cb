#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "common/staging.hpp"
#include "reduce/exact/tile_plan.hpp"

namespace strideguard::detail {

/// Copies one input's part of a tile to shared memory, and says where its elements then are.
class StagedInput {
 public:
  StagedInput(const Reduction& reduction, const ExactTiles& tiles, std::size_t input)
      : lines_(tiles.inputs[input]),
        threads_(tiles.threads),
        vectors_(lines_.vectors),
        lines_at_once_(threads_ / lines_.vectors),
        shared_strides_{lines_.shared_stride(along_terms), lines_.shared_stride(along_rows)},
        begin_(reinterpret_cast<std::uintptr_t>(reduction.inputs[input])),
        end_(begin_ + lines_.element_bytes) {
    const auto extend = [&](const auto& axis) {
      (axis.strides[input] < 0 ? begin_ : end_) += (axis.size - 1) * axis.strides[input];
    };
    std::ranges::for_each(reduction.reduced, extend);
    std::ranges::for_each(reduction.outputs, extend);
  }

  /// Starts one thread's share of the copy of the tile whose first element is at `origin`. Returns
  /// that element's offset in shared memory.
  STRIDEGUARD_HOST_DEVICE int stage(const std::byte* origin, const std::array<int, 2>& sizes,
                                    int thread, std::byte* shared, bool copies) const {
    int behind = 0;  // A line that runs backwards starts before its first element.
    STRIDEGUARD_UNROLL
    for (int axis = 0; axis < 2; ++axis) {
      if (lines_.strides[axis] < 0) behind -= (sizes[axis] - 1) * lines_.strides[axis];
    }
    const std::byte* const first = origin - behind;
    const auto address = reinterpret_cast<std::uintptr_t>(first);
    const int start = lines_.shared_offset + static_cast<int>(address & (lines_.period - 1));
    if (!copies) return start + behind;
    const int bytes = lines_.line_bytes(sizes);
    const int count = lines_.lines(sizes);

    const auto for_each_vector = [&](const auto& copy) {
      if (lines_at_once_ > 1 && count > 1) {
        across_lines(first, start, bytes, count, thread, shared, copy);
      } else {
        along_lines(first, start, bytes, count, thread, shared, copy);
      }
    };
    const std::uintptr_t last = address + (count - 1) * lines_.pitch;
    const bool rises = lines_.pitch >= 0;
    if (((rises ? address : last) & -std::uintptr_t{vector}) >= begin_ &&
        (rises ? last : address) + bytes <= (end_ & -std::uintptr_t{vector})) [[likely]] {
      for_each_vector([](std::byte* to, const std::byte* from) { stage_vector(to, from); });
    } else {
      for_each_vector([&](std::byte* to, const std::byte* from) { stage_near_an_end(to, from); });
    }
    return start + behind;
  }

  STRIDEGUARD_HOST_DEVICE int shared_stride(TileAxis axis) const { return shared_strides_[axis]; }

 private:
  static constexpr int vector = tuning::vector_bytes;

  STRIDEGUARD_HOST_DEVICE static void stage_vector(std::byte* to, const std::byte* from) {
    struct alignas(vector) Vector {
      std::array<std::byte, vector> bytes;
    };
    start_staging(reinterpret_cast<Vector*>(to), from);
  }

  /// For long lines: all threads take each line in turn.
  template <class Copy>
  STRIDEGUARD_HOST_DEVICE void along_lines(const std::byte* first, int start, int bytes, int count,
                                           int thread, std::byte* shared, const Copy& copy) const {
    STRIDEGUARD_NO_UNROLL
    for (; count > 0; --count, first += lines_.pitch, start += lines_.shared_pitch) {
      int within = thread * vector - (start & (lines_.period - 1));
      if (within <= -vector) within += threads_ * vector;
      const std::byte* from = first + within;
      STRIDEGUARD_NO_UNROLL
      for (int to = start + within; to < start + bytes; to += threads_ * vector) {
        copy(shared + to, from);
        from += std::int64_t{threads_} * vector;
      }
    }
  }

  /// For short lines: a thread takes the same vector of every few lines.
  template <class Copy>
  STRIDEGUARD_HOST_DEVICE void across_lines(const std::byte* first, int start, int bytes, int count,
                                            int thread, std::byte* shared, const Copy& copy) const {
    auto line = static_cast<int>(vectors_.divide(thread));
    if (line >= lines_at_once_) return;
    const int ahead = (thread - line * lines_.vectors) * vector;
    first += line * lines_.pitch + ahead;
    start += line * lines_.shared_pitch + ahead;
    STRIDEGUARD_NO_UNROLL
    for (; line < count; line += lines_at_once_) {
      const int skew = start & (vector - 1);
      if (ahead - skew < bytes) copy(shared + (start - skew), first - skew);
      first += lines_at_once_ * lines_.pitch;
      start += lines_at_once_ * lines_.shared_pitch;
    }
  }

  /// Copies the part of a vector that lies within the input.
  STRIDEGUARD_HOST_DEVICE void stage_near_an_end(std::byte* to, const std::byte* from) const {
    const auto address = reinterpret_cast<std::uintptr_t>(from);
    if (address >= begin_ && address + vector <= end_) return stage_vector(to, from);
    STRIDEGUARD_NO_UNROLL
    for (int i = 0; i < vector; i += sizeof(std::uint16_t)) {
      if (address + i >= begin_ && address + i < end_) store(to + i, load<std::uint16_t>(from + i));
    }
  }

  InputLines lines_;
  int threads_;
  Divisor<NarrowIndex> vectors_;
  int lines_at_once_;
  std::array<int, 2> shared_strides_;
  std::uintptr_t begin_;  ///< Of the whole input.
  std::uintptr_t end_;
};

}  // namespace strideguard::detail
