#include <vector>

#include <strideguard/buffer.hpp>
#include <strideguard/detail/cuda_driver.hpp>

#include "common/executors.hpp"

namespace strideguard {
namespace {

using detail::check_cuda;
using detail::driver_function;

/// Loads every kernel that was compiled with this one, so that no list of them can fall behind.
void load_module_of(const void* kernel) {
  constexpr std::string_view doing = "preloading kernels";
  cudaFunction_t function = nullptr;
  CUmodule module = nullptr;
  unsigned count = 0;
  check_cuda(cudaGetFuncBySymbol(&function, kernel), doing);
  check_cuda(driver_function<PFN_cuFuncGetModule_v11000>("cuFuncGetModule")(&module, function),
             doing);
  check_cuda(driver_function<PFN_cuModuleGetFunctionCount_v12040>("cuModuleGetFunctionCount")(
                 &count, module),
             doing);
  std::vector<CUfunction> functions(count);
  check_cuda(driver_function<PFN_cuModuleEnumerateFunctions_v12040>("cuModuleEnumerateFunctions")(
                 functions.data(), count, module),
             doing);
  const auto load = driver_function<PFN_cuFuncLoad_v12040>("cuFuncLoad");
  for (CUfunction each : functions) check_cuda(load(each), doing);
}

}  // namespace

void preload() {
  const Buffer makes_the_pool(1, current_gpu(), nullptr, &default_allocator());
  for (const void* kernel :
       {detail::a_copy_kernel(), detail::a_changes_kernel(), detail::a_convert_kernel(),
        detail::a_reduce_kernel(), detail::an_exact_kernel(), detail::an_exact_columns_kernel(),
        detail::an_exact_rows_kernel(), detail::an_exact_short_rows_kernel(),
        detail::an_exact_few_rows_kernel(), detail::an_exact_tiles_kernel(),
        detail::an_exact_weighted_columns_kernel()}) {
    load_module_of(kernel);
  }
}

}  // namespace strideguard
