#include "common/executors.hpp"
#include "copy/gpu/boxes.cuh"
#include "copy/gpu/copy_words.cuh"
#include "copy/gpu/gather.hpp"
#include "copy/gpu/planes.hpp"
#include "copy/gpu/tiles.hpp"

namespace strideguard::detail {
namespace {

// Turing's multiprocessors hold 1,024 threads, and later ones 1,536 or more.
#if __CUDA_ARCH__ == 750
constexpr int max_tile_blocks = 1024 / tuning::max_tile_threads;
#else
constexpr int max_tile_blocks = 1536 / tuning::max_tile_threads;
#endif

template <class Copy>
__global__ void __launch_bounds__(tuning::max_tile_threads,
                                  lesser(Copy::resident_blocks, max_tile_blocks))
    tiles_kernel(const __grid_constant__ Copy copy) {
  extern __shared__ Word<tuning::vector_bytes> shared[];
  const auto thread = static_cast<int>(threadIdx.x);
  const auto tile = copy.locate(blockIdx.x, reinterpret_cast<std::byte*>(shared));
  const bool is_near_an_end = copy.list_lines(tile, thread, static_cast<int>(blockDim.x));
  copy.read(tile, thread, __syncthreads_or(is_near_an_end));
  __syncthreads();
  copy.write(tile, thread);
}

template <class Copy>
__global__ void __launch_bounds__(tuning::block_threads)
    planes_kernel(const __grid_constant__ Copy copy) {
  extern __shared__ Word<tuning::vector_bytes> shared[];
  const auto share = copy.locate(blockIdx.x, reinterpret_cast<std::byte*>(shared));
  copy.read(share, static_cast<int>(threadIdx.x));
  __syncthreads();
  copy.write(share, static_cast<int>(threadIdx.x));
}

template <class Copy>
__global__ void __launch_bounds__(tuning::block_threads)
    gather_kernel(const __grid_constant__ Copy copy) {
  copy(blockIdx.x, static_cast<int>(threadIdx.x));
}

void start_copy(const TilePlan& plan, Stream stream) {
  with_tile_copy(plan, [&]<class Copy>(const Copy& copy) {
    start(tiles_kernel<Copy>, {count_positions(plan.tiles), plan.threads, plan.shared_bytes()},
          stream, copy);
  });
}

void start_copy(const PlanesPlan& plan, Stream stream) {
  with_plane_copy(plan, [&]<class Copy>(const Copy& copy) {
    start(planes_kernel<Copy>,
          {count_positions(plan.strips), tuning::block_threads, plan.shared_bytes()}, stream, copy);
  });
}

void start_copy(const GatherPlan& plan, Stream stream) {
  with_gather(plan, [&]<class Copy>(const Copy& copy) {
    start(gather_kernel<Copy>, copy.blocks(), stream, copy);
  });
}

void start_copy(const BoxPlan& plan, Stream stream) {
  with_box_copy(plan, [&](const auto& copy) { start_boxes(plan, copy, stream); });
}

void start_copy(const WordsPlan& plan, Stream stream) {
  with_word_type(plan.word_bytes, [&]<class Word>(Word) {
    if constexpr (sizeof(Word) < tuning::vector_bytes) {
      if (plan.repeats)
        return map_words<Word, Repeated>(plan.destination, plan.source, plan.axes, stream);
    }
    map_words<Word>(plan.destination, plan.source, plan.axes, stream);
  });
}

}  // namespace

void copy_on_gpu(const CopyPlan& plan, Stream stream, const tuning::Copy& tuning) {
  if (suits_memcpy(plan, tuning)) {
    checked_launch({"a strideguard copy", nullptr, 0, stream}, [&] {
      return cudaMemcpyAsync(plan.destination, plan.source, plan.bytes(), cudaMemcpyDefault,
                             stream);
    });
    return;
  }
  for_each_launch(plan, tuning, [&](const auto& launch) { start_copy(launch, stream); });
}

const void* a_copy_kernel() {
  return reinterpret_cast<const void*>(&copy_words_kernel<Word<1>, Unchanged, NarrowIndex>);
}

}  // namespace strideguard::detail
