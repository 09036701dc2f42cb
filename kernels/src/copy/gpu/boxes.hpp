#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "copy/gpu/box_plan.hpp"
#include "copy/gpu/box_stager.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/codes.hpp"

// The three steps of a box, between which its threads wait for each other. They are apart from the
// kernel so that host tests can run them.

namespace strideguard::detail {

/// Copies a box. It stores map(codes, odd), which turns the codes of some source words into those
/// of the destination, side by side. The first goes to an odd multiple of its size if `odd` is 1,
/// and the others alternate.
template <int FromBytes, int ToBytes, class Map>
class BoxCopy : public BoxStager {
  static constexpr int cell_words = box_cell_words(ToBytes);
  static constexpr int cell_bytes = cell_words * ToBytes;
  static constexpr int batch = tuning::box_cells_at_once;
  using Offsets = Word<cell_words * sizeof(std::uint16_t)>;

 public:
  BoxCopy(const BoxPlan& plan, const Map& map)
      : BoxStager(plan),
        map_(map),
        word_stride_(plan.sides[0].strides[CopyPlan::to]),
        is_dense_(plan.gathering.is_dense),
        table_origin_(table_origin(plan)),
        run_origin_(plan.staging.origin - table_origin_),
        starts_at_sectors_(plan.gathering.starts_at_sectors),
        runs_(plan.gathering.runs),
        run_thread_bits_(ceil_log2(plan.gathering.run_threads)),
        run_spacing_(plan.gathering.run_spacing),
        warp_runs_(plan.warp_runs()),
        spaced_runs_(runs_ - runs_ % (plan.gathering.run_spacing * warp_runs_)),
        even_stride_(plan.sides[0].staged_stride),
        turn_shift_(plan.gathering.turn_shift),
        list_offset_(plan.destination_list_offset()),
        table_offset_(plan.table_offset()),
        period_cells_(plan.gathering.period / cell_words),
        period_bytes_(period_cells_ * int{sizeof(Offsets)}),
        minus_period_bytes_(-period_bytes_),
        period_stride_(plan.gathering.period / plan.gathering.slice_words *
                       plan.sides[plan.gathering.last_side].staged_stride),
        reciprocal_(static_cast<std::uint32_t>(
            ceil_div(std::int64_t{1} << 32, std::max(period_cells_, 2)))),
        max_loose_words_(plan.max_loose_words()),
        loose_words_(std::max(max_loose_words_, 1)),
        word_offsets_(word_axes(plan)),
        run_starts_(run_starts(plan, CopyPlan::to,
                               [&](std::size_t i) { return i > plan.gathering.last_side; })) {}

  /// The tables are filled while the source is on its way.
  STRIDEGUARD_HOST_DEVICE void read(const Box& box, int thread) const {
    start_staging_runs(box, thread);
    list_destination_runs(box, thread);
    if (!is_even()) list_offsets(box, threads_ - 1 - thread);
    finish_staging();
  }

  STRIDEGUARD_HOST_DEVICE void write(const Box& box, int thread) const {
    if (is_dense_) is_even() ? write_cells<true>(box, thread) : write_cells<false>(box, thread);
    if (!box.rounds_begin || !box.rounds_end) write_loose_words(box, thread);
  }

 private:
  /// What a box stores of one run: whole, aligned cells, and loose words on either side of them.
  struct Run {
    std::byte* cells;  ///< The run's first aligned cell, from which cells are counted.
    std::uint16_t staged;
    std::uint8_t early_words;   ///< Those before that cell.
    std::uint8_t idle_threads;  ///< At the start, so that a warp stores whole sectors.
    std::uint16_t first_cell;
    std::uint16_t end_cell;
  };

  /// What keeps the table's offsets from being negative, along sides that run backwards.
  static int table_origin(const BoxPlan& plan) {
    int origin = 0;
    if (plan.gathering.is_even()) return origin;
    for (std::size_t i = 0; i <= plan.gathering.last_side; ++i) {
      origin -= (plan.sides[i].extent() - 1) * std::min(plan.sides[i].staged_stride, 0);
    }
    return origin;
  }

  static Axes<1> word_axes(const BoxPlan& plan) {
    Axes<1> axes(plan.gathering.last_side + 1);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      axes[i] = {plan.sides[i].extent(), {plan.sides[i].staged_stride}};
    }
    return axes;
  }

  STRIDEGUARD_HOST_DEVICE bool is_even() const { return period_cells_ == 0; }

  /// There is a table for each word of a cell, which starts at that word. So one aligned load gives
  /// the offsets of a cell, wherever in a run it starts.
  STRIDEGUARD_HOST_DEVICE std::byte* table(const Box& box, int word) const {
    return box.shared + (table_offset_ + word * period_bytes_);
  }

  STRIDEGUARD_HOST_DEVICE int periods_before(unsigned cell) const {
    return static_cast<int>(high_product(cell, reciprocal_));
  }

  /// A warp stores neighbours in the list. Each group of runs is therefore listed as a transposed
  /// matrix, with rows as long as the spacing. Runs after the last whole group keep their places.
  STRIDEGUARD_HOST_DEVICE int place_in_list(int run) const {
    if (run >= spaced_runs_) return run;
    const auto spacing = static_cast<int>(run_spacing_.divisor);
    const auto row = static_cast<int>(run_spacing_.divide(run));
    const int in_warp = row & (warp_runs_ - 1);
    return (row - in_warp) * spacing + (run - row * spacing) * warp_runs_ + in_warp;
  }

  STRIDEGUARD_HOST_DEVICE void list_destination_runs(const Box& box, int thread) const {
    STRIDEGUARD_NO_UNROLL
    for (int run = thread; run < runs_; run += threads_) {
      const std::int64_t start = run_starts_(run)[0] + (first_staged(box) + run_origin_);
      std::byte* const words = box.destination + in_memory(start);
      Run entry{words, static_cast<std::uint16_t>(start), 0, 0, 0, 0};
      if (is_dense_) {
        const auto rounded = [&](int word, bool rounds) {
          return word - misalignment(words + std::ptrdiff_t{word} * ToBytes,
                                     rounds ? tuning::sector_bytes : 1) /
                            ToBytes;
        };
        const int early = (-misalignment(words, cell_bytes) & (cell_bytes - 1)) / ToBytes;
        const unsigned first = rounded(box.begin, box.rounds_begin) - early + cell_words - 1;
        const unsigned end = std::max(rounded(box.end, box.rounds_end) - early, 0);
        entry.cells += early * ToBytes;
        entry.early_words = static_cast<std::uint8_t>(early);
        entry.first_cell = static_cast<std::uint16_t>(first / cell_words);
        entry.end_cell = static_cast<std::uint16_t>(std::max(first, end) / cell_words);
        if (starts_at_sectors_ && entry.first_cell < entry.end_cell) {
          entry.idle_threads = static_cast<std::uint8_t>(
              misalignment(entry.cells + entry.first_cell * cell_bytes, tuning::sector_bytes) /
              cell_bytes);
        }
      }
      store_entry(box.shared + list_offset_, place_in_list(run), entry);
    }
  }

  STRIDEGUARD_HOST_DEVICE void list_offsets(const Box& box, int thread) const {
    const int period = period_cells_ * cell_words;
    STRIDEGUARD_NO_UNROLL
    for (int word = thread; word < period + cell_words - 1; word += threads_) {
      const auto offset = static_cast<std::uint16_t>(word_offsets_(word)[0] + table_origin_);
      STRIDEGUARD_UNROLL
      for (int first = 0; first < cell_words; ++first) {
        if (word < first || word - first >= period) continue;
        store(table(box, first) + (word - first) * int{sizeof(offset)}, offset);
      }
    }
  }

  template <bool IsEven>
  STRIDEGUARD_HOST_DEVICE void write_cells(const Box& box, int thread) const {
    const int run_threads = computed_once(1 << run_thread_bits_);
    const int along = computed_once(thread & (run_threads - 1));
    const int turn = thread >> turn_shift_ & (cell_words - 1);
    const Turn<sizeof(std::uint16_t), sizeof(Offsets)> turn_offsets(turn);
    const Turn<ToBytes, cell_bytes> turn_back(turn);
    const SharedMemory shared(box.shared);
    const int tables = computed_once(shared.address(table_offset_));
    const int cell_stride = computed_once(cell_words * even_stride_);
    std::array<int, cell_words> even_offsets;
    STRIDEGUARD_UNROLL
    for (int word = 0; word < cell_words; ++word) {
      even_offsets[word] = computed_once(shared.address((word ^ turn) * even_stride_));
    }

    const int first_run = thread >> run_thread_bits_;
    const int step = computed_once((threads_ >> run_thread_bits_) * entry_bytes);
    const int end = computed_once(shared.address(list_offset_ + runs_ * entry_bytes));
    STRIDEGUARD_NO_UNROLL
    for (int entry = shared.address(list_offset_ + first_run * entry_bytes); entry < end;
         entry += step) {
      const auto run = shared.load<Run>(entry);
      const int offsets = tables + run.early_words * period_bytes_;
      const int staged =
          IsEven ? run.staged + run.early_words * even_stride_ : shared.address(run.staged);
      // Where the words of a cell are staged, in this thread's order.
      const auto addresses_of = [&](int cell) {
        std::array<int, cell_words> addresses;
        if constexpr (IsEven) {
          const int start = computed_once(staged + cell * cell_stride);
          STRIDEGUARD_UNROLL
          for (int word = 0; word < cell_words; ++word)
            addresses[word] = start + even_offsets[word];
        } else {
          const int periods = periods_before(cell);
          const Offsets in_period = turn_offsets(shared.load<Offsets>(
              offsets + cell * int{sizeof(Offsets)} + periods * minus_period_bytes_));
          STRIDEGUARD_UNROLL
          for (int word = 0; word < cell_words; ++word) {
            addresses[word] =
                add_half(staged + periods * period_stride_, in_period.lanes[word / 2], word % 2);
          }
        }
        return addresses;
      };
      STRIDEGUARD_NO_UNROLL
      for (int first = run.first_cell - run.idle_threads + along; first < run.end_cell;
           first += batch * run_threads) {
        const auto exists = [&](int i) {
          return i == 0 ? first >= run.first_cell : first + i * run_threads < run.end_cell;
        };
        Codes<FromBytes, std::size_t{batch} * cell_words> codes;
        STRIDEGUARD_UNROLL
        for (int i = 0; i < batch; ++i) {
          // A cell that does not exist repeats one that does, which spares each load a test.
          const auto addresses = addresses_of(exists(i) ? first + i * run_threads : run.first_cell);
          STRIDEGUARD_UNROLL
          for (int word = 0; word < cell_words; ++word) {
            codes[i * cell_words + word] = shared.load_code<FromBytes>(addresses[word]);
          }
        }
        const auto mapped = map_(codes, turn & 1);
        STRIDEGUARD_UNROLL
        for (int i = 0; i < batch; ++i) {
          store_if(exists(i), run.cells + std::int64_t{first + i * run_threads} * cell_bytes,
                   turn_back(word_at<cell_bytes>(mapped, i)));
        }
      }
    }
  }

  /// Where a word is staged, from the start of its run.
  STRIDEGUARD_HOST_DEVICE int staged_offset_of(const Box& box, int word) const {
    if (is_even()) return word * even_stride_;
    const int periods = periods_before(static_cast<unsigned>(word) / cell_words);
    return periods * period_stride_ +
           load<std::uint16_t>(table(box, 0) +
                               (word * int{sizeof(std::uint16_t)} - periods * period_bytes_));
  }

  STRIDEGUARD_HOST_DEVICE void write_loose_words(const Box& box, int thread) const {
    const SharedMemory shared(box.shared);
    STRIDEGUARD_NO_UNROLL
    for (int item = thread; item < runs_ * max_loose_words_; item += threads_) {
      const auto index = static_cast<int>(loose_words_.divide(item));
      const int loose = item - index * max_loose_words_;
      const auto run = shared.load<Run>(shared.address(list_offset_ + index * entry_bytes));
      const int head =
          box.rounds_begin ? 0 : run.early_words + run.first_cell * cell_words - box.begin;
      const int tail = run.early_words + run.end_cell * cell_words;
      const int word = loose < head ? box.begin + loose : tail + loose - head;
      if (word >= (box.rounds_end ? tail : box.end)) continue;
      Codes<FromBytes, cell_words> codes{};
      codes[0] =
          shared.load_code<FromBytes>(shared.address(run.staged + staged_offset_of(box, word)));
      std::byte* const target = run.cells + (word - run.early_words) * word_stride_;
      store(target, word_at<ToBytes>(map_(codes, misalignment(target, 2 * ToBytes) / ToBytes), 0));
    }
  }

  Map map_;
  std::int64_t word_stride_;
  bool is_dense_;
  int table_origin_;
  int run_origin_;
  bool starts_at_sectors_;
  int runs_;
  int run_thread_bits_;
  Divisor<NarrowIndex> run_spacing_;
  int warp_runs_;
  int spaced_runs_;
  int even_stride_;
  int turn_shift_;
  int list_offset_;
  int table_offset_;
  int period_cells_;
  int period_bytes_;  ///< Of a table.
  int minus_period_bytes_;
  int period_stride_;
  /// 2^32 over the period's cells, rounded up. There are at least two, so that it fits.
  std::uint32_t reciprocal_;
  int max_loose_words_;
  Divisor<NarrowIndex> loose_words_;
  Indexer<1, NarrowIndex, BoxPlan::max_run_axes> word_offsets_;
  RunStarts run_starts_;
};

/// The map of a plain copy.
template <int WordBytes>
struct KeepCodes {
  template <std::size_t Count>
  STRIDEGUARD_HOST_DEVICE auto operator()(const Codes<WordBytes, Count>& codes, int) const {
    return side_by_side<WordBytes>(codes);
  }
};

/// Calls run(copy) with the plan's own BoxCopy.
template <class Run>
void with_box_copy(const BoxPlan& plan, const Run& run) {
  with_word_type(plan.word_bytes, [&]<std::size_t Bytes>(Word<Bytes>) {
    run(BoxCopy<Bytes, Bytes, KeepCodes<Bytes>>(plan, {}));
  });
}

}  // namespace strideguard::detail
