#include "library.hpp"

#include <array>
#include <cstring>

#include <strideguard/detail/cuda_driver.hpp>

#include "cuda/functions.hpp"
#include "inference.hpp"

namespace strideguard::detail {
namespace {

constexpr std::string_view loading = "loading a module";

/// A library is compiled lazily, at no call that takes a log. So ask for a module, which is not.
std::string jit_log(const Image& image) {
  const auto load = driver_function<PFN_cuModuleLoadDataEx_v2010>("cuModuleLoadDataEx");
  for (std::size_t room = 1 << 16;; room *= 8) {
    std::string log(room, '\0');
    std::array keys{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    std::array<void*, keys.size()> values{log.data(), reinterpret_cast<void*>(room - 1)};
    CUmodule module = nullptr;
    if (load(&module, image.bytes.c_str(), keys.size(), keys.data(), values.data()) ==
        CUDA_SUCCESS) {
      driver_function<PFN_cuModuleUnload_v2000>("cuModuleUnload")(module);
    }
    log.resize(std::strlen(log.c_str()));
    if (log.size() < room / 2) return log;
  }
}

LibraryKernel describe(cudaKernel_t handle) {
  static const auto name_of = driver_function<PFN_cuKernelGetName_v12030>("cuKernelGetName");
  static const auto parameter_of =
      driver_function<PFN_cuKernelGetParamInfo_v12040>("cuKernelGetParamInfo");
  const char* symbol = nullptr;
  check_cuda(name_of(&symbol, handle), loading);
  LibraryKernel kernel{handle, symbol};
  // CUDA has no count of the parameters, but refuses the index past the last.
  while (true) {
    std::size_t offset = 0;
    std::size_t size = 0;
    const CUresult status = parameter_of(handle, kernel.parameter_sizes.size(), &offset, &size);
    if (status == CUDA_ERROR_INVALID_VALUE) return kernel;
    check_cuda(status, loading);
    kernel.parameter_sizes.push_back(size);
  }
}

void load_into(Library& library) {
  // These are the driver's calls, since the runtime has its own only from CUDA 12.8 on.
  static const auto load = driver_function<PFN_cuLibraryLoadData_v12000>("cuLibraryLoadData");
  static const auto unload = driver_function<PFN_cuLibraryUnload_v12000>("cuLibraryUnload");
  static const auto count_kernels =
      driver_function<PFN_cuLibraryGetKernelCount_v12040>("cuLibraryGetKernelCount");
  static const auto list_kernels =
      driver_function<PFN_cuLibraryEnumerateKernels_v12040>("cuLibraryEnumerateKernels");

  CUlibrary handle = nullptr;
  check_cuda(load(&handle, library.image.bytes.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0),
             loading);
  const auto kernels = std::make_shared<std::vector<cudaKernel_t>>();
  library.handle = std::shared_ptr<void>(handle, [kernels](CUlibrary loaded) {
    for (cudaKernel_t kernel : *kernels) forget_function(kernel);
    unload(loaded);
  });
  unsigned count = 0;
  check_cuda(count_kernels(&count, handle), loading);
  if (count == 0) throw InvalidArgument("the module has no kernel for this GPU");
  kernels->resize(count);
  check_cuda(list_kernels(kernels->data(), count, handle), loading);
  // So that code which does not suit this GPU fails here, and not at its first launch.
  cudaFuncAttributes attributes{};
  check_cuda(cudaFuncGetAttributes(&attributes, kernels->front()), loading);
  for (cudaKernel_t kernel : *kernels) library.kernels.push_back(describe(kernel));
  const Image& image = library.image;
  const auto code = std::make_shared<const std::string>(!has_inference()    ? ""
                                                        : image.ptx.empty() ? image.bytes
                                                                            : image.ptx);
  for (cudaKernel_t kernel : *kernels) remember_image(kernel, code);
}

}  // namespace

Library load_library(Image image) {
  check_cuda(cudaSetDevice(current_gpu().index), loading);  // The driver's calls need its context.
  Library library{std::move(image)};
  try {
    load_into(library);
  } catch (const Error&) {
    const std::string log = jit_log(library.image);
    if (log.empty()) throw;
    throw compile_error("the module", log);
  }
  return library;
}

}  // namespace strideguard::detail
