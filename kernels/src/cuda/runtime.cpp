#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/text.hpp>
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

}  // namespace

void throw_cuda_error(cudaError_t status, std::string_view doing) {
  cudaGetLastError();  // Reported here, so it must not resurface in the caller's next check.
  throw CudaError(status, concat("CUDA failed while ", doing, ": ", cudaGetErrorName(status), " (",
                                 cudaGetErrorString(status), ").", advice(status)));
}

bool is_capturing(Stream stream) {
  cudaStreamCaptureStatus status{};
  check_cuda(cudaStreamIsCapturing(stream, &status), "asking whether a stream is being captured");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace detail

namespace {

int gpu_count() {
  static const int count = [] {
    int visible = 0;
    if (cudaGetDeviceCount(&visible) == cudaSuccess) return visible;
    cudaGetLastError();
    return 0;
  }();
  return count;
}

}  // namespace

bool has_gpu() { return gpu_count() > 0; }

Device current_gpu() {
  if (gpu_count() == 1) return Device::cuda(0);  // Every launch asks, and most jobs see one GPU.
  int ordinal = 0;
  detail::check_cuda(cudaGetDevice(&ordinal), "looking for the current GPU");
  return Device::cuda(ordinal);
}

void synchronize(Stream stream) {
  detail::check_cuda(cudaStreamSynchronize(stream), "waiting for a stream");
}

}  // namespace strideguard
