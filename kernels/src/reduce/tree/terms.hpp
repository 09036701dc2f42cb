#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "reduce/loads.hpp"
#include "reduce/tree/plan.hpp"

// The leaves of the tree: groups of terms, loaded from the inputs.

namespace strideguard::detail {

/// Merges leaf(First) to leaf(First + Count - 1) as a balanced tree.
template <int Count, int First = 0, class Leaf>
STRIDEGUARD_HOST_DEVICE auto merge_tree(const Leaf& leaf) {
  if constexpr (Count == 1) {
    return leaf(First);
  } else {
    return merge_tree<Count / 2, First>(leaf).merge(merge_tree<Count / 2, First + Count / 2>(leaf));
  }
}

/// The items of the first pass: x[i] * y[i] with two inputs, x[i] with one. `Mixed` inputs
/// are widened to `Type` as they are loaded.
template <class Accumulator, Dtype Type, std::size_t Inputs, class Index, bool Mixed = false>
class Terms {
 public:
  using Item = std::array<Group<Type>, Inputs>;
  /// Where one output's terms start.
  using Row = std::array<const std::byte*, Inputs>;

  explicit Terms(const ReducePlan& plan)
      : inputs_(plan.inputs),
        sources_(plan.input_dtypes),
        run_(plan.reduced.front()),
        vector_loads_(plan.vector_loads),
        groups_(plan.groups) {}

  STRIDEGUARD_HOST_DEVICE Row row(Index, const std::array<std::int64_t, 4>& output_offsets) const {
    Row row{};
    STRIDEGUARD_UNROLL
    for (std::size_t i = 0; i < Inputs; ++i) row[i] = inputs_[i] + output_offsets[i];
    return row;
  }

  STRIDEGUARD_HOST_DEVICE Item fetch(const Row& row, Index group) const {
    const auto at = groups_(group);
    const auto count =
        static_cast<int>(lesser(run_.size - at[ReducePlan::first_term], Group<Type>::size));
    Item item;
    STRIDEGUARD_UNROLL
    for (std::size_t i = 0; i < Inputs; ++i) {
      item[i] = vector_loads_[i] && count == Group<Type>::size ? load<Group<Type>>(row[i] + at[i])
                                                               : gather(i, row[i] + at[i], count);
    }
    return item;
  }

  STRIDEGUARD_HOST_DEVICE static Accumulator accumulate(const Item& item) {
    return merge_tree<Group<Type>::size>([&item](int i) {
      if constexpr (Inputs == 2) {
        return Accumulator::of(item[0][i], item[1][i]);
      } else {
        return Accumulator::of(item[0][i]);
      }
    });
  }

 private:
  STRIDEGUARD_HOST_DEVICE Group<Type> gather(std::size_t input, const std::byte* first,
                                             int count) const {
    if constexpr (Mixed) {
      return gather_widened<Type>(first, run_.strides[input], count, sources_[input]);
    } else {
      return Group<Type>::gather(first, run_.strides[input], count);
    }
  }

  std::array<const std::byte*, 2> inputs_;
  std::array<Dtype, 2> sources_;
  Axis<2> run_;
  std::array<bool, 2> vector_loads_;
  Indexer<3, Index> groups_;
};

}  // namespace strideguard::detail
