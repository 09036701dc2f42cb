#pragma once

#include <map>

#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/text.hpp>

#include "binding.hpp"
#include "driver_function.hpp"

namespace strideguard::python {

/// Whether strideguard's own kernels can run there. They cannot on one of AMD's GPUs, in a build
/// without CUDA, or under a driver that is too old. The array library then makes the copies.
inline bool has_own_kernels(Device device) {
  return device == Device::host() || (!detail::is_amd_gpu(device) && has_gpu());
}

/// Makes one of CUDA's GPUs the calling thread's current one, for every CUDA runtime in the
/// process, until it is destroyed. It does nothing for any other device. Python's lock must be
/// held.
///
/// It goes through the driver's stack of contexts. Going back with cudaSetDevice() would make a
/// context on GPU 0 for a thread that had none, and would displace one that is not the primary one.
class CurrentGpu {
 public:
  /// Throws CudaError if the driver refuses.
  explicit CurrentGpu(Device device) {
    static constinit DriverFunction<int*> get_current("cuCtxGetDevice");
    static constinit DriverFunction<int*, int> get_device("cuDeviceGet");
    static constinit DriverFunction<void*> push("cuCtxPushCurrent_v2");
    if (device.kind != Device::Kind::cuda || detail::is_amd_gpu(device)) return;
    int wanted = 0;
    const int status = get_device(&wanted, device.index);
    if (status == driver_not_initialized) return;  // Then no GPU has memory, and none can be used.
    require(status, device);
    if (int current = 0; get_current(&current) == driver_success && current == wanted) return;
    require(push(primary_context(wanted, device)), device);
    is_pushed_ = true;
  }

  ~CurrentGpu() {
    static constinit DriverFunction<void**> pop("cuCtxPopCurrent_v2");
    void* popped = nullptr;
    if (is_pushed_) pop(&popped);
  }

  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;

 private:
  static void require(int status, Device device) {
    if (status == driver_success) return;
    throw CudaError(status, detail::concat("CUDA's driver failed with error ", status,
                                           " while making ", device, " the current GPU"));
  }

  /// It is retained for good, as a runtime retains it, since results may outlive their library.
  static void* primary_context(int handle, Device device) {
    static constinit DriverFunction<void**, int> retain("cuDevicePrimaryCtxRetain");
    static auto& retained = *new std::map<int, void*>;
    void*& context = retained[handle];
    if (context == nullptr) require(retain(&context, handle), device);
    return context;
  }

  bool is_pushed_ = false;
};

}  // namespace strideguard::python
