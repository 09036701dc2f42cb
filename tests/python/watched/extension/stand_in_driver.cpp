// A stand-in for CUDA's driver, which runs each thread of a launch on the host.

#include <dlfcn.h>

#include <cstring>
#include <string>

#include "kernels.hpp"

namespace {

/// What a CUkernel points to.
struct Kernel {
  std::string name;
  const Emulation* emulation;
};

constexpr int invalid_value = 1;
constexpr int not_initialized = 3;
constexpr int not_found = 500;

bool is_started = false;
int fault = 0;
bool runs_kernels = true;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void stand_in_set_fault(int error) { fault = error; }
void stand_in_run_nothing() { runs_kernels = false; }

void* stand_in_load_kernel(const char* name, const void* stub) {
  Dl_info place{};
  dladdr(stub, &place);
  void* const library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  is_started = true;
  const void* emulation = dlsym(library, (std::string(name) + "_emulation").c_str());
  return new Kernel{name, static_cast<const Emulation*>(emulation)};
}

int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned, unsigned, unsigned threads,
                   unsigned, unsigned, unsigned, void*, void** parameters, void**) {
  for (int block = 0; runs_kernels && block < static_cast<int>(blocks); ++block) {
    for (int thread = 0; thread < static_cast<int>(threads); ++thread)
      kernel->emulation->run_thread(block, thread, parameters);
  }
  return 0;
}

int cuGetProcAddress_v2(const char* name, void** function, int, std::uint64_t, void*) {
  if (std::strcmp(name, "cuLaunchKernel") != 0) return not_found;
  *function = reinterpret_cast<void*>(cuLaunchKernel);
  return 0;
}

int cuKernelGetName(const char** name, const Kernel* kernel) {
  *name = kernel->name.c_str();
  return 0;
}

int cuKernelGetParamInfo(const Kernel* kernel, std::size_t index, std::size_t*,
                         std::size_t* bytes) {
  if (index >= kernel->emulation->parameter_bytes.size()) return invalid_value;
  *bytes = kernel->emulation->parameter_bytes[index];
  return 0;
}

int cuKernelGetAttribute(int* architecture, int, const Kernel*, int) {
  *architecture = 90;
  return 0;
}

int cuCtxGetDevice(int* device) {
  *device = 0;
  return is_started ? 0 : not_initialized;
}

int cuStreamQuery(void*) { return fault; }

int cuGetErrorName(int, const char** name) {
  *name = "CUDA_ERROR_ILLEGAL_ADDRESS";
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
