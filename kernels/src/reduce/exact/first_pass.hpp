#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

#include "reduce/exact/chunk_totals.hpp"
#include "reduce/exact/destination.hpp"
#include "reduce/exact/packed_terms.hpp"
#include "reduce/exact/single_terms.hpp"
#include "reduce/exact/weighted_columns.hpp"

// All of the first pass but for how a block's lanes are merged, so that host tests can run it.

namespace strideguard::detail {

template <class EnclosureType, class Source, class IndexType>
class FirstPass {
 public:
  using Enclosure = EnclosureType;
  using Index = IndexType;
  static constexpr int outputs = Source::outputs;
  template <class Kind>
  using Totals = std::array<Kind, outputs>;
  static constexpr bool is_worth_refining = Source::is_worth_refining;
  static constexpr bool loads_early = !std::is_same_v<typename Source::First, NothingYet>;
  static constexpr int resident_blocks = tuning::exact_resident_blocks(
      sizeof(Totals<Enclosure>) + Source::batch_bytes, std::is_same_v<Enclosure, OffsetInterval>);

  /// What one thread works on.
  struct Seat {
    Index place;
    Index chunk;
    int lane;
    bool is_taken;  ///< The last band may have fewer places than seats.
  };
  struct Started {
    Seat seat;
    Source::Row row{};
    Share<Index> share{};
    Source::First first{};
  };

  FirstPass(const ExactPlan& plan, const Sharing& sharing, const Source& source, void* scratch)
      : blocks(sharing.blocks()),
        lanes(sharing.lanes),
        lane_distance(sharing.across ? tuning::block_threads / lanes : 1),
        is_whole(sharing.chunks == 1),
        across_(sharing.across),
        band_bits_(ceil_log2(tuning::block_threads / lanes)),
        lane_bits_(ceil_log2(lanes)),
        inner_blocks_(static_cast<Index>(across_ ? sharing.bands() : sharing.chunks)),
        places_(static_cast<Index>(sharing.places)),
        last_outputs_(static_cast<int>((count_positions(plan.outputs) - 1) % outputs + 1)),
        items_(static_cast<Index>(sharing.items)),
        chunk_items_(static_cast<Index>(sharing.chunk_items)),
        source_(source),
        offsets_(plan.outputs),
        chunk_totals_(plan, scratch),
        destination_(plan) {}

  /// Blocks that run together, and the threads of a warp, read neighbouring memory.
  STRIDEGUARD_HOST_DEVICE Seat seat(Index block, int thread) const {
    const Index outer = is_whole ? (across_ ? 0 : block) : block / inner_blocks_;
    const Index inner = block - outer * inner_blocks_;
    const int in_band = across_ ? thread & (lane_distance - 1) : thread >> lane_bits_;
    const Index place = ((across_ ? inner : outer) << band_bits_) + in_band;
    return {place, across_ ? outer : inner, across_ ? thread >> band_bits_ : thread & (lanes - 1),
            place < places_};
  }

  /// Finds a thread's items, and begins to load them.
  STRIDEGUARD_HOST_DEVICE Started start(const Seat& seat) const {
    Started started{.seat = seat};
    if (!seat.is_taken) return started;
    started.row = source_.row(seat.place, offsets_(seat.place * outputs), outputs_at(seat));
    const Index begin = seat.chunk * chunk_items_;
    const Index end = items_ - begin < chunk_items_ ? items_ : begin + chunk_items_;
    started.share = {begin + seat.lane, static_cast<Index>(lanes), end};
    if (started.share.first < end) started.first = source_.begin(started.row, started.share);
    return started;
  }

  template <class Kind>
  STRIDEGUARD_HOST_DEVICE Totals<Kind> enclose(const Started& started) const {
    Totals<Kind> totals{};
    if (started.seat.is_taken) source_.add(totals, started.row, started.share, started.first);
    return totals;
  }

  /// Lane 0 holds the totals of all lanes. Returns a bit for each output that needs a second pass.
  template <class Kind>
  STRIDEGUARD_HOST_DEVICE unsigned finish(const Seat& seat, const Totals<Kind>& totals) const {
    unsigned unsettled = 0;
    if (!seat.is_taken || seat.lane != 0) return unsettled;
    const OutputOffsets first = offsets_(seat.place * outputs);
    STRIDEGUARD_UNROLL
    for (int i = 0; i < outputs; ++i) {
      if (i == outputs_at(seat)) break;
      if constexpr (std::is_same_v<Kind, Enclosure>) {
        if (!is_whole) {
          chunk_totals_.row(seat.place * outputs + i)[seat.chunk] = totals[i];
          continue;
        }
      }
      if (!destination_.put_if_settled(first, totals[i], i)) unsettled |= 1U << i;
    }
    return unsettled;
  }

  std::int64_t blocks;
  int lanes;
  int lane_distance;  ///< In threads.
  bool is_whole;      ///< Each place is one chunk.

 private:
  STRIDEGUARD_HOST_DEVICE int outputs_at(const Seat& seat) const {
    return outputs > 1 && seat.place == places_ - 1 ? last_outputs_ : outputs;
  }

  bool across_;
  int band_bits_;
  int lane_bits_;
  Index inner_blocks_;
  Index places_;
  int last_outputs_;
  Index items_;
  Index chunk_items_;
  Source source_;
  Indexer<4, Index> offsets_;
  ChunkTotals<Enclosure> chunk_totals_;
  Destination destination_;
};

/// Calls function(packing) with the plan's own, as a constant.
template <class Function>
void with_packing(const ExactPlan& plan, const Function& function) {
  switch (plan.packing) {
    case Packing::none:
      return function(std::integral_constant<Packing, Packing::none>{});
    case Packing::rows:
      return function(std::integral_constant<Packing, Packing::rows>{});
    case Packing::short_rows:
      return function(std::integral_constant<Packing, Packing::short_rows>{});
    case Packing::few_rows:
      return function(std::integral_constant<Packing, Packing::few_rows>{});
    case Packing::columns:
      return function(std::integral_constant<Packing, Packing::columns>{});
    case Packing::weighted_columns:
      return function(std::integral_constant<Packing, Packing::weighted_columns>{});
    case Packing::tiles:
      return function(std::integral_constant<Packing, Packing::tiles>{});
  }
}

/// Calls run(pass) with the pass over the terms, for a plan of this packing.
template <Packing How, class Run>
void with_first_pass(const ExactPlan& plan, void* scratch, const Run& run) {
  const auto enclose_in = [&]<class Enclosure>(Enclosure) {
    const auto run_with = [&]<class Source, class Index>(const Source& source, Index) {
      run(FirstPass<Enclosure, Source, Index>(plan, plan.first, source, scratch));
    };
    if constexpr (How == Packing::none) {
      with_index_type([&]<class Index>(Index index) { run_with(SingleTerms<Index>(plan), index); },
                      plan.items, plan.outputs);
    } else {
      with_float_type(plan.dtype, [&]<Dtype Type>(Group<Type>) {
        if constexpr (std::is_same_v<typename Group<Type>::Real, typename Enclosure::Term>) {
          if constexpr (How == Packing::weighted_columns) {
            run_with(WeightedColumns<Type>(plan), NarrowIndex{});
          } else {
            plan.distinct_inputs() == 2 ? run_with(PackedTerms<Type, 2, How>(plan), NarrowIndex{})
                                        : run_with(PackedTerms<Type, 1, How>(plan), NarrowIndex{});
          }
        }
      });
    }
  };
  std::visit(enclose_in, plan.enclosure);
}

/// Calls run(pass) with the pass that merges chunks.
template <class Run>
void with_merging_pass(const ExactPlan& plan, void* scratch, const Run& run) {
  const auto merge_in = [&]<class Enclosure>(Enclosure) {
    const ChunkTotals<Enclosure> source(plan, scratch);
    const auto run_with = [&]<class Index>(Index) {
      run(FirstPass<Enclosure, ChunkTotals<Enclosure>, Index>(plan, plan.merge, source, scratch));
    };
    with_index_type(run_with, plan.outputs);
  };
  std::visit(merge_in, plan.enclosure);
}

}  // namespace strideguard::detail
