#pragma once

#include <array>
#include <cstdint>

#include "common/indexer.hpp"
#include "reduce/problem.hpp"

// A source is what a pass of `exact` reads. It has
//   outputs             how many make a place
//   batch_bytes         the registers that its loads in flight take
//   is_worth_refining   whether to read it again into a finer enclosure, if the first fails
//   row()               where a place's items start
//   begin()             loads the First of a lane's share of those items, if it can do so early
//   add()               adds that share to the totals of the place's outputs

namespace strideguard::detail {

using OutputOffsets = std::array<std::int64_t, 4>;

/// Items first, first + step, ..., as far as they come before `end`.
template <class Index>
struct Share {
  STRIDEGUARD_HOST_DEVICE Index operator[](int i) const { return first + i * step; }
  STRIDEGUARD_HOST_DEVICE bool has(int i) const { return i == 0 || (*this)[i] < end; }

  Index first;
  Index step;
  Index end;
};

/// Calls use(item) for each item of a share. fetch(rest) loads the first `Batch` of the rest of it.
template <int Batch, class Index, class Fetch, class Use>
STRIDEGUARD_HOST_DEVICE void for_each_item(Share<Index> share, const Fetch& fetch, const Use& use) {
  STRIDEGUARD_NO_UNROLL
  for (; share.first < share.end; share.first = share[Batch]) {
    const auto items = fetch(share);
    // Never true. Without a branch here, ptxas puts additions, and so waits, among the loads.
    if (share.step == 0) return;
    STRIDEGUARD_UNROLL
    for (int i = 0; i < Batch; ++i) {
      if (!share.has(i)) return;
      use(items[i]);
    }
  }
}

/// The same, where the first batch of `items` is already on its way.
template <int Batch, class Index, class Items, class Fetch, class Use>
STRIDEGUARD_HOST_DEVICE void for_each_item_from(Share<Index> share, Items items, const Fetch& fetch,
                                                const Use& use) {
  if (share.first >= share.end) return;
  STRIDEGUARD_NO_UNROLL
  while (true) {
    STRIDEGUARD_UNROLL
    for (int i = 0; i < Batch; ++i) {
      if (!share.has(i)) return;
      use(items[i]);
    }
    share.first = share[Batch];
    if (share.first >= share.end) return;
    items = fetch(share);
  }
}

/// The First of a source that loads nothing early.
struct NothingYet {};

/// Where the inputs' items lie.
template <class Index>
struct InputWalk {
  struct Row {
    std::array<const std::byte*, 2> inputs;
    int outputs;
  };

  InputWalk(const Reduction& reduction, const Axes<2>& axes)
      : inputs(reduction.inputs), offsets_of(axes) {}

  STRIDEGUARD_HOST_DEVICE Row row(Index, const OutputOffsets& offsets, int outputs) const {
    return {{inputs[0] + offsets[Reduction::x], inputs[1] + offsets[Reduction::y]}, outputs};
  }

  std::array<const std::byte*, 2> inputs;
  Indexer<2, Index> offsets_of;
};

}  // namespace strideguard::detail
