#include "copy_tiles.cuh"
#include "copy_words.cuh"
#include "executors.hpp"

namespace strideguard::detail {

void copy_on_gpu(const CopyPlan& plan, Stream stream) {
  if (plan.strategy == CopyPlan::Strategy::block) {
    checked_launch({"a strideguard copy", nullptr, 0, stream}, [&] {
      return cudaMemcpyAsync(plan.destination, plan.source, plan.bytes(), cudaMemcpyDefault,
                             stream);
    });
    return;
  }
  with_word_type(plan.word_bytes, [&]<class Word>(Word) {
    if (plan.strategy == CopyPlan::Strategy::tiles) {
      copy_tiles<Word>(plan, stream);
    } else {
      map_words<Word>(plan.destination, plan.source, plan.axes, stream);
    }
  });
}

const void* a_copy_kernel() {
  return reinterpret_cast<const void*>(&copy_words_kernel<Word<1>, Unchanged, NarrowIndex>);
}

}  // namespace strideguard::detail
