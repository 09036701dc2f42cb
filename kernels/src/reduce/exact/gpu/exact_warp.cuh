#pragma once

#include <cuda_runtime.h>

#include "reduce/exact/second_pass.hpp"

// The second pass as a warp runs it. Every lane calls each function here.

namespace strideguard::detail {

inline constexpr unsigned whole_warp = 0xFFFF'FFFF;
inline constexpr int block_warps = tuning::block_threads / tuning::warp_threads;

__device__ inline int lane_in_warp() {
  return static_cast<int>(threadIdx.x) % tuning::warp_threads;
}

/// Returns what the word held before.
__device__ inline std::int64_t add_atomically(std::int64_t* word, std::int64_t amount) {
  return static_cast<std::int64_t>(atomicAdd(reinterpret_cast<unsigned long long*>(word),
                                             static_cast<unsigned long long>(amount)));
}

/// A block's shared memory. It starts with a fixed-point number for each warp, and a thread's
/// totals wait to be merged after those. Before either is needed, all of it may hold a tile.
__device__ inline std::byte* block_memory() {
  extern __shared__ uint4 vectors[];
  return reinterpret_cast<std::byte*>(vectors);
}

/// For threads that each have totals of this size.
constexpr int block_memory_bytes(std::size_t totals_bytes, int threads = tuning::block_threads) {
  return static_cast<int>(block_warps * sizeof(fixed_point::Number) + threads * totals_bytes);
}

/// The fixed-point number of this warp.
__device__ inline fixed_point::Word* warp_number() {
  const unsigned warp = threadIdx.x / tuning::warp_threads;
  return reinterpret_cast<fixed_point::Number*>(block_memory())[warp].data();
}

/// Adds to warp_number(). Shared memory has no 64-bit atomic addition but a loop of swaps, which
/// crawls when lanes collide, so each half is added by itself.
struct WarpSink {
  __device__ void operator()(int index, fixed_point::Word amount) const {
    if (amount == 0) return;
    auto* halves = reinterpret_cast<unsigned*>(warp_number() + index);
    const auto low = static_cast<unsigned>(amount);
    const unsigned carry = atomicAdd(halves, low) > ~low ? 1 : 0;
    const unsigned high = static_cast<unsigned>(amount >> 32) + carry;
    if (high != 0) atomicAdd(halves + 1, high);
  }
};

/// Leaves the sum of a slice in warp_number().
template <Loops Kind, class Index>
__device__ void add_slice(const SecondPass<Index>& pass, std::int64_t output, Slice slice) {
  fixed_point::Word* const number = warp_number();
  __syncwarp();
  for (int i = lane_in_warp(); i < fixed_point::words; i += tuning::warp_threads) number[i] = 0;
  while (true) {
    const std::int64_t end = lesser(slice.end, slice.begin + fixed_point::terms_between_carries);
    __syncwarp();
    pass.template add_lane<Kind>(output, {slice.begin, end}, lane_in_warp(), WarpSink{});
    __syncwarp();
    if (end == slice.end) return;
    if (lane_in_warp() == 0) fixed_point::carry(number);
    slice.begin = end;
  }
}

/// Adds warp_number() to one in global memory, changing each word by less than 2^33.
__device__ inline void add_warp_number_to(fixed_point::Word* total) {
  for (int i = lane_in_warp(); i < fixed_point::words; i += tuning::warp_threads) {
    const fixed_point::Word word = warp_number()[i];
    const bool carries = i < fixed_point::digits - 1;
    const fixed_point::Word kept = carries ? word & fixed_point::digit_mask : word;
    if (kept != 0) add_atomically(total + i, kept);
    if (kept != word) add_atomically(total + i + 1, word >> fixed_point::digit_bits);
  }
}

/// Rounds warp_number() into an output.
template <class Index>
__device__ void finish_output(const SecondPass<Index>& pass, std::int64_t output) {
  if (lane_in_warp() != 0) return;
  pass.finish(output, warp_number());
  if (pass.count != nullptr) add_atomically(pass.count, 1);
}

/// Takes each lane's unsettled outputs in turn: first_output + i * step, for each bit i of
/// `unsettled`.
template <class Index>
__device__ __noinline__ void settle_in_warp(const SecondPass<Index>& pass,
                                            std::int64_t first_output, unsigned unsettled,
                                            std::int64_t step) {
  while (const unsigned waiting = __ballot_sync(whole_warp, unsettled != 0)) {
    const int owner = __ffs(static_cast<int>(waiting)) - 1;
    const std::int64_t output = __shfl_sync(
        whole_warp, first_output + (__ffs(static_cast<int>(unsettled)) - 1) * step, owner);
    if (lane_in_warp() == owner) unsettled &= unsettled - 1;
    add_slice<Loops::compact>(pass, output, {0, pass.terms});
    finish_output(pass, output);
  }
}

}  // namespace strideguard::detail
