#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <strideguard/dtype_of.hpp>

#include "common/arithmetic.hpp"
#include "convert/floats.hpp"
#include "convert/plan.hpp"
#include "copy/gpu/copy_words.cuh"

// The usual conversions, by the GPU's own instructions, a few elements to a load.

namespace strideguard::detail {

template <class T>
struct alignas(sizeof(T) * tuning::convert_lanes) Pack {
  T lanes[tuning::convert_lanes];
};

template <class To, class From>
__device__ To convert_lane(From value) {
  if constexpr (std::is_same_v<To, double>) {
    return widen(value);
  } else if constexpr (std::is_same_v<From, double>) {
    return narrow(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
struct ConvertPack {
  __device__ Pack<To> operator()(const Pack<From>& pack) const {
    Pack<To> result;
#pragma unroll
    for (int i = 0; i < tuning::convert_lanes; ++i)
      result.lanes[i] = convert_lane<To>(pack.lanes[i]);
    return result;
  }
};

/// Returns whether the plan was between these two types, either way, and is now started.
template <class A, class B>
bool convert_packs(const ConvertPlan& plan, const Axes<2>& packs, cudaStream_t stream) {
  const auto start_if = [&]<class To, class From>(To, From) {
    constexpr Dtype to = *dtype_of<To>;
    constexpr Dtype from = *dtype_of<From>;
    const Conversion& conversion = plan.conversion;
    if (conversion.destination_type.dtype != to || conversion.source_type.dtype != from)
      return false;
    map_words<Pack<From>, ConvertPack<To, From>>(conversion.destination, conversion.source, packs,
                                                 stream);
    return true;
  };
  return start_if(A{}, B{}) || start_if(B{}, A{});
}

}  // namespace strideguard::detail
