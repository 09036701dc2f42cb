#include "changes/answers.hpp"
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
  follow_earlier_kernel();
  for (Index index = Index{blockIdx.x} * tuning::block_threads + threadIdx.x; index < count;
       index += Index{gridDim.x} * tuning::block_threads) {
    changes.copy_piece<Word>(indexer(index));
  }
}

__global__ void __launch_bounds__(tuning::block_threads)
    compare_kernel(const std::byte* copy, const std::byte* baseline, std::int64_t bytes,
                   volatile std::uint32_t* answers) {
  using Vector = Word<tuning::vector_bytes>;
  follow_earlier_kernel();
  const std::int64_t thread = std::int64_t{blockIdx.x} * tuning::block_threads + threadIdx.x;
  const std::int64_t step = std::int64_t{gridDim.x} * tuning::block_threads * tuning::vector_bytes;
  const std::int64_t whole = bytes - bytes % tuning::vector_bytes;
  std::uint32_t changed_bits = 0;
#pragma unroll 4
  for (std::int64_t at = thread * tuning::vector_bytes; at < whole; at += step) {
    const auto now = load<Vector>(copy + at);
    const auto before = load<Vector>(baseline + at);
#pragma unroll
    for (std::size_t lane = 0; lane < now.lanes.size(); ++lane)
      changed_bits |= now.lanes[lane] ^ before.lanes[lane];
  }
  const std::int64_t last = whole + thread;
  const bool differs =
      __syncthreads_or(changed_bits != 0 || (last < bytes && copy[last] != baseline[last]));
  if (threadIdx.x == 0) answers[blockIdx.x] = differs ? Answer::different : Answer::same;
}

template <class Word>
void start_copying_changes(const ChangesPlan& plan, Stream stream) {
  const std::int64_t count = count_positions(plan.axes);
  const std::int64_t pieces_per_thread = ceil_div(tuning::changes_per_thread, plan.changes.piece);
  const auto run = [&]<class Index>(Index) {
    start_early<changes_kernel<Word, Index>>(
        ceil_div(count, tuning::block_threads * pieces_per_thread), stream, plan.changes,
        Indexer<3, Index>(plan.axes), static_cast<Index>(count));
  };
  with_index_type(run, plan.axes);
}

}  // namespace

void copy_changes_on_gpu(const ChangesPlan& plan, Stream stream) {
  with_word_type(plan.word_bytes,
                 [&]<class Word>(Word) { start_copying_changes<Word>(plan, stream); });
}

void compare_on_gpu(const void* copy, const void* baseline, std::int64_t bytes,
                    std::uint32_t* answers, int blocks, Stream stream) {
  start_early<compare_kernel>(blocks, stream, static_cast<const std::byte*>(copy),
                              static_cast<const std::byte*>(baseline), bytes, answers);
}

const void* a_changes_kernel() {
  return reinterpret_cast<const void*>(&changes_kernel<Word<1>, NarrowIndex>);
}

}  // namespace strideguard::detail
