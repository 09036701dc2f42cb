// A stand-in for NVIDIA's driver of CUDA 12.2, in a process where another library holds GPU memory.

#include "old_driver.hpp"

#include <cuda.h>

using namespace strideguard::testing::old_driver;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

CUresult cuDriverGetVersion(int* version) {
  *version = 12020;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* keys, void** values,
                                CUdeviceptr address) {
  const bool is_managed = address == managed_address;
  const bool is_on_gpu = address >= gpu_address && address < gpu_address + gpu_bytes;
  if (!is_managed && !is_on_gpu) return CUDA_SUCCESS;  // It leaves the answers at zero.
  for (unsigned i = 0; i < count; ++i) {
    const auto answer = [&]<class T>(T value) { *static_cast<T*>(values[i]) = value; };
    if (keys[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) answer(CU_MEMORYTYPE_DEVICE);
    if (keys[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) answer(gpu_ordinal);
    if (keys[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED) answer(is_managed);
    if (keys[i] == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) answer(is_on_gpu);
    if (keys[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) answer(gpu_address);
    if (keys[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) answer(gpu_bytes);
  }
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
