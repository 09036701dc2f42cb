#include <algorithm>
#include <array>
#include <atomic>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/diagnostics.hpp>
#include <strideguard/gpu.hpp>

namespace strideguard {
namespace detail {
namespace {

std::string_view advice(cudaError_t status) {
  switch (status) {
    case cudaErrorNoDevice:
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return " There is no usable GPU. To run a function on the host, pass sg::host(function).";
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorInvalidResourceHandle:
      return " Check the stream, and that the function is __global__; an ordinary one needs "
             "sg::host(function).";
    case cudaErrorNoKernelImageForDevice:
      return " Build for this GPU's architecture (CMAKE_CUDA_ARCHITECTURES).";
    default:
      return "";
  }
}

/// Whether a kernel did it, some time before the call that reports it.
bool is_device_fault(cudaError_t status) {
  constexpr std::array faults{cudaErrorIllegalAddress,
                              cudaErrorMisalignedAddress,
                              cudaErrorLaunchFailure,
                              cudaErrorAssert,
                              cudaErrorIllegalInstruction,
                              cudaErrorInvalidPc,
                              cudaErrorHardwareStackError,
                              cudaErrorInvalidAddressSpace,
                              cudaErrorLaunchTimeout,
                              cudaErrorECCUncorrectable,
                              cudaErrorUnknown};
  return std::ranges::count(faults, status) > 0;
}

std::string history(cudaError_t status) {
  const std::string launches = is_device_fault(status) ? recent_launches() : "";
  if (launches.empty()) return "";
  return concat(
      is_synchronous() ? "" : " Run with STRIDEGUARD_SYNC=1 to learn which launch did it.",
      "\nRecent launches, the latest last:\n", launches);
}

}  // namespace

void throw_cuda_error(cudaError_t status, std::string_view doing) {
  cudaGetLastError();  // Reported here, so it must not resurface in the caller's next check.
  throw CudaError(status,
                  concat("CUDA failed while ", doing, ": ", cudaGetErrorName(status), " (",
                         cudaGetErrorString(status), ").", advice(status), history(status)));
}

void throw_launch_error(cudaError_t status, const LaunchRecord& launch) {
  throw_cuda_error(status, concat("launching ", launch));
}

void wait_if_synchronous(const LaunchRecord& launch, const char* doing) {
  if (!is_synchronous()) return;
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  cudaError_t status = cudaStreamIsCapturing(launch.stream, &capture);
  if (status == cudaSuccess && capture == cudaStreamCaptureStatusNone) {
    status = cudaStreamSynchronize(launch.stream);
  }
  if (status != cudaSuccess) throw_cuda_error(status, concat(doing, launch));
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status{};
  check_cuda(cudaStreamIsCapturing(stream, &status), "asking whether a stream is being captured");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace detail

namespace {

int gpu_count() {
  // No guarded initialiser: a child that is forked during the slow first call would wait on it.
  static constinit std::atomic<int> count = -1;
  if (count < 0) {
    int visible = 0;
    const bool has_driver = cudaGetDeviceCount(&visible) == cudaSuccess;
    if (!has_driver) cudaGetLastError();
    count = has_driver ? visible : 0;
  }
  return count;
}

/// Every launch asks for the current GPU, and most jobs see one.
constinit std::atomic<bool> is_only_gpu = false;

[[gnu::noinline]] Device ask_for_current_gpu() {
  if (gpu_count() == 1) {
    is_only_gpu.store(true, std::memory_order_relaxed);
    return Device::cuda(0);
  }
  int ordinal = 0;
  detail::check_cuda(cudaGetDevice(&ordinal), "looking for the current GPU");
  return Device::cuda(ordinal);
}

}  // namespace

bool has_gpu() { return gpu_count() > 0; }

Device current_gpu() {
  return is_only_gpu.load(std::memory_order_relaxed) ? Device::cuda(0) : ask_for_current_gpu();
}

void synchronize(Stream stream) {
  detail::check_cuda(cudaStreamSynchronize(stream), "waiting for a stream");
}

}  // namespace strideguard
