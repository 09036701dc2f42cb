#pragma once

#include "reduce/exact/plan.hpp"
#include "reduce/exact/source.hpp"
#include "reduce/loads.hpp"

namespace strideguard::detail {

/// The source for vector loads of one dtype. The dot of a view with itself has one input.
template <Dtype Type, int Inputs, Packing How>
class PackedTerms : public InputWalk<NarrowIndex> {
  using Pack = Group<Type, pack_bytes(How, Group<Type>::element_bytes)>;
  static constexpr int rows = How == Packing::short_rows ? tuning::exact_short_rows_per_thread : 1;
  using Item = std::array<std::array<Pack, Inputs>, rows>;
  static constexpr int batch = tuning::exact_batch_loads / (rows * Inputs);
  /// Short rows always share cache lines, and float64 has no registers for two kinds of load.
  static constexpr bool may_read_once = How != Packing::short_rows && Type != Dtype::float64;

 public:
  static constexpr int outputs = How == Packing::columns ? Pack::size : rows;
  static constexpr int batch_bytes = batch * sizeof(Item);
  /// Products of 16-bit values are so short that a finer enclosure would hardly ever be used.
  static constexpr bool is_worth_refining = Pack::element_bytes > 2;
  /// Short rows have no registers to hold a batch while the enclosure is chosen.
  static constexpr bool loads_early = is_worth_refining && How != Packing::short_rows;
  using First = std::conditional_t<loads_early, std::array<Item, batch>, NothingYet>;

  explicit PackedTerms(const ExactPlan& plan)
      : InputWalk(plan, plan.items),
        is_dot_(plan.is_dot),
        is_one_axis_(plan.items.size() == 1),
        reads_once_(plan.reads_once),
        item_strides_(plan.items.front().strides),
        row_strides_(plan.outputs.front().strides),
        tail_(plan.tail),
        tail_offset_((plan.terms() - plan.tail) * Pack::element_bytes) {}

  STRIDEGUARD_HOST_DEVICE First begin(const Row& row, Share<NarrowIndex> share) const {
    if constexpr (loads_early) {
      return fetch(row, share);
    } else {
      return {};
    }
  }

  template <class Totals>
  STRIDEGUARD_HOST_DEVICE void add(Totals& totals, const Row& row, Share<NarrowIndex> share,
                                   const First& first) const {
    const auto fetch_next = [&](Share<NarrowIndex> rest) { return fetch(row, rest); };
    const auto use = [&](const Item& item) { add_item(totals, item); };
    if constexpr (loads_early) {
      for_each_item_from<batch>(share, first, fetch_next, use);
    } else {
      for_each_item<batch>(share, fetch_next, use);
    }
    if (How == Packing::rows && tail_ > 0 && share.first == 0) add_item(totals, fetch_tail(row));
  }

 private:
  using Offsets = std::array<std::int64_t, 2>;

  STRIDEGUARD_HOST_DEVICE std::array<Offsets, batch> locate(Share<NarrowIndex> share) const {
    std::array<Offsets, batch> at;
    if (is_one_axis_) {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        const std::int64_t steps = i == 0 ? share.first : share.step;
        const Offsets before = i == 0 ? Offsets{} : at[i - 1];
        at[i] = {before[0] + steps * item_strides_[0], before[1] + steps * item_strides_[1]};
      }
    } else {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) at[i] = offsets_of(share.has(i) ? share[i] : 0);
    }
    return at;
  }

  template <bool Once>
  STRIDEGUARD_HOST_DEVICE std::array<Item, batch> fetch_as(const Row& row,
                                                           Share<NarrowIndex> share) const {
    const std::array<Offsets, batch> at = locate(share);
    std::array<Item, batch> items{};
    STRIDEGUARD_UNROLL
    for (int i = 0; i < tuning::exact_batch_loads; ++i) {
      const int item = i / (rows * Inputs);
      const int output = i / Inputs % rows;
      const int input = i % Inputs;
      if (share.has(item) && (output == 0 || output < row.outputs)) {
        const std::byte* const address =
            row.inputs[input] + at[item][input] + output * row_strides_[input];
        items[item][output][input] = Once ? load_once<Pack>(address) : load<Pack>(address);
      }
    }
    return items;
  }

  STRIDEGUARD_HOST_DEVICE std::array<Item, batch> fetch(const Row& row,
                                                        Share<NarrowIndex> share) const {
    return may_read_once && reads_once_ ? fetch_as<true>(row, share) : fetch_as<false>(row, share);
  }

  STRIDEGUARD_HOST_DEVICE Item fetch_tail(const Row& row) const {
    Item item;
    STRIDEGUARD_UNROLL
    for (int input = 0; input < Inputs; ++input) {
      item[0][input] = Pack::gather(row.inputs[input] + tail_offset_, Pack::element_bytes, tail_);
    }
    return item;
  }

  template <class Totals>
  STRIDEGUARD_HOST_DEVICE void add_item(Totals& totals, const Item& item) const {
    Inputs == 2 || is_dot_ ? add_item<true>(totals, item) : add_item<false>(totals, item);
  }

  template <bool IsDot, class Totals>
  STRIDEGUARD_HOST_DEVICE static void add_item(Totals& totals, const Item& item) {
    STRIDEGUARD_UNROLL
    for (int i = 0; i < rows * Pack::size; ++i) {
      const auto& packs = item[i / Pack::size];
      const int element = i % Pack::size;
      auto& total = totals[How == Packing::columns ? element : i / Pack::size];
      if constexpr (IsDot) {
        total.add(packs.front()[element], packs.back()[element]);
      } else {
        total.add(packs.front()[element]);
      }
    }
  }

  bool is_dot_;
  bool is_one_axis_;
  bool reads_once_;
  Offsets item_strides_;
  OutputOffsets row_strides_;
  int tail_;
  std::int64_t tail_offset_;
};

}  // namespace strideguard::detail
