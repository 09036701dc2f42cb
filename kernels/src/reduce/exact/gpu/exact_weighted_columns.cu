#include "common/executors.hpp"
#include "reduce/exact/gpu/exact_block.cuh"

namespace strideguard::detail {
namespace {

__global__ void landmark() {}

}  // namespace

template void start_first_pass<Packing::weighted_columns>(const ExactPlan&, void*, Stream);

const void* an_exact_weighted_columns_kernel() { return reinterpret_cast<const void*>(&landmark); }

}  // namespace strideguard::detail
