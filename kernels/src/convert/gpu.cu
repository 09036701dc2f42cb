#include "common/executors.hpp"
#include "common/indexer.hpp"
#include "common/start.cuh"
#include "convert/code_converter.hpp"
#include "convert/packs.cuh"
#include "convert/plan.hpp"
#include "copy/gpu/boxes.cuh"

namespace strideguard::detail {
namespace {

/// With `first_misfit`, it stores nothing and only looks for a value that would not fit.
template <class Index>
__global__ void __launch_bounds__(tuning::block_threads)
    convert_kernel(const __grid_constant__ Conversion conversion,
                   const __grid_constant__ Indexer<2, Index> indexer, Index count,
                   long long* first_misfit) {
  long long misfit = no_misfit;
  for (Index index = Index{blockIdx.x} * tuning::block_threads + threadIdx.x; index < count;
       index += Index{gridDim.x} * tuning::block_threads) {
    const auto at = indexer(index);
    const Value value = conversion.load(at);
    if (first_misfit == nullptr) {
      conversion.store(at, value);
    } else if (!holds_exactly(conversion.destination_type, value)) {
      misfit = lesser(misfit, at[Conversion::from]);
    }
  }
  if (misfit != no_misfit) atomicMin(first_misfit, misfit);
}

void start_converting(const ConvertPlan& plan, long long* first_misfit, Stream stream) {
  const std::int64_t count = count_positions(plan.axes);
  const auto run = [&]<class Index>(Index) {
    start(convert_kernel<Index>,
          ceil_div(count, std::int64_t{tuning::block_threads} * tuning::converts_per_thread),
          stream, plan.conversion, Indexer<2, Index>(plan.axes), static_cast<Index>(count),
          first_misfit);
  };
  with_index_type(run, plan.axes);
}

}  // namespace

void convert_on_gpu(const ConvertPlan& plan, Stream stream, const tuning::Copy& tuning) {
  const std::optional<Axes<2>> packs = tuning.packs_conversions ? pack_axes(plan) : std::nullopt;
  const bool started = packs && (convert_packs<float, __nv_bfloat16>(plan, *packs, stream) ||
                                 convert_packs<float, __half>(plan, *packs, stream) ||
                                 convert_packs<float, double>(plan, *packs, stream) ||
                                 convert_packs<std::int32_t, std::int64_t>(plan, *packs, stream));
  if (started) return;
  const std::vector<BoxPlan> launches = plan_conversion_boxes(plan, tuning);
  if (launches.empty()) start_converting(plan, nullptr, stream);
  for (const BoxPlan& boxes : launches) {
    with_box_conversion(boxes, plan.conversion,
                        [&](const auto& copy) { start_boxes(boxes, copy, stream); });
  }
}

void find_misfit_on_gpu(const ConvertPlan& plan, void* first_misfit, Stream stream) {
  check_cuda(cudaMemsetAsync(first_misfit, no_misfit & 0xFF, sizeof(no_misfit), stream),
             "checking values");
  start_converting(plan, static_cast<long long*>(first_misfit), stream);
}

const void* a_convert_kernel() {
  return reinterpret_cast<const void*>(&convert_kernel<NarrowIndex>);
}

}  // namespace strideguard::detail
