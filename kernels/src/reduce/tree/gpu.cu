#include "common/executors.hpp"
#include "common/start.cuh"
#include "reduce/tree/pass.hpp"

namespace strideguard::detail {
namespace {

/// A block takes one chunk of each of block_threads / lanes outputs: a "band" of them.
template <class Pass>
__global__ void __launch_bounds__(tuning::block_threads)
    reduce_kernel(const __grid_constant__ Pass pass, std::uint64_t bands) {
  using Accumulator = typename Pass::Accumulator;
  using Index = typename Pass::Index;
  // Raw bytes, since shared memory cannot run an accumulator's initialisers.
  __shared__ alignas(Accumulator) std::byte memory[tuning::block_threads * sizeof(Accumulator)];
  auto* totals = reinterpret_cast<Accumulator*>(memory);

  const int thread = static_cast<int>(threadIdx.x);
  const int band_size = tuning::block_threads / pass.lanes;
  const int lane_distance = pass.across_outputs ? band_size : 1;
  const int lane = thread / lane_distance % pass.lanes;
  const int place = pass.across_outputs ? thread % band_size : thread / pass.lanes;

  for (std::uint64_t block = blockIdx.x; block < bands * pass.chunks; block += gridDim.x) {
    // Blocks that run together read neighbouring memory.
    const std::uint64_t inner_count = pass.across_outputs ? bands : pass.chunks;
    const auto outer = static_cast<Index>(block / inner_count);
    const auto inner = static_cast<Index>(block - outer * inner_count);
    const Index chunk = pass.across_outputs ? outer : inner;
    const Index output = (pass.across_outputs ? inner : outer) * band_size + place;

    Accumulator total;
    if (output < pass.outputs) total = pass.reduce_lane(output, chunk, lane);
    for (int half = pass.lanes / 2; half > 0; half /= 2) {
      // Each slot is written once, by a lane that has no further part, so one barrier does.
      if (lane >= half && lane < 2 * half) totals[thread] = total;
      __syncthreads();
      if (lane < half) total = total.merge(totals[thread + half * lane_distance]);
    }
    if (lane == 0 && output < pass.outputs) pass.finish_chunk(output, chunk, total);
    __syncthreads();
  }
}

/// The others have no name that is short to write.
__global__ void landmark() {}

}  // namespace

void reduce_on_gpu(const ReducePlan& plan, void* scratch, Stream stream) {
  for_each_pass(plan, scratch, [stream]<class Pass>(const Pass& pass) {
    const std::int64_t bands = ceil_div(pass.outputs, tuning::block_threads / pass.lanes);
    start(reduce_kernel<Pass>, bands * pass.chunks, stream, pass,
          static_cast<std::uint64_t>(bands));
  });
}

const void* a_reduce_kernel() { return reinterpret_cast<const void*>(&landmark); }

}  // namespace strideguard::detail
