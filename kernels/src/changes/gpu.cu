#include "changes/plan.hpp"
#include "common/executors.hpp"
#include "common/indexer.hpp"
#include "common/start.cuh"
#include "copy/word_plan.hpp"

namespace strideguard::detail {
namespace {

template <class Word, class Index>
__global__ void __launch_bounds__(tuning::block_threads)
    changes_kernel(const __grid_constant__ Changes changes,
                   const __grid_constant__ Indexer<3, Index> indexer, Index count) {
  for (Index index = Index{blockIdx.x} * tuning::block_threads + threadIdx.x; index < count;
       index += Index{gridDim.x} * tuning::block_threads) {
    changes.copy_piece<Word>(indexer(index));
  }
}

template <class Word>
void start_copying_changes(const ChangesPlan& plan, Stream stream) {
  const std::int64_t count = count_positions(plan.axes);
  const std::int64_t pieces_per_thread = ceil_div(tuning::changes_per_thread, plan.changes.piece);
  const auto run = [&]<class Index>(Index) {
    start(changes_kernel<Word, Index>, ceil_div(count, tuning::block_threads * pieces_per_thread),
          stream, plan.changes, Indexer<3, Index>(plan.axes), static_cast<Index>(count));
  };
  with_index_type(run, plan.axes);
}

}  // namespace

void copy_changes_on_gpu(const ChangesPlan& plan, Stream stream) {
  with_word_type(plan.word_bytes,
                 [&]<class Word>(Word) { start_copying_changes<Word>(plan, stream); });
}

const void* a_changes_kernel() {
  return reinterpret_cast<const void*>(&changes_kernel<Word<1>, NarrowIndex>);
}

}  // namespace strideguard::detail
