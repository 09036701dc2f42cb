#include "common/executors.hpp"
#include "reduce/exact/few_rows_pass.hpp"
#include "reduce/exact/gpu/exact_block.cuh"

namespace strideguard::detail {
namespace {

__global__ void landmark() {}

}  // namespace

void start_few_rows_pass(const ExactPlan& plan, Stream stream) {
  with_few_rows_pass(plan, [&](const auto& pass) {
    start_enclosing(pass, SettleOnTheSpot<NarrowIndex>(plan, nullptr), stream);
  });
}

const void* an_exact_few_rows_kernel() { return reinterpret_cast<const void*>(&landmark); }

}  // namespace strideguard::detail
