#pragma once

#include <cstdint>

#include "copy/cell.hpp"
#include "copy/plan.hpp"
#include "indexer.hpp"

// The two steps of a block that splits pixels into planes, between which its threads wait for each
// other. They are apart from the kernel so that host tests can run them.

namespace strideguard::detail {

template <int WordBytes>
class PlaneCopy {
  static constexpr int cell_bytes = tuning::vector_bytes;
  static constexpr int cell_words = cell_bytes / WordBytes;
  static constexpr int group_cells = tuning::plane_group_cells;
  using Cell = Word<cell_bytes>;

 public:
  struct Strip {
    std::byte* destination;
    const std::byte* source;
    int before;  ///< The earlier pixels that a plane's first aligned store may take.
    int pixels;
    std::byte* staged;  ///< The copy of `source`, which is aligned alike.
  };

  explicit PlaneCopy(const PlanesPlan& plan)
      : destination_(plan.destination),
        source_(plan.source),
        plane_stride_(plan.planes.strides[CopyPlan::to]),
        word_stride_(static_cast<int>(plan.planes.strides[CopyPlan::from])),
        pitch_(static_cast<int>(plan.pixels.strides[CopyPlan::from])),
        pixels_(static_cast<int>(plan.pixels.size)),
        strip_pixels_(plan.strip_pixels),
        halo_(plan.halo),
        staged_offset_(plan.staged_offset()),
        planes_(static_cast<NarrowIndex>(plan.planes.size)),
        strips_(plan.strips) {}

  STRIDEGUARD_HOST_DEVICE Strip locate(NarrowIndex index, std::byte* shared) const {
    const auto at = strips_(index);
    const auto first = static_cast<int>(at[PlanesPlan::first_pixel]);
    const std::byte* const source = source_ + at[CopyPlan::from];
    return {destination_ + at[CopyPlan::to], source, std::min(first, int{halo_}),
            std::min(pixels_ - first, int{strip_pixels_}),
            shared + staged_offset_ + misalignment(source, cell_bytes)};
  }

  STRIDEGUARD_HOST_DEVICE void read(const Strip& strip, int thread) const {
    const int begin = -strip.before * pitch_;
    const int end = (strip.pixels - 1) * pitch_ + (planes() - 1) * word_stride_ + WordBytes;
    STRIDEGUARD_NO_UNROLL
    for (int byte = begin - misalignment(strip.source + begin, cell_bytes) + thread * cell_bytes;
         byte < end; byte += tuning::block_threads * cell_bytes) {
      auto* const cell = reinterpret_cast<Cell*>(strip.staged + byte);
      if (byte >= begin && byte + cell_bytes <= end) {
        start_staging(cell, strip.source + byte);
      } else {
        *cell = load_part<WordBytes, cell_bytes>(strip.source + byte, begin - byte, end - byte);
      }
    }
    finish_staging();
  }

  STRIDEGUARD_HOST_DEVICE void write(const Strip& strip, int thread) const {
    const int items = strip_pixels_ / cell_words * planes();
    STRIDEGUARD_NO_UNROLL
    for (int item = thread; item < items; item += tuning::block_threads) {
      // A warp takes a few cells of several planes, which lie in different banks.
      const int group = item / group_cells;
      const auto groups_before = static_cast<int>(planes_.divide(group));
      const int plane = group - groups_before * planes();
      const int down = groups_before * group_cells + item % group_cells;

      std::byte* const start = strip.destination + plane * plane_stride_;
      const int byte = down * cell_bytes - misalignment(start, cell_bytes);
      const int first = plane * word_stride_ + byte / WordBytes * pitch_;
      Cell cell{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < cell_words; ++i) {
        insert(cell, i, load<Word<WordBytes>>(strip.staged + (first + i * pitch_)));
      }
      store_part<WordBytes>(start + byte, cell, -strip.before * WordBytes - byte,
                            strip.pixels * WordBytes - byte);
    }
  }

 private:
  STRIDEGUARD_HOST_DEVICE int planes() const { return static_cast<int>(planes_.divisor); }

  std::byte* destination_;
  const std::byte* source_;
  std::int64_t plane_stride_;
  int word_stride_;
  int pitch_;
  int pixels_;
  int strip_pixels_;
  int halo_;
  int staged_offset_;
  Divisor<NarrowIndex> planes_;
  Indexer<3, NarrowIndex> strips_;
};

/// Calls run(copy) with the plan's own PlaneCopy.
template <class Run>
void with_plane_copy(const PlanesPlan& plan, const Run& run) {
  with_word_type(plan.word_bytes,
                 [&]<std::size_t Bytes>(Word<Bytes>) { run(PlaneCopy<Bytes>(plan)); });
}

}  // namespace strideguard::detail
