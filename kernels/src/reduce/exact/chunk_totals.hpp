#pragma once

#include "reduce/exact/plan.hpp"
#include "reduce/exact/source.hpp"

namespace strideguard::detail {

/// The enclosure of each chunk of each output, in scratch memory: the source for merging them.
template <class Enclosure>
class ChunkTotals {
 public:
  using Row = const Enclosure*;
  using First = NothingYet;
  static constexpr int outputs = 1;
  static constexpr bool is_worth_refining = false;
  static constexpr int batch_bytes = tuning::exact_batch_loads * tuning::vector_bytes;

  ChunkTotals(const ExactPlan& plan, void* scratch)
      : first_(
            reinterpret_cast<Enclosure*>(static_cast<std::byte*>(scratch) + plan.scratch.partials)),
        chunks_(plan.first.chunks) {}

  STRIDEGUARD_HOST_DEVICE Enclosure* row(std::int64_t output, const OutputOffsets& = {},
                                         int = 1) const {
    return first_ + output * chunks_;
  }

  template <class Index>
  STRIDEGUARD_HOST_DEVICE static First begin(Row, Share<Index>) {
    return {};
  }

  template <class Totals, class Index>
  STRIDEGUARD_HOST_DEVICE void add(Totals& totals, Row row, Share<Index> share, First) const {
    constexpr int batch = batch_bytes / sizeof(Enclosure);
    const auto fetch = [&](Share<Index> rest) {
      std::array<Enclosure, batch> chunks{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (rest.has(i)) chunks[i] = row[rest[i]];
      }
      return chunks;
    };
    for_each_item<batch>(share, fetch, [&](const Enclosure& chunk) { totals[0].merge(chunk); });
  }

 private:
  Enclosure* first_;
  std::int64_t chunks_;
};

}  // namespace strideguard::detail
