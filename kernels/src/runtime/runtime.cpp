#include <algorithm>
#include <array>
#include <atomic>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/driver.hpp>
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
      return " There is no usable GPU.";
    case cudaErrorUnsupportedPtxVersion:
      return " The driver is too old to compile this PTX. Update it, or build machine code for "
             "this GPU (CMAKE_CUDA_ARCHITECTURES).";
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

/// How many GPUs can be used, or else the negative of the cudaError_t that says why none can.
int count_gpus() {
  if (detail::driver_version() < detail::needed_driver(detail::runtime_version()))
    return -cudaErrorInsufficientDriver;
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count > 0 ? count : -cudaErrorNoDevice;
  cudaGetLastError();
  return -status;
}

int gpu_count() {
  // No guarded initialiser: a child that is forked during the slow first call would wait on it.
  static constinit std::atomic<int> count = 0;
  if (count == 0) count = count_gpus();
  return count;
}

/// Every launch asks for the current GPU, and most jobs see one.
constinit std::atomic<bool> is_only_gpu = false;

[[gnu::noinline]] Device ask_for_current_gpu() {
  if (!has_gpu()) detail::throw_no_gpu(-gpu_count());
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

bool detail::has_one_gpu() { return gpu_count() == 1; }

int detail::runtime_version() {
  // A program may link another runtime than the one that this was compiled for. With no driver, a
  // runtime may not tell.
  int version = 0;
  if (cudaRuntimeGetVersion(&version) == cudaSuccess) return version;
  cudaGetLastError();
  return CUDART_VERSION;
}

std::string detail::gpu_problem() {
  if (has_gpu()) return "";
  std::string problem = driver_problem(driver_version(), runtime_version());
  if (!problem.empty()) return problem;
  const auto status = static_cast<cudaError_t>(-gpu_count());
  return concat("CUDA does not start: ", cudaGetErrorName(status), " (", cudaGetErrorString(status),
                ").");
}

View located(const View& view) {
  const bool has_started = has_gpu();
  detail::Location location = detail::ask_driver_for_location(view);
  if (has_started)
    detail::check_cuda(static_cast<cudaError_t>(location.status), "looking up a pointer");
  return std::move(location.view);
}

Device current_gpu() {
  return is_only_gpu.load(std::memory_order_relaxed) ? Device::cuda(0) : ask_for_current_gpu();
}

void synchronize(Stream stream) {
  detail::check_cuda(cudaStreamSynchronize(stream), "waiting for a stream");
}

}  // namespace strideguard
