#include "common/executors.hpp"
#include "reduce/exact/gpu/exact_block.cuh"

namespace strideguard::detail {
namespace {

/// The outputs that merging their chunks did not settle.
struct Unsettled {
  Unsettled(const ExactScratch& layout, std::byte* scratch)
      : count(reinterpret_cast<std::int64_t*>(scratch)),
        outputs(reinterpret_cast<std::int64_t*>(scratch + layout.list)),
        slots(reinterpret_cast<Slot*>(scratch + layout.slots)),
        slot_count(layout.slot_count) {}

  __device__ static bool is_followed() { return true; }

  template <class Output>
  __device__ void operator()(const Output& output, unsigned unsettled) const {
    if (unsettled == 0) return;
    const std::int64_t entry = add_atomically(count, 1);
    outputs[entry] = output();
    if (entry >= slot_count) return;
    STRIDEGUARD_NO_UNROLL
    for (fixed_point::Word& word : slots[entry].number) word = 0;
    slots[entry].arrivals = 0;
  }

  std::int64_t* count;
  std::int64_t* outputs;
  Slot* slots;
  std::int64_t slot_count;
};

__device__ std::int64_t warps_in_grid() { return std::int64_t{gridDim.x} * block_warps; }
__device__ std::int64_t warp_in_grid() {
  return std::int64_t{blockIdx.x} * block_warps + threadIdx.x / tuning::warp_threads;
}

/// Adds warp_number() to a slot. For the last of the warps, it then becomes their total.
__device__ bool arrives_last(Slot& slot, std::int64_t warps) {
  add_warp_number_to(slot.number.data());
  __threadfence();
  __syncwarp();
  const bool is_last = lane_in_warp() == 0 && add_atomically(&slot.arrivals, 1) == warps - 1;
  if (!__any_sync(whole_warp, is_last)) return false;
  __threadfence();
  for (int i = lane_in_warp(); i < fixed_point::words; i += tuning::warp_threads) {
    warp_number()[i] = add_atomically(&slot.number[i], 0);  // Not through this block's cache.
  }
  __syncwarp();
  return true;
}

/// It is always launched, so that the host need not know the count, and usually finds it zero.
template <class Index>
__global__ void __launch_bounds__(tuning::block_threads, tuning::second_pass_resident_blocks)
    second_pass_kernel(const __grid_constant__ SecondPass<Index> pass, Unsettled unsettled) {
  follow_earlier_kernel();
  const std::int64_t count = *unsettled.count;
  if (count == 0) return;
  const std::int64_t parts = warps_per_output(count, unsettled.slot_count, warps_in_grid());
  for (std::int64_t task = warp_in_grid(); task < count * parts; task += warps_in_grid()) {
    // Warps that run together take one part of many outputs, which may be neighbouring columns.
    const std::int64_t entry = task % count;
    const std::int64_t output = unsettled.outputs[entry];
    add_slice<Loops::typed>(pass, output, slice_of(pass.terms, task / count, parts));
    if (parts == 1 || arrives_last(unsettled.slots[entry], parts)) finish_output(pass, output);
  }
}

template <class Index>
__global__ void __launch_bounds__(tuning::block_threads, tuning::second_pass_resident_blocks)
    accumulate_kernel(const __grid_constant__ SecondPass<Index> pass, fixed_point::Word* state) {
  add_slice<Loops::typed>(pass, 0, slice_of(pass.terms, warp_in_grid(), warps_in_grid()));
  add_warp_number_to(state);
}

/// For the first warp of one block. Lane 0 goes on with a copy in warp_number().
__device__ bool takes_copy_of(const fixed_point::Word* state) {
  if (threadIdx.x >= tuning::warp_threads) return false;
  for (int i = lane_in_warp(); i < fixed_point::words; i += tuning::warp_threads) {
    warp_number()[i] = state[i];
  }
  __syncwarp();
  return threadIdx.x == 0;
}

__global__ void normalise_kernel(fixed_point::Word* state) {
  if (!takes_copy_of(state)) return;
  fixed_point::normalise(warp_number());
  for (int i = 0; i < fixed_point::words; ++i) state[i] = warp_number()[i];
}

__global__ void round_kernel(std::byte* value, int bytes, FloatFormat format,
                             const fixed_point::Word* state) {
  if (takes_copy_of(state)) store_word(value, bytes, fixed_point::round(warp_number(), format));
}

/// A grid in which each warp has its warp_number().
Grid with_numbers(std::int64_t blocks) {
  return {blocks, tuning::block_threads, block_memory_bytes(0)};
}

}  // namespace

GpuTraits traits_of(int gpu) {
  // It is asked once for each GPU that a thread turns to, since small reductions would feel it.
  thread_local int known_gpu = -1;
  thread_local GpuTraits traits;
  if (gpu != known_gpu) {
    const auto ask = [&](cudaDeviceAttr attribute) {
      int value = 0;
      check_cuda(cudaDeviceGetAttribute(&value, attribute, gpu), "asking what the GPU is like");
      return value;
    };
    traits = {ask(cudaDevAttrSingleToDoublePrecisionPerfRatio) >= tuning::slow_float64_ratio,
              ask(cudaDevAttrMultiProcessorCount),
              ask(cudaDevAttrMaxSharedMemoryPerMultiprocessor)};
    known_gpu = gpu;
  }
  return traits;
}

void exact_on_gpu(const ExactPlan& plan, void* scratch, Stream stream) {
  with_packing(plan, [&](auto packing) {
    if constexpr (packing == Packing::tiles) {
      start_tiled_pass(plan, scratch, stream);
    } else if constexpr (packing == Packing::few_rows) {
      start_few_rows_pass(plan, stream);
    } else {
      start_first_pass<packing>(plan, scratch, stream);
    }
  });
  if (plan.first.chunks == 1) return;

  const Unsettled unsettled(plan.scratch, static_cast<std::byte*>(scratch));
  with_merging_pass(plan, scratch,
                    [&](const auto& pass) { start_enclosing(plan, pass, unsettled, stream); });
  const auto start_second_pass = [&]<class Index>(Index) {
    start_early<second_pass_kernel<Index>>(with_numbers(plan.second_pass_blocks), stream,
                                           SecondPass<Index>(plan), unsettled);
  };
  with_index_type(start_second_pass, plan.reduced, plan.outputs);
}

void accumulate_on_gpu(const Reduction& reduction, std::int64_t* state, Stream stream) {
  const auto start_accumulating = [&]<class Index>(Index) {
    start(accumulate_kernel<Index>, with_numbers(count_second_pass_blocks(reduction.terms())),
          stream, SecondPass<Index>(reduction), state);
  };
  with_index_type(start_accumulating, reduction.reduced);
  start(normalise_kernel, with_numbers(1), stream, state);
}

void round_on_gpu(const View& value, const std::int64_t* state, Stream stream) {
  start(round_kernel, with_numbers(1), stream, static_cast<std::byte*>(value.data()),
        static_cast<int>(value.element_size()), info(value.dtype()).format, state);
}

const void* an_exact_kernel() { return reinterpret_cast<const void*>(&round_kernel); }

}  // namespace strideguard::detail
