#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "common/indexer.hpp"
#include "copy/gpu/box_plan.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/codes.hpp"
#include "copy/gpu/order.hpp"

// The three steps of a box, between which its threads wait for each other. They are apart from the
// kernel so that host tests can run them.

namespace strideguard::detail {

struct Box {
  std::byte* destination;
  const std::byte* source;  ///< The lowest byte of its first run.
  /// The words of each run that this box stores. Each of these two ends moves back to a sector if
  /// it is shared with another box that has a halo.
  int begin;
  int end;
  bool rounds_begin;
  bool rounds_end;
  std::byte* shared;
};

/// The steps that do not depend on the size of a word: finding a box, and staging it.
class BoxStager {
 public:
  explicit BoxStager(const BoxPlan& plan)
      : destination_(plan.destination),
        source_(plan.source - plan.staging.origin),
        source_span_(plan.source_span),
        threads_(plan.threads),
        slice_words_(plan.gathering.slice_words),
        run_words_(plan.run_words()),
        granule_bytes_(plan.staging.granule_bytes),
        run_bytes_(plan.staging.run_bytes),
        runs_(plan.staging.runs),
        runs_at_once_(plan.threads / plan.staging.run_threads),
        staged_offset_(plan.staged_offset()),
        run_threads_(plan.staging.run_threads),
        run_starts_(run_starts(plan, CopyPlan::from,
                               [&](std::size_t i) { return !plan.staging.spans(i); })) {
    Axes<3> order;
    order.reserve(plan.sides.size());
    for (std::size_t i = 0; i < plan.sides.size(); ++i) {
      const BoxSide& side = plan.sides[i];
      if (side.boxes() == 1) continue;
      order.push_back({side.boxes(),
                       {side.step * side.strides[0], side.step * side.strides[1],
                        static_cast<std::int64_t>(i)}});
    }
    if (plan.order != 1) order_for_both_sides(order);
    if (plan.order == 2) {
      auto first = std::ranges::min_element(order, {}, [](const auto& a) { return a.strides[2]; });
      if (first != order.end()) std::rotate(order.begin(), first, first + 1);
    }
    for (const Axis<3>& axis : order) {
      const auto i = static_cast<std::size_t>(axis.strides[2]);
      const BoxSide& side = plan.sides[i];
      if (i == plan.gathering.last_side) run_cut_ = cut_count_;
      cuts_.at(cut_count_++) = {side.strides,
                                Divisor<NarrowIndex>(static_cast<NarrowIndex>(axis.size)),
                                side.step, side.halo, static_cast<int>(side.size - side.extent())};
    }
  }

  STRIDEGUARD_HOST_DEVICE Box locate(NarrowIndex index, std::byte* shared) const {
    Box box{destination_, source_, 0, run_words_, false, false, shared};
    STRIDEGUARD_NO_UNROLL
    for (int i = 0; i < cut_count_; ++i) {
      const Cut& cut = cuts_[i];
      const NarrowIndex outer = cut.boxes.divide(index);
      const int own = static_cast<int>(index - outer * cut.boxes.divisor) * cut.step;
      const int first = std::min(std::max(own - cut.halo, 0), int{cut.last_first});
      index = outer;
      box.destination += first * cut.strides[CopyPlan::to];
      box.source += first * cut.strides[CopyPlan::from];
      if (i == run_cut_) {
        box.begin = (own - first) * slice_words_;
        box.end = std::min(box.begin + cut.step * slice_words_, int{run_words_});
        box.rounds_begin = cut.halo > 0 && own > 0;
        box.rounds_end = cut.halo > 0 && own - cut.halo < cut.last_first;
      }
    }
    return box;
  }

  /// Works out where the source's runs start. Returns whether one of this thread's is so near an
  /// end of the source that its granules would pass that.
  STRIDEGUARD_HOST_DEVICE bool list_source_runs(const Box& box, int thread) const {
    bool is_near_an_end = false;
    STRIDEGUARD_NO_UNROLL
    for (int run = thread; run < runs_; run += threads_) {
      const std::int64_t start = run_starts_(run)[0] + first_staged(box);
      reinterpret_cast<std::int64_t*>(box.shared)[run] = start;
      const std::byte* const first = box.source + in_memory(start);
      is_near_an_end |= first - source_span_[0] < misalignment(first, granule_bytes_) ||
                        source_span_[1] - first < run_bytes_ + granule_bytes_;
    }
    return is_near_an_end;
  }

 protected:
  /// A run's start is one number, with its offset in memory above its offset in shared memory.
  static constexpr int staged_bits = 16;
  static_assert(tuning::max_shared_bytes <= 1 << staged_bits);
  using RunStarts = Indexer<1, NarrowIndex, BoxPlan::max_sides>;

  STRIDEGUARD_HOST_DEVICE static std::int64_t in_memory(std::int64_t start) {
    return start >> staged_bits;
  }
  STRIDEGUARD_HOST_DEVICE static int in_shared(std::int64_t start) {
    return static_cast<std::uint16_t>(start);
  }

  template <class IsAcross>
  static RunStarts run_starts(const BoxPlan& plan, CopyPlan::Operand operand,
                              const IsAcross& is_across) {
    Axes<1> axes;
    axes.reserve(plan.sides.size());
    for (std::size_t i = 0; i < plan.sides.size(); ++i) {
      const BoxSide& side = plan.sides[i];
      if (!is_across(i) || side.extent() == 1) continue;
      axes.push_back(
          {side.extent(), {side.strides[operand] * (1 << staged_bits) + side.staged_stride}});
    }
    if (axes.empty()) axes.emplace_back();
    return RunStarts(axes);
  }

  /// Where in shared memory the lowest byte of the first run is.
  STRIDEGUARD_HOST_DEVICE int first_staged(const Box& box) const {
    return staged_offset_ + misalignment(box.source, granule_bytes_);
  }

  STRIDEGUARD_HOST_DEVICE void start_staging_runs(const Box& box, int thread,
                                                  bool is_near_an_end) const {
    const auto whole = [](auto* staged, const std::byte* address) {
      start_staging(staged, address);
    };
    if (is_near_an_end) {
      for_each_granule<std::byte, 1>(box, thread, granule_bytes_,
                                     [&](std::byte* staged, const std::byte* address) {
                                       stage_within_the_source(staged, address);
                                     });
    } else if (granule_bytes_ == lane_bytes) {
      for_each_granule<Word<lane_bytes>, 4>(box, thread, lane_bytes, whole);
    } else {
      for_each_granule<Word<tuning::vector_bytes>, 2>(box, thread, tuning::vector_bytes, whole);
    }
  }

  std::byte* destination_;
  const std::byte* source_;
  std::array<const std::byte*, 2> source_span_;
  int threads_;

 private:
  /// A side that has several boxes.
  struct Cut {
    std::array<std::int64_t, 2> strides;
    Divisor<NarrowIndex> boxes;
    int step;
    int halo;
    int last_first;  ///< The first index that the last box stages.
  };

  template <class Granule, int Unrolled, class Stage>
  STRIDEGUARD_HOST_DEVICE void for_each_granule(const Box& box, int thread, int granule_bytes,
                                                const Stage& stage) const {
    const auto first_run = static_cast<int>(run_threads_.divide(thread));
    const auto run_threads = static_cast<int>(run_threads_.divisor);
    if (first_run >= runs_at_once_) return;
    STRIDEGUARD_NO_UNROLL
    for (int along = (thread - first_run * run_threads) * granule_bytes;
         along < run_bytes_ + granule_bytes - 1; along += run_threads * granule_bytes) {
      STRIDEGUARD_NO_UNROLL
      for (int run = first_run; run < runs_; run += runs_at_once_) {
        const std::int64_t start = reinterpret_cast<const std::int64_t*>(box.shared)[run];
        const int byte = along - (in_shared(start) & (granule_bytes - 1));
        if (byte >= run_bytes_) continue;
        stage(reinterpret_cast<Granule*>(box.shared + (in_shared(start) + byte)),
              box.source + in_memory(start) + byte);
      }
    }
  }

  STRIDEGUARD_HOST_DEVICE void stage_within_the_source(std::byte* staged,
                                                       const std::byte* address) const {
    if (address < source_span_[0] || source_span_[1] - address < granule_bytes_) {
      STRIDEGUARD_NO_UNROLL
      for (int i = 0; i < granule_bytes_; ++i) {
        if (address + i >= source_span_[0] && address + i < source_span_[1]) staged[i] = address[i];
      }
    } else if (granule_bytes_ == lane_bytes) {
      start_staging(reinterpret_cast<Word<lane_bytes>*>(staged), address);
    } else {
      start_staging(reinterpret_cast<Word<tuning::vector_bytes>*>(staged), address);
    }
  }

  int slice_words_;
  int run_words_;
  int granule_bytes_;
  int run_bytes_;
  int runs_;
  int runs_at_once_;
  int staged_offset_;
  int cut_count_ = 0;
  int run_cut_ = -1;  ///< The one that cuts the destination's runs.
  Divisor<NarrowIndex> run_threads_;
  RunStarts run_starts_;
  std::array<Cut, BoxPlan::max_sides> cuts_{};
};

/// Stores map(codes, odd), which turns the codes of some source words into those of the
/// destination, side by side. The first goes to an odd multiple of its size if `odd` is 1, and the
/// others alternate.
template <int FromBytes, int ToBytes, class Map>
class BoxCopy : public BoxStager {
  static constexpr int cell_words = box_cell_words(ToBytes);
  static constexpr int cell_bytes = cell_words * ToBytes;
  static constexpr int batch = tuning::box_cells_at_once;
  using Cell = Word<cell_bytes>;
  using Offsets = Word<cell_words * sizeof(std::uint16_t)>;

 public:
  BoxCopy(const BoxPlan& plan, const Map& map)
      : BoxStager(plan),
        map_(map),
        word_stride_(plan.sides[0].strides[CopyPlan::to]),
        is_dense_(plan.gathering.is_dense),
        halo_bytes_(plan.halo_bytes),
        table_origin_(table_origin(plan)),
        run_origin_(plan.staging.origin - table_origin_),
        starts_at_sectors_(plan.gathering.starts_at_sectors),
        runs_(plan.gathering.runs),
        run_thread_bits_(ceil_log2(plan.gathering.run_threads)),
        turn_shift_(plan.gathering.turn_shift),
        list_offset_(plan.destination_list_offset()),
        table_offset_(plan.table_offset()),
        period_cells_(plan.gathering.period / cell_words),
        period_bytes_(period_cells_ * int{sizeof(Offsets)}),
        minus_period_bytes_(-period_bytes_),
        period_stride_(plan.gathering.period / plan.gathering.slice_words *
                       plan.sides[plan.gathering.last_side].staged_stride),
        reciprocal_(static_cast<std::uint32_t>(ceil_div(std::int64_t{1} << 32, period_cells_))),
        max_loose_words_(max_loose_words(plan)),
        loose_words_(std::max(max_loose_words_, 1)),
        word_offsets_(word_axes(plan)),
        run_starts_(run_starts(plan, CopyPlan::to,
                               [&](std::size_t i) { return i > plan.gathering.last_side; })) {}

  /// The tables are filled while the source is on its way.
  STRIDEGUARD_HOST_DEVICE void read(const Box& box, int thread, bool is_near_an_end) const {
    start_staging_runs(box, thread, is_near_an_end);
    list_destination_runs(box, thread);
    list_offsets(box, threads_ - 1 - thread);
    finish_staging();
  }

  STRIDEGUARD_HOST_DEVICE void write(const Box& box, int thread) const {
    if (is_dense_) write_cells(box, thread);
    if (!box.rounds_begin || !box.rounds_end) write_loose_words(box, thread);
  }

 private:
  /// What a box stores of one run: whole, aligned cells, and loose words on either side of them.
  struct alignas(BoxPlan::destination_entry_bytes) Run {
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
    for (std::size_t i = 0; i <= plan.gathering.last_side; ++i) {
      origin -= (plan.sides[i].extent() - 1) * std::min(plan.sides[i].staged_stride, 0);
    }
    return origin;
  }

  static int max_loose_words(const BoxPlan& plan) {
    if (!plan.gathering.is_dense) return plan.run_words();
    const BoxSide& last = plan.sides[plan.gathering.last_side];
    const bool is_whole =
        (plan.run_alignment() | last.size * last.strides[CopyPlan::to]) % cell_bytes == 0;
    return is_whole ? 0 : 2 * (cell_words - 1);
  }

  static Axes<1> word_axes(const BoxPlan& plan) {
    Axes<1> axes(plan.gathering.last_side + 1);
    for (std::size_t i = 0; i < axes.size(); ++i) {
      axes[i] = {plan.sides[i].extent(), {plan.sides[i].staged_stride}};
    }
    return axes;
  }

  STRIDEGUARD_HOST_DEVICE Run* runs(const Box& box) const {
    return reinterpret_cast<Run*>(box.shared + list_offset_);
  }

  /// There is a table for each word of a cell, which starts at that word. So one aligned load gives
  /// the offsets of a cell, wherever in a run it starts.
  STRIDEGUARD_HOST_DEVICE std::byte* table(const Box& box, int word) const {
    return box.shared + (table_offset_ + word * period_bytes_);
  }

  STRIDEGUARD_HOST_DEVICE int periods_before(unsigned cell) const {
    return static_cast<int>(high_product(cell, reciprocal_));
  }

  STRIDEGUARD_HOST_DEVICE void list_destination_runs(const Box& box, int thread) const {
    STRIDEGUARD_NO_UNROLL
    for (int run = thread; run < runs_; run += threads_) {
      const std::int64_t start = run_starts_(run)[0] + (first_staged(box) + run_origin_);
      std::byte* const words = box.destination + in_memory(start);
      Run entry{words, static_cast<std::uint16_t>(start), 0, 0, 0, 0};
      if (is_dense_) {
        const auto rounded = [&](int word, bool rounds) {
          return word - misalignment(words + word * ToBytes, rounds ? halo_bytes_ : 1) / ToBytes;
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
      runs(box)[run] = entry;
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

  STRIDEGUARD_HOST_DEVICE void write_cells(const Box& box, int thread) const {
    const int run_threads = computed_once(1 << run_thread_bits_);
    const int along = computed_once(thread & (run_threads - 1));
    const int runs_at_once = computed_once(threads_ >> run_thread_bits_);
    const int turn = thread >> turn_shift_ & (cell_words - 1);
    const Turn<sizeof(std::uint16_t), sizeof(Offsets)> turn_offsets(turn);
    const Turn<ToBytes, cell_bytes> turn_back(turn);
    const SharedMemory shared(box.shared);
    const int tables = computed_once(shared.address(table_offset_));
    STRIDEGUARD_NO_UNROLL
    for (int index = thread >> run_thread_bits_; index < runs_; index += runs_at_once) {
      const auto run = std::bit_cast<Run>(
          load<Word<sizeof(Run)>>(reinterpret_cast<const std::byte*>(runs(box) + index)));
      Cell* const cells = reinterpret_cast<Cell*>(in_global_memory(run.cells));
      const int offsets = tables + run.early_words * period_bytes_;
      const int staged = shared.address(run.staged);
      STRIDEGUARD_NO_UNROLL
      for (int first = run.first_cell - run.idle_threads + along; first < run.end_cell;
           first += batch * run_threads) {
        const auto exists = [&](int i) {
          return i == 0 ? first >= run.first_cell : first + i * run_threads < run.end_cell;
        };
        Codes<FromBytes, batch * cell_words> codes;
        STRIDEGUARD_UNROLL
        for (int i = 0; i < batch; ++i) {
          // A cell that does not exist repeats one that does, which spares each load a test.
          const int cell = exists(i) ? first + i * run_threads : run.first_cell;
          const int periods = periods_before(cell);
          const Offsets in_period = turn_offsets(load<Offsets>(
              shared.at(offsets + cell * int{sizeof(Offsets)} + periods * minus_period_bytes_)));
          STRIDEGUARD_UNROLL
          for (int word = 0; word < cell_words; ++word) {
            codes[i * cell_words + word] = load_code<FromBytes>(shared.at(
                add_half(staged + periods * period_stride_, in_period.lanes[word / 2], word % 2)));
          }
        }
        const auto mapped = map_(codes, turn & 1);
        STRIDEGUARD_UNROLL
        for (int i = 0; i < batch; ++i) {
          const Cell cell = turn_back(word_at<cell_bytes>(mapped, i));
          if (exists(i))
            store(reinterpret_cast<std::byte*>(cells + (first + i * run_threads)), cell);
        }
      }
    }
  }

  STRIDEGUARD_HOST_DEVICE void write_loose_words(const Box& box, int thread) const {
    STRIDEGUARD_NO_UNROLL
    for (int item = thread; item < runs_ * max_loose_words_; item += threads_) {
      const auto index = static_cast<int>(loose_words_.divide(item));
      const int loose = item - index * max_loose_words_;
      const Run run = runs(box)[index];
      const int head =
          box.rounds_begin ? 0 : run.early_words + run.first_cell * cell_words - box.begin;
      const int tail = run.early_words + run.end_cell * cell_words;
      const int word = loose < head ? box.begin + loose : tail + loose - head;
      if (word >= (box.rounds_end ? tail : box.end)) continue;
      const int periods = periods_before(static_cast<unsigned>(word) / cell_words);
      const int offset = load<std::uint16_t>(
          table(box, 0) + (word * int{sizeof(std::uint16_t)} - periods * period_bytes_));
      Codes<FromBytes, cell_words> codes{};
      codes[0] =
          load_code<FromBytes>(box.shared + (run.staged + periods * period_stride_ + offset));
      std::byte* const target =
          in_global_memory(run.cells) + (word - run.early_words) * word_stride_;
      store(target, word_at<ToBytes>(map_(codes, misalignment(target, 2 * ToBytes) / ToBytes), 0));
    }
  }

  Map map_;
  std::int64_t word_stride_;
  bool is_dense_;
  int halo_bytes_;
  int table_origin_;
  int run_origin_;
  bool starts_at_sectors_;
  int runs_;
  int run_thread_bits_;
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
