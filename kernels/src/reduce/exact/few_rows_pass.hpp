#pragma once

#include <array>
#include <cstdint>

#include "reduce/exact/destination.hpp"
#include "reduce/exact/plan.hpp"
#include "reduce/exact/source.hpp"
#include "reduce/loads.hpp"

namespace strideguard::detail {

/// The first pass for rows so few that a GPU runs them all at once, one to a block. Their time is
/// that of a block from its first instruction to its last, so this has no choice that they can do
/// without.
template <Dtype Type, int Inputs>
class FewRowsPass {
  using Pack = Group<Type>;

 public:
  using Enclosure = std::conditional_t<Type == Dtype::float64, OffsetInterval, Interval>;
  using Index = NarrowIndex;
  using Firsts = std::array<const std::byte*, Inputs>;
  static constexpr bool is_worth_refining = true;
  static constexpr int lanes = Pack::element_bytes == 2 ? 256 : 512;

  explicit FewRowsPass(const ExactPlan& plan)
      : blocks(static_cast<int>(plan.outputs.front().size)),
        inputs_(plan.inputs),
        pitches_{plan.outputs.front().strides[0], plan.outputs.front().strides[1]},
        items_(static_cast<int>(plan.items.front().size)),
        is_dot_(plan.is_dot),
        destination_(plan) {}

  /// Where a row starts in each input.
  STRIDEGUARD_HOST_DEVICE Firsts locate(int row) const {
    Firsts firsts;
    STRIDEGUARD_UNROLL
    for (int i = 0; i < Inputs; ++i) firsts[i] = inputs_[i] + row * pitches_[i];
    return firsts;
  }

  template <class Kind>
  STRIDEGUARD_HOST_DEVICE Kind enclose(const Firsts& firsts, int lane) const {
    // Two running sums halve the chain of additions.
    std::array<Kind, 2> totals{};
    using Item = std::array<Pack, Inputs>;
    const auto fetch = [&](Share<int> rest) {
      std::array<Item, 2> items{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < 2 * Inputs; ++i) {
        if (!rest.has(i / Inputs)) continue;
        items[i / Inputs][i % Inputs] =
            load_once<Pack>(firsts[i % Inputs] + rest[i / Inputs] * sizeof(Pack));
      }
      return items;
    };
    for_each_item<2>(Share<int>{lane, step_, items_}, fetch,
                     [&](const Item& item) { add_item(totals, item); });
    totals[0].merge(totals[1]);
    return totals[0];
  }

  /// Returns whether the row is settled.
  template <class Kind>
  STRIDEGUARD_HOST_DEVICE bool finish(int row, const Kind& total) const {
    return destination_.put_if_settled({}, total, row);
  }

  int blocks;

 private:
  template <class Totals>
  STRIDEGUARD_HOST_DEVICE void add_item(Totals& totals,
                                        const std::array<Pack, Inputs>& item) const {
    if (Inputs == 2 || is_dot_) {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < Pack::size; ++i) totals[i % 2].add(item.front()[i], item.back()[i]);
    } else {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < Pack::size; ++i) totals[i % 2].add(item.front()[i]);
    }
  }

  std::array<const std::byte*, 2> inputs_;
  std::array<std::int64_t, 2> pitches_;
  int items_;
  int step_ = lanes;  ///< It is not a constant, for the sake of the branch in for_each_item().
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
