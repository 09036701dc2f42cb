#pragma once

#include <array>
#include <cstdint>

#include "reduce/tree/methods.hpp"
#include "reduce/tree/plan.hpp"
#include "reduce/tree/terms.hpp"

// One pass of `pairwise` or `kahan`, but for how lanes are run and merged, which is all that the
// backends add.

namespace strideguard::detail {

/// Partial results in scratch memory: what one pass writes, and the items of the next.
template <class Accumulator>
struct Partials {
  using Item = Accumulator;
  using Row = Accumulator*;

  Partials(const ReducePlan& plan, const ReducePass& writer, void* scratch)
      : first(static_cast<Accumulator*>(scratch) + writer.first_partial),
        output_stride(plan.across_outputs ? 1 : writer.chunks),
        chunk_stride(plan.across_outputs ? count_positions(plan.outputs) : 1) {}

  STRIDEGUARD_HOST_DEVICE Row row(std::int64_t output,
                                  const std::array<std::int64_t, 4>& = {}) const {
    return first + output * output_stride;
  }
  STRIDEGUARD_HOST_DEVICE Item& fetch(Row row, std::int64_t chunk) const {
    return row[chunk * chunk_stride];
  }
  STRIDEGUARD_HOST_DEVICE static Accumulator accumulate(const Item& item) { return item; }

  Accumulator* first;
  std::int64_t output_stride;
  std::int64_t chunk_stride;
};

/// `Source` is Terms or Partials.
template <class AccumulatorType, class Source, class IndexType>
class Pass {
 public:
  using Accumulator = AccumulatorType;
  using Index = IndexType;

  Pass(const ReducePlan& plan, const ReducePass& pass, const Source& source, void* scratch)
      : outputs(static_cast<Index>(count_positions(plan.outputs))),
        chunks(static_cast<Index>(pass.chunks)),
        lanes(pass.lanes),
        across_outputs(plan.across_outputs),
        items_(static_cast<Index>(pass.items)),
        chunk_items_(static_cast<Index>(pass.chunk_items)),
        source_(source),
        offsets_(plan.outputs),
        partials_(plan, pass, scratch),
        model_(Accumulator::model(
            plan.depth, plan.is_dot && Accumulator::rounds_products(info(plan.dtype).format)
                            ? plan.terms()
                            : 0)),
        format_(info(plan.value_dtype).format),
        value_bytes_(static_cast<int>(info(plan.value_dtype).size)),
        values_(plan.values),
        bounds_(plan.bounds) {}

  /// One lane's share of a chunk: items lane, lane + lanes, ..., so that neighbours' loads
  /// coalesce.
  STRIDEGUARD_HOST_DEVICE Accumulator reduce_lane(Index output, Index chunk, int lane) const {
    const auto row = source_.row(output, offsets_(output));
    const Index begin = chunk * chunk_items_;
    const Index end = items_ - begin < chunk_items_ ? items_ : begin + chunk_items_;
    const auto step = static_cast<Index>(lanes);
    Accumulator total;
    STRIDEGUARD_NO_UNROLL
    for (Index first = begin + lane; first < end; first += step * tuning::reduce_batch) {
      std::array<typename Source::Item, tuning::reduce_batch> batch{};
      STRIDEGUARD_UNROLL
      for (int i = 0; i < tuning::reduce_batch; ++i) {
        if (first + i * step < end) batch[i] = source_.fetch(row, first + i * step);
      }
      total = total.merge(merge_tree<tuning::reduce_batch>(
          [&batch](int i) { return Source::accumulate(batch[i]); }));
    }
    return total;
  }

  /// Takes the merged lanes of a chunk.
  STRIDEGUARD_HOST_DEVICE void finish_chunk(Index output, Index chunk,
                                            const Accumulator& total) const {
    if (chunks > 1) {
      partials_.fetch(partials_.row(output), chunk) = total;
      return;
    }
    const auto at = offsets_(output);
    const Rounded result = round_result(total.estimate(), model_, format_);
    store_word(values_ + at[Reduction::value], value_bytes_, result.code);
    if (bounds_ != nullptr) store(bounds_ + at[Reduction::bound], result.bound);
  }

  Index outputs;
  Index chunks;
  int lanes;
  bool across_outputs;

 private:
  Index items_;
  Index chunk_items_;
  Source source_;
  Indexer<4, Index> offsets_;
  Partials<Accumulator> partials_;
  ErrorModel model_;
  FloatFormat format_;
  int value_bytes_;
  std::byte* values_;
  std::byte* bounds_;
};

/// Calls run(pass) for each Pass of a plan, in order.
template <class Accumulator, Dtype Type, class Run>
void for_each_pass(const ReducePlan& plan, void* scratch, const Run& run) {
  const auto run_all = [&]<class Index>(Index) {
    const auto run_one = [&]<class Source>(std::size_t number, const Source& source) {
      run(Pass<Accumulator, Source, Index>(plan, plan.passes[number], source, scratch));
    };
    if (!plan.is_dot) {
      run_one(0, Terms<Accumulator, Type, 1, Index>(plan));
    } else if (!plan.is_mixed()) {
      run_one(0, Terms<Accumulator, Type, 2, Index>(plan));
    } else if constexpr (Group<Type>::element_bytes > 2) {
      run_one(0, Terms<Accumulator, Type, 2, Index, true>(plan));
    }
    for (std::size_t number = 1; number < plan.passes.size(); ++number) {
      run_one(number, Partials<Accumulator>(plan, plan.passes[number - 1], scratch));
    }
  };
  with_index_type(run_all, plan.groups, plan.outputs);
}

/// As above, with the plan's own method and dtype.
template <class Run>
void for_each_pass(const ReducePlan& plan, void* scratch, const Run& run) {
  with_float_type(plan.dtype, [&]<Dtype Type>(Group<Type>) {
    if (plan.method == Method::kahan) {
      for_each_pass<Compensated, Type>(plan, scratch, run);
    } else {
      for_each_pass<Pairwise<typename Group<Type>::Real>, Type>(plan, scratch, run);
    }
  });
}

}  // namespace strideguard::detail
