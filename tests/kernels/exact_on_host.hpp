#pragma once

#include <bit>
#include <vector>

#include "reduce/exact/few_rows_pass.hpp"
#include "reduce/exact/first_pass.hpp"
#include "reduce/exact/second_pass.hpp"
#include "reduce/exact/tiled_pass.hpp"

// A GPU's plan of `exact`, run on the host. Loops stand in for the threads, and run the same index
// and rounding arithmetic.

namespace strideguard::testing {

using Outputs = std::vector<std::int64_t>;

/// Each of these runs one block of a pass in an enclosure of the given kind, and returns the
/// outputs that it leaves unsettled.
template <class Kind, class Enclosure, class Source, class Index>
Outputs enclose_block(const detail::FirstPass<Enclosure, Source, Index>& pass, std::int64_t block) {
  Outputs unsettled;
  const auto seat_of = [&](int thread) { return pass.seat(static_cast<Index>(block), thread); };
  const auto enclose = [&](int thread) {
    return pass.template enclose<Kind>(pass.start(seat_of(thread)));
  };
  for (int thread = 0; thread < detail::tuning::block_threads; ++thread) {
    const auto seat = seat_of(thread);
    if (seat.lane != 0 || !seat.is_taken) continue;
    auto totals = enclose(thread);
    for (int lane = 1; lane < pass.lanes; ++lane) {
      const auto more = enclose(thread + lane * pass.lane_distance);
      for (int i = 0; i < Source::outputs; ++i) totals[i].merge(more[i]);
    }
    const unsigned bits = pass.finish(seat, totals);
    for (int i = 0; i < Source::outputs; ++i) {
      if ((bits >> i & 1) != 0) unsettled.push_back(seat.place * Source::outputs + i);
    }
  }
  return unsettled;
}

template <class Kind, Dtype Type, int Inputs>
Outputs enclose_block(const detail::FewRowsPass<Type, Inputs>& pass, std::int64_t block) {
  const auto row = static_cast<int>(block);
  Kind total;
  for (int lane = 0; lane < pass.lanes; ++lane) {
    total.merge(pass.template enclose<Kind>(pass.locate(row), lane));
  }
  return pass.finish(row, total) ? Outputs{} : Outputs{row};
}

/// Shared memory is all NaNs before each tile, so that a stale read shows.
template <class Kind, class Enclosure>
Outputs enclose_block(const detail::TiledPass<Enclosure>& pass, std::int64_t block) {
  Outputs unsettled;
  const auto band = pass.band(static_cast<detail::NarrowIndex>(block));
  std::vector<Kind> totals(pass.threads);
  for (auto index = band.chunk; index < pass.tiles; index += pass.chunks.divisor) {
    std::vector shared(pass.tile_bytes, std::byte{0xFF});
    typename detail::TiledPass<Enclosure>::StagedTile tile{};
    for (int thread = 0; thread < pass.threads; ++thread) {
      tile = pass.stage(band, index, thread, shared.data());
    }
    for (int thread = 0; thread < pass.threads; ++thread) {
      const auto seat = pass.seat(thread);
      if (!pass.finishes_each_round) {
        pass.add(totals[thread], tile, seat, shared.data());
        continue;
      }
      unsigned bits = pass.template finish_rounds<Kind>(band, tile, seat, shared.data());
      for (; bits != 0; bits &= bits - 1) {
        unsettled.push_back(band.first_output + seat.row + std::countr_zero(bits) * pass.seats);
      }
    }
  }
  for (int thread = 0; thread < pass.threads && !pass.finishes_each_round; ++thread) {
    const auto seat = pass.merging_seat(thread);
    if (seat.lane != 0 || seat.row >= band.outputs) continue;
    for (int lane = 1; lane < pass.lanes; ++lane) {
      totals[thread].merge(totals[thread + lane * pass.lane_distance]);
    }
    if (pass.finish(band, seat.row, totals[thread]))
      unsettled.push_back(band.first_output + seat.row);
  }
  return unsettled;
}

/// Returns the outputs that are unsettled, after the finer enclosure too if the pass has that step.
template <class Pass>
Outputs enclose_on_host(const Pass& pass, bool refines) {
  Outputs all;
  for (std::int64_t block = 0; block < pass.blocks; ++block) {
    Outputs unsettled = enclose_block<typename Pass::Enclosure>(pass, block);
    if constexpr (Pass::is_worth_refining) {
      if (refines && !unsettled.empty()) {
        unsettled = enclose_block<typename Pass::Enclosure::Finer>(pass, block);
      }
    }
    all.insert(all.end(), unsettled.begin(), unsettled.end());
  }
  return all;
}

/// Calls run(pass) with a plan's pass over the terms.
template <class Run>
void with_pass_over_terms(const detail::ExactPlan& plan, void* scratch, const Run& run) {
  with_packing(plan, [&](auto packing) {
    if constexpr (packing == detail::Packing::tiles) {
      with_tiled_pass(plan, scratch, run);
    } else if constexpr (packing == detail::Packing::few_rows) {
      with_few_rows_pass(plan, run);
    } else {
      with_first_pass<packing>(plan, scratch, run);
    }
  });
}

/// Returns the outputs that are left to the second pass.
inline Outputs first_pass_on_host(const detail::ExactPlan& plan, void* scratch,
                                  bool refines = true) {
  Outputs unsettled;
  const auto enclose = [&](const auto& pass) {
    unsettled = enclose_on_host(pass, refines && plan.first.chunks == 1);
  };
  with_pass_over_terms(plan, scratch, enclose);
  if (plan.first.chunks > 1) with_merging_pass(plan, scratch, enclose);
  return unsettled;
}

inline void run_exact_on_host(const detail::ExactPlan& plan, void* scratch) {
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
