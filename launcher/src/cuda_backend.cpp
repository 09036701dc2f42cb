#include <strideguard/detail/backend.hpp>
#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/text.hpp>

#include "kernel_name.hpp"
#include "messages.hpp"

namespace strideguard::detail {
namespace {

/// The extents have been checked, so nothing is cut off.
dim3 to_dim3(const Extents& extents) {
  return {static_cast<unsigned>(extents.x), static_cast<unsigned>(extents.y),
          static_cast<unsigned>(extents.z)};
}

[[noreturn, gnu::cold, gnu::noinline]] void fail(cudaError_t status, const Function& function,
                                                 const LaunchConfig& config) {
  throw_cuda_error(status, printable(concat("launching ", kernel_name(function), " (",
                                            line_text(config.where), ")")));
}

class CudaBackend final : public Backend {
 public:
  Device device() const override { return current_gpu(); }

  void run(const Function& function, const LaunchConfig& config, void** values) const override {
    const cudaError_t status =
        cudaLaunchKernel(function.address, to_dim3(config.grid), to_dim3(config.block), values,
                         config.shared_bytes.value, config.stream);
    if (status != cudaSuccess) fail(status, function, config);
  }

  std::string name_of(const Function& function) const override {
    const char* symbol = nullptr;
    if (cudaFuncGetName(&symbol, function.address) == cudaSuccess) return readable_name(symbol);
    cudaGetLastError();
    return "unknown kernel";
  }
};

}  // namespace

const Backend& cuda_backend() {
  static constexpr CudaBackend backend;
  return backend;
}

}  // namespace strideguard::detail
