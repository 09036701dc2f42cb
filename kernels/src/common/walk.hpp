#pragma once

#include "common/indexer.hpp"

namespace strideguard::detail {

/// Calls function(offsets) at each position, in order.
template <std::size_t Operands, class Function>
void for_each_position(const Axes<Operands>& axes, const Function& function) {
  const auto walk = [&]<class Index>(Index) {
    const Indexer<Operands, Index> indexer(axes);
    const auto count = static_cast<Index>(count_positions(axes));
    for (Index i = 0; i < count; ++i) function(indexer(i));
  };
  with_index_type(walk, axes);
}

}  // namespace strideguard::detail
