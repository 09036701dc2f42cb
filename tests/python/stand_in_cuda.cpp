// A stand-in for CUDA's driver, with what Triton's launchers and a direct launch call. It runs no
// kernel, and tells stand_in_cuda.py of each launch.

#include <cuda.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace {

/// `words` has the grid, the block, the shared bytes, the stream, the function, and the id of each
/// attribute. The result is that of the launch.
using Listener = CUresult (*)(const std::uint64_t* words, std::size_t count, void** parameters);

Listener listener = nullptr;
CUdeviceptr unreachable = 0;
std::uintptr_t last_handle = 0;
thread_local CUcontext context = nullptr;
thread_local std::vector<CUcontext> earlier_contexts;

template <class Handle>
CUresult give_new(Handle* handle) {
  *handle = reinterpret_cast<Handle>(++last_handle);
  return CUDA_SUCCESS;
}

CUresult give(int* place, int value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

// The names of the functions and of their parameters are CUDA's.
// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

void stand_in_listen(Listener function) { listener = function; }
/// The GPU can reach every address but this one.
void stand_in_hide(CUdeviceptr address) { unreachable = address; }

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void**) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  std::vector<std::uint64_t> words{config->gridDimX,
                                   config->gridDimY,
                                   config->gridDimZ,
                                   config->blockDimX,
                                   config->blockDimY,
                                   config->blockDimZ,
                                   config->sharedMemBytes,
                                   reinterpret_cast<std::uintptr_t>(config->hStream),
                                   reinterpret_cast<std::uintptr_t>(function)};
  for (unsigned i = 0; i < config->numAttrs; ++i) words.push_back(config->attrs[i].id);
  return listener != nullptr ? listener(words.data(), words.size(), parameters) : CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream,
                        void** parameters, void** extra) {
  const CUlaunchConfig config{x, y, z, block_x, block_y, block_z, shared_bytes, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}

/// The GPU's address differs from the host's, as that of registered memory may.
CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER || address == unreachable)
    return CUDA_ERROR_INVALID_VALUE;
  *static_cast<CUdeviceptr*>(data) = address | CUdeviceptr{1} << 60;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the stand-in says no";
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* current) {
  *current = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext current) {
  context = current;
  return CUDA_SUCCESS;
}

/// The stack of contexts. This library stays loaded, so a later test that describes a DLPack array
/// on a GPU makes that GPU current through it.
CUresult cuCtxPushCurrent(CUcontext pushed) {
  earlier_contexts.push_back(std::exchange(context, pushed));
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
  if (earlier_contexts.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *popped = std::exchange(context, earlier_contexts.back());
  earlier_contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* made, CUdevice) { return give_new(made); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute, CUdevice) {
  return give(value, 227 << 10);
}
CUresult cuModuleLoadData(CUmodule* module, const void*) { return give_new(module); }
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return give_new(function);
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { return CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) {
  return give(value, 1024);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
