#pragma once

#include <array>
#include <cstdint>

#include "reduce/exact/destination.hpp"
#include "reduce/exact/plan.hpp"
#include "reduce/exact/source.hpp"
#include "reduce/loads.hpp"

namespace strideguard::detail {

/// A FirstPass for rows so few that a GPU runs them all at once. Their time is that of one block
/// from its first instruction to its last, so this leaves out every choice that they do not need.
template <Dtype Type, int Inputs>
class FewRowsPass {
  using Pack = Group<Type>;

 public:
  using Enclosure = std::conditional_t<Type == Dtype::float64, OffsetInterval, Interval>;
  using Index = NarrowIndex;
  template <class Kind>
  using Totals = std::array<Kind, 1>;
  static constexpr int outputs = 1;
  static constexpr bool is_worth_refining = Pack::element_bytes > 2;
  static constexpr int resident_blocks = 2;
  static constexpr int lanes = tuning::block_threads;
  static constexpr int lane_distance = 1;
  static constexpr bool is_whole = true;

  struct Seat {
    Index place;
    int lane;
    bool is_taken = true;
  };

  explicit FewRowsPass(const ExactPlan& plan)
      : blocks(plan.outputs.front().size),
        inputs_(plan.inputs),
        pitches_{plan.outputs.front().strides[0], plan.outputs.front().strides[1]},
        items_(static_cast<Index>(plan.items.front().size)),
        is_dot_(plan.is_dot),
        destination_(plan) {}

  STRIDEGUARD_HOST_DEVICE static Seat seat(Index block, int thread) { return {block, thread}; }

  template <class Kind>
  STRIDEGUARD_HOST_DEVICE Totals<Kind> enclose(const Seat& seat) const {
    constexpr int batch = tuning::exact_batch_loads / 2;
    using Item = std::array<Pack, Inputs>;
    const auto fetch = [&](Share<Index> rest) {
      std::array<Item, batch> items{};
      STRIDEGUARD_UNROLL
      for (int input = 0; input < Inputs; ++input) {
        const std::byte* const first =
            inputs_[input] + seat.place * pitches_[input] + rest.first * sizeof(Pack);
        STRIDEGUARD_UNROLL
        for (int i = 0; i < batch; ++i) {
          if (rest.has(i)) items[i][input] = load<Pack>(first + i * rest.step * sizeof(Pack));
        }
      }
      return items;
    };
    Totals<Kind> totals{};
    const auto add = [&](const Item& item) {
      if (Inputs == 2 || is_dot_) {
        STRIDEGUARD_UNROLL
        for (int i = 0; i < Pack::size; ++i) totals[0].add(item.front()[i], item.back()[i]);
      } else {
        STRIDEGUARD_UNROLL
        for (int i = 0; i < Pack::size; ++i) totals[0].add(item.front()[i]);
      }
    };
    for_each_item<batch>(Share<Index>{static_cast<Index>(seat.lane), step_, items_}, fetch, add);
    return totals;
  }

  template <class Kind>
  STRIDEGUARD_HOST_DEVICE unsigned finish(const Seat& seat, const Totals<Kind>& totals) const {
    const auto row = static_cast<int>(seat.place);
    return seat.lane != 0 || destination_.put_if_settled({}, totals[0], row) ? 0 : 1;
  }

  std::int64_t blocks;

 private:
  std::array<const std::byte*, 2> inputs_;
  std::array<std::int64_t, 2> pitches_;
  Index items_;
  Index step_ = lanes;  ///< Not a constant, for the sake of the branch in for_each_item().
  bool is_dot_;
  Destination destination_;
};

/// Calls run(pass) with the pass over the terms, for a plan whose packing is few_rows.
template <class Run>
void with_few_rows_pass(const ExactPlan& plan, const Run& run) {
  with_float_type(plan.dtype, [&]<Dtype Type>(Group<Type>) {
    plan.distinct_inputs() == 2 ? run(FewRowsPass<Type, 2>(plan)) : run(FewRowsPass<Type, 1>(plan));
  });
}

}  // namespace strideguard::detail
