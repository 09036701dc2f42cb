#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/strategy.hpp"

// The two steps of a block that splits pixels into planes, or joins them, between which its threads
// wait for each other. They are apart from the kernel so that host tests can run them.

namespace strideguard::detail {

template <int WordBytes, bool Joins>
class PlaneCopy {
 public:
  struct Strip {
    std::byte* destination;
    const std::byte* source;
    int pixels;
    std::byte* staged;  ///< The copy of the pixels, which is aligned like them.
  };

  explicit PlaneCopy(const PlanesPlan& plan)
      : destination_(plan.destination),
        source_(plan.source),
        plane_stride_(plan.planes.strides[plan.planar()]),
        pitch_(plan.pitch()),
        pixels_(static_cast<int>(plan.pixels.size)),
        strip_pixels_(plan.strip_pixels),
        items_(plan.strip_pixels / cell_words * static_cast<int>(plan.planes.size)),
        turns_(pitch_ / WordBytes % 2 == 0 ? cell_lanes - 1 : 0),
        planes_(static_cast<NarrowIndex>(plan.planes.size)),
        strips_(plan.strips) {}

  STRIDEGUARD_HOST_DEVICE Strip locate(NarrowIndex index, std::byte* shared) const {
    const auto at = strips_(index);
    const auto first = static_cast<int>(at[PlanesPlan::first_pixel]);
    std::byte* const destination = destination_ + at[CopyPlan::to];
    const std::byte* const source = source_ + at[CopyPlan::from];
    return {destination, source, std::min(pixels_ - first, int{strip_pixels_}),
            shared + misalignment(Joins ? destination : source, cell_bytes)};
  }

  STRIDEGUARD_HOST_DEVICE void read(const Strip& strip, int thread) const {
    Joins ? read_planes(strip, thread) : read_pixels(strip, thread);
  }
  STRIDEGUARD_HOST_DEVICE void write(const Strip& strip, int thread) const {
    Joins ? write_pixels(strip, thread) : write_planes(strip, thread);
  }

 private:
  static constexpr int cell_bytes = tuning::vector_bytes;
  static constexpr int cell_words = cell_bytes / WordBytes;
  static constexpr int cell_lanes = cell_bytes / lane_bytes;
  using Cell = Word<cell_bytes>;

  /// An aligned cell of a plane.
  struct Spot {
    std::int64_t offset;  ///< From the strip's start in the first plane.
    int byte;             ///< From its start in this one.
    std::byte* staged;    ///< Its first word.
    int turn;             ///< Its lanes are taken in the order of their indices xor this.
  };

  /// A warp takes a few cells of several planes, which lie in different banks.
  STRIDEGUARD_HOST_DEVICE Spot spot_at(const Strip& strip, int item) const {
    constexpr int group_cells = tuning::plane_group_cells;
    const int group = item / group_cells;
    const auto groups_before = static_cast<int>(planes_.divide(group));
    const int plane = group - groups_before * planes();
    const int down = groups_before * group_cells + item % group_cells;
    const int byte = down * cell_bytes;
    return {plane * plane_stride_ + byte, byte,
            strip.staged + (plane * WordBytes + down * cell_words * pitch_),
            WordBytes < lane_bytes ? down / 2 & turns_ : 0};
  }

  /// Where a word of a turned cell is staged.
  STRIDEGUARD_HOST_DEVICE std::byte* staged_word(const Spot& spot, int word) const {
    constexpr int lane_words = std::max(lane_bytes / WordBytes, 1);
    return spot.staged +
           ((word / lane_words ^ spot.turn) * lane_words * pitch_ + word % lane_words * pitch_);
  }

  /// Turning twice gives the cell back.
  STRIDEGUARD_HOST_DEVICE static Cell turned(Cell cell, int turn) {
    STRIDEGUARD_UNROLL
    for (int bit = 1; bit < cell_lanes; bit *= 2) {
      const Cell before = cell;
      STRIDEGUARD_UNROLL
      for (int i = 0; i < cell_lanes; ++i) {
        cell.lanes[i] = (turn & bit) != 0 ? before.lanes[i ^ bit] : before.lanes[i];
      }
    }
    return cell;
  }

  /// It fills the vectors at both ends of the strip up with zeros.
  STRIDEGUARD_HOST_DEVICE void read_pixels(const Strip& strip, int thread) const {
    const int end = strip.pixels * pitch_;
    STRIDEGUARD_NO_UNROLL
    for (int byte = thread * cell_bytes - misalignment(strip.source, cell_bytes); byte < end;
         byte += tuning::block_threads * cell_bytes) {
      auto* const cell = reinterpret_cast<Cell*>(strip.staged + byte);
      if (byte >= 0 && byte + cell_bytes <= end) {
        start_staging(cell, strip.source + byte);
      } else {
        *cell = load_part<WordBytes, cell_bytes>(strip.source + byte, -byte, end - byte);
      }
    }
    finish_staging();
  }

  STRIDEGUARD_HOST_DEVICE void write_planes(const Strip& strip, int thread) const {
    STRIDEGUARD_NO_UNROLL
    for (int item = thread; item < items_; item += tuning::block_threads) {
      const Spot spot = spot_at(strip, item);
      Cell cell{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < cell_words; ++i) {
        insert(cell, i, load<Word<WordBytes>>(staged_word(spot, i)));
      }
      store_part<WordBytes>(strip.destination + spot.offset, turned(cell, spot.turn), 0,
                            strip.pixels * WordBytes - spot.byte);
    }
  }

  /// Words outside the strip are staged too, where nothing reads them, which spares each a test.
  STRIDEGUARD_HOST_DEVICE void read_planes(const Strip& strip, int thread) const {
    constexpr int batch = tuning::joined_cells_per_thread;
    const int end = strip.pixels * WordBytes;
    const auto is_whole = [&](const Spot& spot) { return spot.byte + cell_bytes <= end; };
    STRIDEGUARD_NO_UNROLL
    for (int first = thread; first < items_; first += batch * tuning::block_threads) {
      std::array<Spot, batch> spots;
      std::array<Cell, batch> cells{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int item = first + i * tuning::block_threads;
        spots[i] = spot_at(strip, std::min(item, items_ - 1));
        if (item >= items_) spots[i].byte = end;
        if (is_whole(spots[i])) cells[i] = load<Cell>(strip.source + spots[i].offset);
      }
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        const Spot& spot = spots[i];
        if (spot.byte >= end) continue;
        if (!is_whole(spot)) {
          cells[i] =
              load_part<WordBytes, cell_bytes>(strip.source + spot.offset, 0, end - spot.byte);
        }
        const Cell cell = turned(cells[i], spot.turn);
        STRIDEGUARD_UNROLL
        for (int word = 0; word < cell_words; ++word) {
          store(staged_word(spot, word), word_of<WordBytes>(cell, word));
        }
      }
    }
  }

  STRIDEGUARD_HOST_DEVICE void write_pixels(const Strip& strip, int thread) const {
    const int end = strip.pixels * pitch_;
    STRIDEGUARD_NO_UNROLL
    for (int byte = thread * cell_bytes - misalignment(strip.destination, cell_bytes); byte < end;
         byte += tuning::block_threads * cell_bytes) {
      store_part<WordBytes>(strip.destination + byte, load<Cell>(strip.staged + byte), -byte,
                            end - byte);
    }
  }

  STRIDEGUARD_HOST_DEVICE int planes() const { return static_cast<int>(planes_.divisor); }

  std::byte* destination_;
  const std::byte* source_;
  std::int64_t plane_stride_;
  int pitch_;
  int pixels_;
  int strip_pixels_;
  int items_;
  /// At an even pitch, neighbouring cells start in few banks, so they start with different lanes.
  int turns_;
  Divisor<NarrowIndex> planes_;
  Indexer<3, NarrowIndex> strips_;
};

/// Calls run(copy) with the plan's own PlaneCopy.
template <class Run>
void with_plane_copy(const PlanesPlan& plan, const Run& run) {
  with_word_type(plan.word_bytes, [&]<std::size_t Bytes>(Word<Bytes>) {
    plan.joins ? run(PlaneCopy<Bytes, true>(plan)) : run(PlaneCopy<Bytes, false>(plan));
  });
}

}  // namespace strideguard::detail
