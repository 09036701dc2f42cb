#pragma once

#include "common/indexer.hpp"
#include "common/start.cuh"
#include "copy/gpu/tuning.hpp"
#include "copy/word_plan.hpp"

// Neighbouring threads store neighbouring words of the destination.

namespace strideguard::detail {

template <class Word>
inline constexpr int words_per_thread = tuning::copy_words_per_thread(sizeof(Word));
template <class Word>
inline constexpr int words_per_block = tuning::block_threads * words_per_thread<Word>;

struct Unchanged {
  template <class Word>
  __device__ Word operator()(const Word& word) const {
    return word;
  }
};

/// It stores Map{}(word).
template <class Word, class Map, class Index>
__global__ void __launch_bounds__(tuning::block_threads)
    copy_words_kernel(std::byte* destination, const std::byte* source,
                      const __grid_constant__ Indexer<2, Index> indexer, Index count) {
  using Mapped = std::remove_cvref_t<decltype(Map{}(Word{}))>;
  follow_earlier_kernel();
  for (Index first = Index{blockIdx.x} * words_per_block<Word> + threadIdx.x; first < count;
       first += Index{gridDim.x} * words_per_block<Word>) {
    Word words[words_per_thread<Word>];
    std::int64_t targets[words_per_thread<Word>];
#pragma unroll
    for (int i = 0; i < words_per_thread<Word>; ++i) {
      const Index index = first + static_cast<Index>(i) * tuning::block_threads;
      if (index >= count) break;
      const auto at = indexer(index);
      words[i] = *reinterpret_cast<const Word*>(source + at[CopyPlan::from]);
      targets[i] = at[CopyPlan::to];
    }
#pragma unroll
    for (int i = 0; i < words_per_thread<Word>; ++i) {
      if (first + static_cast<Index>(i) * tuning::block_threads >= count) break;
      *reinterpret_cast<Mapped*>(destination + targets[i]) = Map{}(words[i]);
    }
  }
}

template <class Word, class Map = Unchanged>
void map_words(std::byte* destination, const std::byte* source, const Axes<2>& axes,
               cudaStream_t stream) {
  const std::int64_t count = count_positions(axes);
  const auto run = [&]<class Index>(Index) {
    start_early<copy_words_kernel<Word, Map, Index>>(ceil_div(count, words_per_block<Word>), stream,
                                                     destination, source, Indexer<2, Index>(axes),
                                                     static_cast<Index>(count));
  };
  with_index_type(run, axes);
}

}  // namespace strideguard::detail
