#pragma once

#include <dlfcn.h>

#include <cstdint>

/// PyTorch's current stream, or null on the stand-in. It is looked up by name, so that the
/// extension needs no part of PyTorch that only a build for CUDA has.
inline void* current_stream(bool is_cuda) {
  if (!is_cuda) return nullptr;
  static const auto get = reinterpret_cast<std::int32_t (*)(std::int32_t, void**)>(
      dlsym(dlopen("libtorch_cuda.so", RTLD_LAZY), "aoti_torch_get_current_cuda_stream"));
  void* stream = nullptr;
  get(0, &stream);
  return stream;
}
