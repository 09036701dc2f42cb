// A stand-in for CUDA's runtime. Like the real one, it opens the driver when it is first needed,
// and gets its functions from cuGetProcAddress.

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <map>

namespace {

struct Dim3 {
  unsigned x, y, z;
};

struct Config {
  Dim3 grid;
  Dim3 block;
};

struct Registered {
  const char* name;
  void* kernel = nullptr;
};

std::map<const void*, Registered>& stubs() {
  static std::map<const void*, Registered> all;
  return all;
}

template <class Function>
Function* of_driver(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name));
}

/// The kernel of a stub. A kernel is given back as it is.
void* kernel_of(const void* function) {
  const auto found = stubs().find(function);
  if (found == stubs().end()) return const_cast<void*>(function);
  auto& [name, kernel] = found->second;
  if (kernel == nullptr)
    kernel = of_driver<void*(const char*, const void*)>("stand_in_load_kernel")(name, function);
  return kernel;
}

int launch(const void* function, Dim3 grid, Dim3 block, void** parameters) {
  using Launch = int(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                     void*, void**, void**);
  static Launch* const start = [] {
    void* found = nullptr;
    of_driver<int(const char*, void**, int, std::uint64_t, void*)>("cuGetProcAddress_v2")(
        "cuLaunchKernel", &found, 13000, 0, nullptr);
    return reinterpret_cast<Launch*>(found);
  }();
  // The result is changed so that this is no tail call, which would hide who launches.
  return -start(kernel_of(function), grid.x, grid.y, grid.z, block.x, block.y, block.z, 0, nullptr,
                parameters, nullptr);
}

thread_local Config pushed;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier)
extern "C" {

void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 0; }

void __cudaRegisterFunction(void**, const void* stub, char*, const char* name) {
  stubs()[stub] = {name};
}

unsigned __cudaPushCallConfiguration(Dim3 grid, Dim3 block) {
  pushed = {grid, block};
  return 0;
}

int __cudaPopCallConfiguration(Dim3* grid, Dim3* block) {
  *grid = pushed.grid;
  *block = pushed.block;
  return 0;
}

int cudaGetKernel(void** kernel, const void* stub) {
  *kernel = kernel_of(stub);
  return 0;
}

int __cudaGetKernel(void** kernel, const void* stub) {
  *kernel = kernel_of(stub);
  return 0;
}

int __cudaLaunchKernel(const void* kernel, Dim3 grid, Dim3 block, void** parameters) {
  return launch(kernel, grid, block, parameters);
}

int cudaLaunchKernel(const void* stub, Dim3 grid, Dim3 block, void** parameters) {
  return launch(stub, grid, block, parameters);
}

int cudaLaunchKernelExC(const Config* config, const void* stub, void** parameters) {
  return launch(stub, config->grid, config->block, parameters);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
