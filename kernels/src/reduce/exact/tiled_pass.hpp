#pragma once

#include <array>
#include <cstdint>

#include "reduce/exact/chunk_totals.hpp"
#include "reduce/exact/destination.hpp"
#include "reduce/exact/input_types.hpp"
#include "reduce/exact/staged_input.hpp"

// The first pass over tiles, but for its barriers and how a block's lanes are merged, so that host
// tests can run it. tile_plan.hpp has its words.

namespace strideguard::detail {

template <class EnclosureType>
class TiledPass {
 public:
  using Enclosure = EnclosureType;
  using Index = NarrowIndex;
  static constexpr bool is_worth_refining = true;

  /// What one block works on: every `chunks`th tile of a band, from tile number `chunk`.
  struct Band {
    OutputOffsets offsets;
    NarrowIndex first_output;
    int outputs;
    NarrowIndex chunk;
  };
  struct Seat {
    int row;  ///< In the first round.
    int lane;
  };
  struct StagedTile {
    std::array<int, 2> sizes;
    std::array<int, 2> origins;  ///< Of the inputs, in shared memory.
  };

  TiledPass(const ExactPlan& plan, void* scratch)
      : blocks(plan.tiles.bands * plan.first.chunks),
        tile_bytes(plan.tiles.shared_bytes),
        threads(plan.tiles.threads),
        seats(plan.tiles.seats),
        rows_are_reduced(plan.tiles.rows_are_reduced),
        lanes(rows_are_reduced ? threads : plan.tiles.lanes()),
        lane_distance(plan.tiles.across && !rows_are_reduced ? seats : 1),
        tiles(static_cast<NarrowIndex>(count_positions(plan.tiles.walk))),
        chunks(static_cast<NarrowIndex>(plan.first.chunks)),
        finishes_each_round(!rows_are_reduced && plan.tiles.rounds() > 1),
        across_(plan.tiles.across),
        is_dot_(plan.is_dot),
        stages_both_(plan.distinct_inputs() == 2),
        dtypes_(plan.input_dtypes),
        seat_bits_(ceil_log2(seats)),
        lane_bits_(ceil_log2(plan.tiles.lanes())),
        sizes_(plan.tiles.sizes),
        extents_(plan.tiles.extents),
        band_outputs_(plan.tiles.band_outputs()),
        run_(static_cast<NarrowIndex>(rows_are_reduced ? 1 : extents_[along_rows])),
        bands_in_run_(static_cast<NarrowIndex>(ceil_div(run_, band_outputs_))),
        inputs_(plan.inputs),
        staged_{StagedInput(plan, plan.tiles, 0), StagedInput(plan, plan.tiles, 1)},
        chunk_totals_(plan, scratch),
        destination_(plan),
        output_offsets_(plan.outputs),
        tile_offsets_(plan.tiles.walk) {}

  STRIDEGUARD_HOST_DEVICE Band band(NarrowIndex block) const {
    const NarrowIndex band = chunks.divide(block);
    const NarrowIndex run = bands_in_run_.divide(band);
    const NarrowIndex in_run = (band - run * bands_in_run_.divisor) * band_outputs_;
    const NarrowIndex first = run * run_ + in_run;
    return {output_offsets_(first), first, static_cast<int>(lesser(run_ - in_run, band_outputs_)),
            block - band * chunks.divisor};
  }

  STRIDEGUARD_HOST_DEVICE Seat seat(int thread) const {
    if (across_) return {thread & (seats - 1), thread >> seat_bits_};
    return {thread >> lane_bits_, thread & ((1 << lane_bits_) - 1)};
  }

  /// A thread's output within its band, and its lane among the `lanes` of that output.
  STRIDEGUARD_HOST_DEVICE Seat merging_seat(int thread) const {
    return rows_are_reduced ? Seat{0, thread} : seat(thread);
  }

  /// Starts one thread's share of a tile's copy to shared memory, or only says where it went.
  STRIDEGUARD_HOST_DEVICE StagedTile stage(const Band& band, NarrowIndex index, int thread,
                                           std::byte* shared, bool copies = true) const {
    const auto at = tile_offsets_(index);
    const auto size = [&](TileAxis axis, ExactTiles::Operand first) {
      return static_cast<int>(lesser(extents_[axis] - at[first], sizes_[axis]));
    };
    StagedTile tile{{size(along_terms, ExactTiles::first_term),
                     rows_are_reduced ? size(along_rows, ExactTiles::first_row) : band.outputs},
                    {}};
    const auto stage_input = [&](int i) {
      return staged_[i].stage(inputs_[i] + band.offsets[i] + at[i], tile.sizes, thread, shared,
                              copies);
    };
    tile.origins[0] = stage_input(0);
    tile.origins[1] = stages_both_ ? stage_input(1) : tile.origins[0];
    return tile;
  }

  /// Adds a lane's terms of each of its rows to `total`.
  template <class Kind>
  STRIDEGUARD_HOST_DEVICE void add(Kind& total, const StagedTile& tile, const Seat& seat,
                                   const std::byte* shared) const {
    const int count = (tile.sizes[along_terms] - seat.lane + (1 << lane_bits_) - 1) >> lane_bits_;
    with_terms(shared, [&](const auto& terms) {
      STRIDEGUARD_NO_UNROLL
      for (int row = seat.row; row < tile.sizes[along_rows]; row += seats) {
        add_row(total, terms, start_of(tile, row, seat.lane), count);
      }
    });
  }

  /// For a pass that `finishes_each_round`: adds up and finishes a thread's rows, a few at once so
  /// that none waits for its own last addition. Returns a bit for each round that is unsettled.
  template <class Kind>
  STRIDEGUARD_HOST_DEVICE unsigned finish_rounds(const Band& band, const StagedTile& tile,
                                                 const Seat& seat, const std::byte* shared) const {
    constexpr int together = tuning::tile_rounds_at_once;
    const int last = tile.sizes[along_rows] - 1;
    unsigned unsettled = 0;
    with_terms(shared, [&](const auto& terms) {
      STRIDEGUARD_NO_UNROLL
      for (int round = 0, row = seat.row; row <= last; round += together, row += together * seats) {
        std::array<Kind, together> totals{};
        std::array<Places, together> at;
        STRIDEGUARD_UNROLL
        for (int i = 0; i < together; ++i) {
          at[i] = start_of(tile, row + i * seats > last ? last : row + i * seats, 0);
        }
        int count = tile.sizes[along_terms];
        const auto add_batches = [&]<int Count>(std::integral_constant<int, Count>) {
          STRIDEGUARD_NO_UNROLL
          for (; count >= Count; count -= Count) {
            STRIDEGUARD_UNROLL
            for (int i = 0; i < together; ++i) terms.template add_next<Count>(totals[i], at[i]);
          }
        };
        // Batches of three suit points and colours, and leave any other row two terms at most.
        add_batches(std::integral_constant<int, 3>{});
        add_batches(std::integral_constant<int, 1>{});
        STRIDEGUARD_UNROLL
        for (int i = 0; i < together; ++i) {
          if (row + i * seats > last) break;
          if (!destination_.put_if_settled(band.offsets, totals[i], row + i * seats)) {
            unsettled |= 1U << (round + i);
          }
        }
      }
    });
    return unsettled;
  }

  /// For the lane that holds a row's total. Returns whether the output is unsettled.
  template <class Kind>
  STRIDEGUARD_HOST_DEVICE bool finish(const Band& band, int row, const Kind& total) const {
    if constexpr (std::is_same_v<Kind, Enclosure>) {
      if (chunks.divisor > 1) {
        chunk_totals_.row(band.first_output + row)[band.chunk] = total;
        return false;
      }
    }
    return !destination_.put_if_settled(band.offsets, total, row);
  }

  std::int64_t blocks;
  int tile_bytes;  ///< In shared memory.
  int threads;
  int seats;
  bool rows_are_reduced;
  int lanes;          ///< The threads whose totals make one output's.
  int lane_distance;  ///< In threads.
  NarrowIndex tiles;  ///< Of a band.
  Divisor<NarrowIndex> chunks;
  /// A band is one tile, in which each thread has several whole outputs to itself.
  bool finishes_each_round;

 private:
  /// Where a term of each input is in shared memory.
  using Places = std::array<int, 2>;

  struct Squares {};
  /// Reads a lane's terms of a row. `Y` is void in a sum, and Squares if both inputs are one.
  template <class X, class Y>
  struct Terms {
    template <int Count, class Kind>
    STRIDEGUARD_HOST_DEVICE void add_next(Kind& total, Places& at) const {
      const auto x = next<X, Count>(at, 0);
      if constexpr (std::is_void_v<Y>) {
        STRIDEGUARD_UNROLL
        for (const auto value : x) total.add(value);
      } else if constexpr (std::is_same_v<Y, Squares>) {
        STRIDEGUARD_UNROLL
        for (const auto value : x) total.add(value, value);
      } else {
        const auto y = next<Y, Count>(at, 1);
        STRIDEGUARD_UNROLL
        for (int i = 0; i < Count; ++i) add_product(total, x[i], y[i]);
      }
    }

    template <class Pack, int Count>
    STRIDEGUARD_HOST_DEVICE auto next(Places& at, int input) const {
      std::array<typename Pack::Real, Count> values;
      STRIDEGUARD_UNROLL
      for (auto& value : values) {
        value = Pack::value_of(load<typename Pack::Code>(shared + at[input]));
        at[input] += steps[input];
      }
      return values;
    }

    const std::byte* shared;
    Places steps;
  };

  template <class Use>
  STRIDEGUARD_HOST_DEVICE void with_terms(const std::byte* shared, const Use& use) const {
    const Places steps{staged_[0].shared_stride(along_terms) * (1 << lane_bits_),
                       staged_[1].shared_stride(along_terms) * (1 << lane_bits_)};
    const auto with_types = [&]<class X, class Y>(InputTypes<X, Y>) {
      if constexpr (std::is_void_v<Y>) {
        if (is_dot_) return use(Terms<X, Squares>{shared, steps});
      }
      use(Terms<X, Y>{shared, steps});
    };
    with_input_types<typename Enclosure::Term>(dtypes_, stages_both_, with_types);
  }

  STRIDEGUARD_HOST_DEVICE Places start_of(const StagedTile& tile, int row, int lane) const {
    const auto place = [&](int i) {
      return tile.origins[i] + row * staged_[i].shared_stride(along_rows) +
             lane * staged_[i].shared_stride(along_terms);
    };
    return {place(0), place(1)};
  }

  template <class Kind, class Reader>
  STRIDEGUARD_HOST_DEVICE static void add_row(Kind& total, const Reader& terms, Places at,
                                              int count) {
    // A finer enclosure is slow enough to hide its own loads, and less code builds sooner.
    if constexpr (std::is_same_v<Kind, Enclosure>) {
      STRIDEGUARD_NO_UNROLL
      for (; count >= 8; count -= 8) terms.template add_next<8>(total, at);
    }
    STRIDEGUARD_NO_UNROLL
    for (; count >= 4; count -= 4) terms.template add_next<4>(total, at);
    STRIDEGUARD_NO_UNROLL
    for (; count > 0; --count) terms.template add_next<1>(total, at);
  }

  bool across_;
  bool is_dot_;
  bool stages_both_;
  std::array<Dtype, 2> dtypes_;
  int seat_bits_;
  int lane_bits_;  ///< Of the lanes of one seat.
  std::array<int, 2> sizes_;
  std::array<std::int64_t, 2> extents_;
  int band_outputs_;
  NarrowIndex run_;  ///< The outputs along the rows' axis.
  Divisor<NarrowIndex> bands_in_run_;
  std::array<const std::byte*, 2> inputs_;
  std::array<StagedInput, 2> staged_;
  ChunkTotals<Enclosure> chunk_totals_;
  Destination destination_;
  Indexer<4, NarrowIndex> output_offsets_;
  Indexer<4, NarrowIndex> tile_offsets_;
};

/// Calls run(pass) with the pass over the terms, for a plan whose packing is tiles.
template <class Run>
void with_tiled_pass(const ExactPlan& plan, void* scratch, const Run& run) {
  std::visit([&]<class Enclosure>(Enclosure) { run(TiledPass<Enclosure>(plan, scratch)); },
             plan.enclosure);
}

}  // namespace strideguard::detail
