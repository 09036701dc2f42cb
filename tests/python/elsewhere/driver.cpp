// A stand-in for CUDA's driver on a machine with two GPUs. It keeps each thread's stack of
// contexts, and counts the calls that it gets. A CUDA runtime finds it too old, and so runs no
// kernel.

#include <array>
#include <atomic>
#include <vector>

namespace {

// Values of CUresult.
constexpr int success = 0;
constexpr int invalid_device = 101;
constexpr int invalid_context = 201;
constexpr int not_found = 500;

std::atomic<int> calls = 0;
std::array<int, 2> contexts{0, 1};  // Each holds the ordinal of its GPU.
thread_local std::vector<int*> stack;

int counted(int result) {
  ++calls;
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
extern "C" {

int stand_in_calls() { return calls; }
/// -1 for a thread that has no context.
int stand_in_current_gpu() { return stack.empty() ? -1 : *stack.back(); }

int cuInit(unsigned) { return counted(success); }
int cuGetProcAddress() { return counted(not_found); }
int cuGetProcAddress_v2() { return counted(not_found); }
int cuCtxGetCurrent() { return counted(not_found); }
int cuPointerGetAttribute() { return counted(not_found); }
int cuPointerGetAttributes() { return counted(not_found); }
int cuLaunchKernel() { return counted(not_found); }

int cuDriverGetVersion(int* version) {
  *version = 11080;
  return counted(success);
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return counted(ordinal >= 0 && ordinal < 2 ? success : invalid_device);
}

int cuDevicePrimaryCtxRetain(int** context, int device) {
  *context = &contexts.at(device);
  return counted(success);
}

int cuCtxGetDevice(int* device) {
  *device = stand_in_current_gpu();
  return counted(stack.empty() ? invalid_context : success);
}

int cuCtxPushCurrent_v2(int* context) {
  stack.push_back(context);
  return counted(success);
}

int cuCtxPopCurrent_v2(int** context) {
  if (stack.empty()) return counted(invalid_context);
  *context = stack.back();
  stack.pop_back();
  return counted(success);
}
}
// NOLINTEND(readability-identifier-naming)
