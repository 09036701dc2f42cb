#include "executors.hpp"
#include "reduce_pass.hpp"
#include "run_pass.hpp"

namespace strideguard::detail {

void reduce_on_host(const ReducePlan& plan, void* scratch) {
  for_each_pass(plan, scratch, [](const auto& pass) { run_pass_on_host(pass); });
}

}  // namespace strideguard::detail
