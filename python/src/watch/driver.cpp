#include "driver.hpp"

#include <dlfcn.h>

#include <utility>

#include "../driver_function.hpp"
#include "imports.hpp"

namespace strideguard::python {
namespace {

// Values of CUresult, and of CUfunction_attribute.
constexpr int invalid_value = 1;
constexpr int first_fault = 700;
constexpr int last_fault = 719;
constexpr int ptx_version = 5;

using GetName = DriverFunction<const char**, const void*>;
using GetParameter = DriverFunction<const void*, std::size_t, std::size_t*, std::size_t*>;

constinit GetName name_of_kernel("cuKernelGetName");
constinit GetName name_of_function("cuFuncGetName");
constinit GetParameter parameter_of_kernel("cuKernelGetParamInfo");
constinit GetParameter parameter_of_function("cuFuncGetParamInfo");
constinit DriverFunction<int*, int, const void*, int> attribute_of_kernel("cuKernelGetAttribute");
constinit DriverFunction<int*, int, const void*> attribute_of_function("cuFuncGetAttribute");
constinit DriverFunction<int*> current_device("cuCtxGetDevice");
constinit DriverFunction<void*> query_stream("cuStreamQuery");
constinit DriverFunction<int, const char**> name_of_error("cuGetErrorName");

/// Calls a function of the CUDA runtime that `runtime` is an address in. False if that fails.
template <class... Arguments>
bool call_runtime(const void* runtime, const char* name, Arguments... arguments) {
  void* const library = dlopen(library_at(runtime).c_str(), RTLD_LAZY | RTLD_NOLOAD);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == driver_success;
}

}  // namespace

KernelFacts facts_of_kernel(const void* kernel, const void* runtime) {
  int device = 0;
  // A thread has no context until its first launch, which would give it this one.
  if (current_device(&device) != driver_success && runtime != nullptr &&
      call_runtime(runtime, "cudaGetDevice", &device))
    call_runtime(runtime, "cudaSetDevice", device);
  if (runtime != nullptr && !library_at(kernel).empty()) {
    const void* const stub = std::exchange(kernel, nullptr);
    call_runtime(runtime, "cudaGetKernel", &kernel, stub);
  }
  const char* symbol = nullptr;
  const bool is_kernel = kernel != nullptr && name_of_kernel(&symbol, kernel) == driver_success;
  if (kernel == nullptr || (!is_kernel && name_of_function(&symbol, kernel) != driver_success))
    return {};

  KernelFacts facts{symbol};
  is_kernel ? attribute_of_kernel(&facts.architecture, ptx_version, kernel, device)
            : attribute_of_function(&facts.architecture, ptx_version, kernel);
  GetParameter& get = is_kernel ? parameter_of_kernel : parameter_of_function;
  for (std::vector<std::int64_t> sizes;;) {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    const int result = get(kernel, sizes.size(), &offset, &bytes);
    if (result == invalid_value) facts.parameter_bytes = sizes;  // It is past the last one.
    if (result != driver_success) return facts;
    sizes.push_back(static_cast<std::int64_t>(bytes));
  }
}

std::string_view symbol_of_kernel(const void* kernel) {
  const char* symbol = nullptr;
  const bool is_named = name_of_kernel(&symbol, kernel) == driver_success ||
                        name_of_function(&symbol, kernel) == driver_success;
  return is_named ? symbol : "";
}

bool has_cuda_started() {
  int device = 0;
  return current_device(&device) != driver_not_initialized;
}

std::optional<std::string> find_device_fault() {
  if (int device = 0; current_device(&device) == driver_not_initialized) return std::nullopt;
  const int result = query_stream(nullptr);
  if (result < first_fault || result > last_fault) return std::nullopt;
  const char* name = "an unknown error";
  name_of_error(result, &name);
  return name;
}

}  // namespace strideguard::python
