#pragma once

#include <array>
#include <cstdint>

#include "reduce/exact/plan.hpp"
#include "reduce/exact/source.hpp"
#include "reduce/loads.hpp"

namespace strideguard::detail {

/// The source for columns whose terms in each row share one weight. A thread loads and widens that
/// weight once for all of its columns.
template <Dtype Type>
class WeightedColumns : public InputWalk<NarrowIndex> {
  using Pack = Group<Type, pack_bytes(Packing::columns, Group<Type>::element_bytes)>;
  static constexpr int batch = tuning::exact_batch_loads / (Type == Dtype::float64 ? 2 : 1);

 public:
  using First = NothingYet;
  static constexpr int outputs = Pack::size;
  static constexpr int batch_bytes = batch * (sizeof(Pack) + sizeof(typename Pack::Register));
  static constexpr bool is_worth_refining = Pack::element_bytes > 2;

  explicit WeightedColumns(const ExactPlan& plan)
      : InputWalk(plan, plan.items),
        weights_are_first_(plan.outputs.front().strides[Reduction::x] == 0),
        terms_stride_(plan.items.front().strides[weights_are_first_ ? 1 : 0]),
        weights_stride_(plan.items.front().strides[weights_are_first_ ? 0 : 1]) {}

  STRIDEGUARD_HOST_DEVICE static First begin(const Row&, Share<NarrowIndex>) { return {}; }

  template <class Totals>
  STRIDEGUARD_HOST_DEVICE void add(Totals& totals, const Row& row, Share<NarrowIndex> share,
                                   First) const {
    struct Item {
      Pack terms;
      Pack::Register weight;
    };
    const std::byte* const terms = weights_are_first_ ? row.inputs[1] : row.inputs[0];
    const std::byte* const weights = weights_are_first_ ? row.inputs[0] : row.inputs[1];
    const auto fetch = [&](Share<NarrowIndex> rest) {
      std::array<Item, batch> items{};
      std::int64_t terms_at = rest.first * terms_stride_;
      std::int64_t weight_at = rest.first * weights_stride_;
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (rest.has(i)) {
          items[i] = {load_once<Pack>(terms + terms_at),
                      load<typename Pack::Code>(weights + weight_at)};
        }
        terms_at += rest.step * terms_stride_;
        weight_at += rest.step * weights_stride_;
      }
      return items;
    };
    for_each_item<batch>(share, fetch, [&](const Item& item) {
      STRIDEGUARD_UNROLL
      for (int i = 0; i < outputs; ++i) totals[i].add(item.terms[i], Pack::value_of(item.weight));
    });
  }

 private:
  bool weights_are_first_;
  std::int64_t terms_stride_;
  std::int64_t weights_stride_;
};

}  // namespace strideguard::detail
