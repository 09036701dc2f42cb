#include "common/executors.hpp"
#include "reduce/exact/few_rows_pass.hpp"
#include "reduce/exact/gpu/exact_block.cuh"

namespace strideguard::detail {
namespace {

/// Leaves the total of a warp's first `Lanes` lanes with its first.
template <int Lanes, class Kind>
__device__ void merge_in_warp(Kind& total) {
  STRIDEGUARD_UNROLL
  for (int distance = 1; distance < Lanes; distance *= 2) {
    total.merge(from_thread_above(total, distance));
  }
}

/// Returns true to the block's first thread if the row is unsettled.
template <class Kind, class Pass>
__device__ __forceinline__ bool enclose_row(const Pass& pass, const typename Pass::Firsts& firsts) {
  constexpr int warps = Pass::lanes / tuning::warp_threads;
  const auto lane = static_cast<int>(threadIdx.x);
  Kind* const warp_totals = reinterpret_cast<Kind*>(block_memory());
  Kind total = pass.template enclose<Kind>(firsts, lane);
  merge_in_warp<tuning::warp_threads>(total);
  if (lane_in_warp() == 0) warp_totals[lane / tuning::warp_threads] = total;
  __syncthreads();
  if (lane >= tuning::warp_threads) return false;
  total = warp_totals[lane % warps];
  merge_in_warp<warps>(total);
  return lane == 0 && !pass.finish(static_cast<int>(blockIdx.x), total);
}

template <class Pass>
__global__ void __launch_bounds__(Pass::lanes)
    few_rows_kernel(const __grid_constant__ Pass pass,
                    const __grid_constant__ SecondPass<NarrowIndex> second_pass) {
  using Enclosure = Pass::Enclosure;
  const auto firsts = pass.locate(static_cast<int>(blockIdx.x));
  follow_earlier_kernel();
  if (!__syncthreads_or(enclose_row<Enclosure>(pass, firsts))) [[likely]] {
    return;
  }
  if (!__syncthreads_or(enclose_row<typename Enclosure::Finer>(pass, firsts))) return;
  if (threadIdx.x < tuning::warp_threads) {
    settle_in_warp(second_pass, blockIdx.x, threadIdx.x == 0 ? 1 : 0, 1);
  }
}

}  // namespace

void start_few_rows_pass(const ExactPlan& plan, Stream stream) {
  with_few_rows_pass(plan, [&]<class Pass>(const Pass& pass) {
    start_early<few_rows_kernel<Pass>>({pass.blocks, Pass::lanes, sizeof(fixed_point::Number)},
                                       stream, pass, SecondPass<NarrowIndex>(plan));
  });
}

const void* an_exact_few_rows_kernel() {
  return reinterpret_cast<const void*>(&few_rows_kernel<FewRowsPass<Dtype::float32, 1>>);
}

}  // namespace strideguard::detail
