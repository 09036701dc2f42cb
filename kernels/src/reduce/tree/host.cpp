#include <utility>

#include "common/executors.hpp"
#include "reduce/tree/pass.hpp"
#include "reduce/tree/run_pass.hpp"

namespace strideguard::detail {

void reduce_on_host(const ReducePlan& plan, void* scratch, int threads) {
  // Only the first pass is long enough to share.
  threads = count_threads(threads, count_positions(plan.outputs) * plan.terms());
  for_each_pass(plan, scratch,
                [&](const auto& pass) { run_pass_on_host(pass, std::exchange(threads, 1)); });
}

}  // namespace strideguard::detail
