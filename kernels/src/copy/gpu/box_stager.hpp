#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "common/indexer.hpp"
#include "copy/gpu/box_plan.hpp"
#include "copy/gpu/cell.hpp"
#include "copy/gpu/shared_memory.hpp"

namespace strideguard::detail {

/// What the threads of a block know of their box.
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
  static constexpr int vector_bytes = tuning::vector_bytes;

 public:
  explicit BoxStager(const BoxPlan& plan)
      : destination_(plan.destination),
        source_(plan.source - plan.staging.origin),
        source_span_(plan.source_span),
        threads_(plan.threads),
        slice_words_(plan.gathering.slice_words),
        run_words_(plan.run_words()),
        run_bytes_(plan.staging.run_bytes),
        runs_(plan.staging.runs),
        runs_at_once_(plan.threads / plan.staging.run_threads),
        staged_offset_(plan.staged_offset()),
        run_threads_(plan.staging.run_threads),
        run_starts_(run_starts(plan, CopyPlan::from,
                               [&](std::size_t i) { return !plan.staging.spans(i); })) {
    for (std::size_t i = 0; i < plan.sides.size(); ++i) {
      const BoxSide& side = plan.sides[i];
      if (side.boxes() == 1) continue;
      if (i == plan.gathering.last_side) run_cut_ = cut_count_;
      cuts_.at(cut_count_++) = {side.strides,
                                Divisor<NarrowIndex>(static_cast<NarrowIndex>(side.boxes())),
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

  /// Works out which vectors hold each run of the source.
  STRIDEGUARD_HOST_DEVICE void list_source_runs(const Box& box, int thread) const {
    STRIDEGUARD_NO_UNROLL
    for (int index = thread; index < runs_; index += threads_) {
      const std::int64_t start = run_starts_(index)[0] + first_staged(box);
      const int early = in_shared(start) % vector_bytes;
      SourceRun run{box.source + in_memory(start) - early, in_shared(start) - early,
                    (early + run_bytes_ + vector_bytes - 1) & -vector_bytes};
      if (run.vectors < source_span_[0]) {
        stage_bytes(box, run, 0);
        run = {run.vectors + vector_bytes, run.staged + vector_bytes, run.bytes - vector_bytes};
      }
      if (run.bytes > 0 && source_span_[1] - run.vectors < run.bytes) {
        run.bytes -= vector_bytes;
        stage_bytes(box, run, run.bytes);
      }
      store_entry(box.shared, index, run);
    }
  }

 protected:
  static constexpr int entry_bytes = BoxPlan::entry_bytes;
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
    // Neighbouring threads take runs that are close in memory.
    std::ranges::sort(axes, {}, [](const Axis<1>& axis) { return std::abs(axis.strides[0]); });
    if (axes.empty()) axes.emplace_back();
    return RunStarts(axes);
  }

  /// Where in shared memory the lowest byte of the first run is.
  STRIDEGUARD_HOST_DEVICE int first_staged(const Box& box) const {
    return staged_offset_ + misalignment(box.source, tuning::shared_row_bytes);
  }

  STRIDEGUARD_HOST_DEVICE void start_staging_runs(const Box& box, int thread) const {
    const auto first_run = static_cast<int>(run_threads_.divide(thread));
    const auto run_threads = static_cast<int>(run_threads_.divisor);
    if (first_run >= runs_at_once_) return;
    const SharedMemory shared(box.shared);
    STRIDEGUARD_NO_UNROLL
    for (int byte = (thread - first_run * run_threads) * vector_bytes;
         byte < run_bytes_ + vector_bytes - 1; byte += run_threads * vector_bytes) {
      const int staged = computed_once(shared.address(byte));
      const int end = computed_once(shared.address(runs_ * entry_bytes));
      const int step = computed_once(runs_at_once_ * entry_bytes);
      STRIDEGUARD_NO_UNROLL
      for (int entry = shared.address(first_run * entry_bytes); entry < end; entry += step) {
        const auto run = shared.load<SourceRun>(entry);
        if (byte >= run.bytes) continue;
        shared.start_staging(staged + run.staged, run.vectors + static_cast<unsigned>(byte));
      }
    }
  }

  /// An entry of either list of runs is stored in one piece.
  template <class Entry>
  STRIDEGUARD_HOST_DEVICE static void store_entry(std::byte* list, int index, const Entry& entry) {
    reinterpret_cast<Word<entry_bytes>*>(list)[index] = std::bit_cast<Word<entry_bytes>>(entry);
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

  /// The aligned vectors that hold a run of the source.
  struct SourceRun {
    const std::byte* vectors;
    int staged;
    int bytes;
  };

  /// Stages a vector that passes an end of the source, as far as it lies inside.
  STRIDEGUARD_HOST_DEVICE void stage_bytes(const Box& box, const SourceRun& run, int first) const {
    STRIDEGUARD_NO_UNROLL
    for (int i = first; i < first + vector_bytes; ++i) {
      const std::byte* const byte = run.vectors + i;
      if (byte >= source_span_[0] && byte < source_span_[1]) box.shared[run.staged + i] = *byte;
    }
  }

  int slice_words_;
  int run_words_;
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

}  // namespace strideguard::detail
