#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/strategy.hpp"

// All that a thread of a gathering copy does, apart from the kernel so that host tests can run it.

namespace strideguard::detail {

template <int WordBytes, bool Shifts>
class Gather {
  static constexpr int cell_bytes = tuning::vector_bytes;
  static constexpr int cell_words = cell_bytes / WordBytes;
  static constexpr int cell_lanes = cell_bytes / lane_bytes;
  static constexpr int batch = tuning::gathered_cells_per_thread;
  using Cell = Word<cell_bytes>;

 public:
  explicit Gather(const GatherPlan& plan)
      : destination_(plan.destination),
        source_(plan.source),
        word_stride_(plan.row.strides[CopyPlan::from]),
        row_stride_(plan.rows.strides[CopyPlan::from]),
        run_words_(static_cast<int>(plan.row.size * plan.rows.size)),
        cells_(static_cast<NarrowIndex>(plan.run_cells * count_positions(plan.runs))),
        row_words_(static_cast<NarrowIndex>(plan.row.size)),
        run_cells_(static_cast<NarrowIndex>(plan.run_cells)),
        runs_(plan.runs) {}

  std::int64_t blocks() const {
    return ceil_div(cells_, std::int64_t{batch} * tuning::block_threads);
  }

  STRIDEGUARD_HOST_DEVICE void operator()(NarrowIndex block, int thread) const {
    std::array<Spot, batch> spots;
    std::array<std::conditional_t<Shifts, Lanes, Words>, batch> loaded;
    STRIDEGUARD_UNROLL
    for (int i = 0; i < batch; ++i) {
      spots[i] = locate((block * batch + i) * tuning::block_threads + thread);
      if constexpr (!Shifts) {
        loaded[i] = fetch_words(spots[i]);
      } else if (is_inside_a_row(spots[i])) {
        loaded[i] = fetch_lanes(spots[i]);
      }
    }
    STRIDEGUARD_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (!Shifts || is_inside_a_row(spots[i])) {
        put(spots[i], loaded[i]);
      } else {
        put(spots[i], fetch_words(spots[i]));
      }
    }
  }

 private:
  /// An aligned cell of the destination. Its words from `begin` to before `end` are in a run.
  struct Spot {
    std::byte* cell;
    const std::byte* first;  ///< The source of word `begin`,
    int left_in_row;         ///< and the words from there to its row's end.
    int begin;
    int end;
  };
  using Words = std::array<Word<WordBytes>, cell_words>;
  using Lanes = std::array<std::uint32_t, cell_lanes + 1>;

  STRIDEGUARD_HOST_DEVICE Spot locate(NarrowIndex index) const {
    const bool exists = index < cells_;
    if (!exists) index = 0;
    const NarrowIndex run = run_cells_.divide(index);
    const auto at = runs_(run);
    std::byte* const start = destination_ + at[CopyPlan::to];
    const int word = static_cast<int>(index - run * run_cells_.divisor) * cell_words -
                     misalignment(start, cell_bytes) / WordBytes;
    const auto first = static_cast<NarrowIndex>(std::max(word, 0));
    const NarrowIndex row = row_words_.divide(first);
    const NarrowIndex in_row = first - row * row_words_.divisor;
    return {start + std::int64_t{word} * WordBytes,
            source_ + at[CopyPlan::from] + row * row_stride_ + in_row * word_stride_,
            static_cast<int>(row_words_.divisor - in_row), std::max(-word, 0),
            exists ? std::min(run_words_ - word, int{cell_words}) : 0};
  }

  STRIDEGUARD_HOST_DEVICE Words fetch_words(const Spot& spot) const {
    const auto row_words = static_cast<int>(row_words_.divisor);
    const std::int64_t to_next_row = row_stride_ - (row_words - 1) * word_stride_;
    const std::byte* address = spot.first - spot.begin * word_stride_;
    int left = spot.left_in_row + spot.begin;
    Words words{};
    STRIDEGUARD_UNROLL
    for (int i = 0; i < cell_words; ++i) {
      if (i >= spot.begin && i < spot.end) words[i] = load<Word<WordBytes>>(address);
      address += left == 1 ? to_next_row : word_stride_;
      left = left == 1 ? row_words : left - 1;
    }
    return words;
  }

  STRIDEGUARD_HOST_DEVICE static void put(const Spot& spot, const Words& words) {
    Cell cell{};
    STRIDEGUARD_UNROLL
    for (int i = 0; i < cell_words; ++i) insert(cell, i, words[i]);
    store_part<WordBytes>(spot.cell, cell, spot.begin * WordBytes, spot.end * WordBytes);
  }

  /// Whether the aligned lanes around a whole cell hold nothing but its row.
  STRIDEGUARD_HOST_DEVICE bool is_inside_a_row(const Spot& spot) const {
    constexpr int lane_words = lane_bytes / WordBytes;
    return spot.end > 0 && spot.left_in_row >= cell_words + lane_words &&
           static_cast<int>(row_words_.divisor) - spot.left_in_row >= lane_words;
  }

  STRIDEGUARD_HOST_DEVICE static Lanes fetch_lanes(const Spot& spot) {
    const std::byte* const first = spot.first - misalignment(spot.first, lane_bytes);
    Lanes lanes;
    STRIDEGUARD_UNROLL
    for (int i = 0; i <= cell_lanes; ++i)
      lanes[i] = load<std::uint32_t>(first + i * sizeof(lanes[i]));
    return lanes;
  }

  STRIDEGUARD_HOST_DEVICE static void put(const Spot& spot, const Lanes& lanes) {
    Cell cell;
    STRIDEGUARD_UNROLL
    for (int i = 0; i < cell_lanes; ++i) {
      cell.lanes[i] = straddle(lanes[i], lanes[i + 1], misalignment(spot.first, lane_bytes));
    }
    store(spot.cell, cell);
  }

  std::byte* destination_;
  const std::byte* source_;
  std::int64_t word_stride_;
  std::int64_t row_stride_;
  int run_words_;
  NarrowIndex cells_;
  Divisor<NarrowIndex> row_words_;
  Divisor<NarrowIndex> run_cells_;
  Indexer<2, NarrowIndex> runs_;
};

/// Calls run(gather) with the plan's own Gather.
template <class Run>
void with_gather(const GatherPlan& plan, const Run& run) {
  with_word_type(plan.word_bytes, [&]<class Type>(Type) {
    constexpr int word = sizeof(Type);
    if constexpr (word < lane_bytes) {
      if (plan.shifts) return run(Gather<word, true>(plan));
    }
    if constexpr (word > 1 && word < tuning::vector_bytes) run(Gather<word, false>(plan));
  });
}

}  // namespace strideguard::detail
