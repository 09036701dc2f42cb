#pragma once

#include <utility>
#include <vector>

#include "reduce/exact/first_pass.hpp"
#include "reduce/exact/second_pass.hpp"
#include "reduce/exact/tiled_pass.hpp"

// A GPU's plan of `exact`, run on the host. Loops stand in for the threads, and run the same index
// and rounding arithmetic.

namespace strideguard::testing {

using Outputs = std::vector<std::int64_t>;

/// Returns the outputs that are unsettled.
template <class Pass>
Outputs enclose_on_host(const Pass& pass) {
  Outputs unsettled;
  const auto enclose = [&](const auto& seat) { return pass.enclose(seat, [] {}); };
  for (typename Pass::Index block = 0; std::cmp_less(block, pass.blocks); ++block) {
    for (int thread = 0; thread < detail::tuning::block_threads; ++thread) {
      const auto seat = pass.seat(block, thread);
      if (seat.lane != 0 || !seat.is_taken) continue;
      auto totals = enclose(seat);
      for (int lane = 1; lane < pass.lanes; ++lane) {
        const auto more = enclose(pass.seat(block, thread + lane * pass.lane_distance));
        for (int i = 0; i < Pass::outputs; ++i) totals[i].merge(more[i]);
      }
      const unsigned bits = pass.finish(seat, totals);
      for (int i = 0; i < Pass::outputs; ++i) {
        if ((bits >> i & 1) != 0) unsettled.push_back(seat.place * Pass::outputs + i);
      }
    }
  }
  return unsettled;
}

/// The same for tiles. Shared memory is all NaNs before each, so that a stale read shows.
template <class Enclosure>
Outputs enclose_on_host(const detail::TiledPass<Enclosure>& pass) {
  Outputs unsettled;
  for (detail::NarrowIndex block = 0; std::cmp_less(block, pass.blocks); ++block) {
    const auto band = pass.band(block);
    const auto finish = [&](int row, const Enclosure& total) {
      if (pass.finish(band, row, total)) unsettled.push_back(band.first_output + row);
    };
    std::vector<Enclosure> totals(pass.threads);
    for (auto index = band.chunk; index < pass.tiles; index += pass.chunks.divisor) {
      std::vector shared(pass.tile_bytes, std::byte{0xFF});
      typename detail::TiledPass<Enclosure>::StagedTile tile{};
      for (int thread = 0; thread < pass.threads; ++thread) {
        tile = pass.stage(band, index, thread, shared.data());
      }
      for (int thread = 0; thread < pass.threads; ++thread) {
        pass.add(totals[thread], tile, pass.seat(thread), shared.data(), [&](int row) {
          if (pass.finishes_each_round) finish(row, std::exchange(totals[thread], {}));
        });
      }
    }
    for (int thread = 0; thread < pass.threads && !pass.finishes_each_round; ++thread) {
      const auto seat = pass.merging_seat(thread);
      if (seat.lane != 0 || seat.row >= band.outputs) continue;
      for (int lane = 1; lane < pass.lanes; ++lane) {
        totals[thread].merge(totals[thread + lane * pass.lane_distance]);
      }
      finish(seat.row, totals[thread]);
    }
  }
  return unsettled;
}

/// Returns the outputs that are left to the second pass.
inline Outputs first_pass_on_host(const detail::ExactPlan& plan, void* scratch) {
  Outputs unsettled;
  const auto enclose = [&](const auto& pass) { unsettled = enclose_on_host(pass); };
  with_packing(plan, [&](auto packing) {
    if constexpr (packing == detail::Packing::tiles) {
      with_tiled_pass(plan, scratch, enclose);
    } else {
      with_first_pass<packing>(plan, scratch, enclose);
    }
  });
  if (plan.first.chunks > 1) with_merging_pass(plan, scratch, enclose);
  return unsettled;
}

inline void run_on_host(const detail::ExactPlan& plan, void* scratch) {
  using detail::Loops;
  namespace fixed_point = detail::fixed_point;
  const Outputs unsettled = first_pass_on_host(plan, scratch);
  const auto second_pass = [&]<class Index>(Index) {
    const detail::SecondPass<Index> pass(plan);
    for (const std::int64_t output : unsettled) {
      const std::int64_t parts = detail::warps_per_output(
          std::ssize(unsettled), plan.scratch.slot_count, plan.second_pass_blocks * 8);
      fixed_point::Number number{};
      const fixed_point::Plain sink{number.data()};
      for (std::int64_t part = 0; part < parts; ++part) {
        const detail::Slice slice = detail::slice_of(pass.terms, part, parts);
        for (int lane = 0; lane < detail::tuning::warp_threads; ++lane) {
          plan.first.chunks > 1 ? pass.template add_lane<Loops::typed>(output, slice, lane, sink)
                                : pass.template add_lane<Loops::compact>(output, slice, lane, sink);
        }
      }
      pass.finish(output, number.data());
    }
  };
  detail::with_index_type(second_pass, plan.reduced, plan.outputs);
}

}  // namespace strideguard::testing
