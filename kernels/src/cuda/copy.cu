#include "copy_tiles.cuh"
#include "copy_words.cuh"
#include "executors.hpp"

namespace strideguard::detail {

void copy_on_gpu(const CopyPlan& plan, Stream stream) {
  if (plan.strategy == CopyPlan::Strategy::block) {
    check_cuda(
        cudaMemcpyAsync(plan.destination, plan.source, plan.bytes(), cudaMemcpyDefault, stream),
        "copying a contiguous tensor");
    return;
  }
  with_word_type(plan.word_bytes, [&]<class Word>(Word) {
    if (plan.strategy == CopyPlan::Strategy::tiles) {
      copy_tiles<Word>(plan, stream);
    } else {
      copy_words<Word>(plan, stream);
    }
  });
}

}  // namespace strideguard::detail
