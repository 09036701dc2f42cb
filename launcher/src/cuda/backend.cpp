#include <array>

#include <strideguard/detail/backend.hpp>
#include <strideguard/detail/cuda_check.hpp>

#include "cuda/functions.hpp"
#include "fast_path.hpp"
#include "inference.hpp"

namespace strideguard::detail {
namespace {

/// The extents have been checked, so nothing is cut off.
dim3 to_dim3(const Extents& extents) {
  return {static_cast<unsigned>(extents.x), static_cast<unsigned>(extents.y),
          static_cast<unsigned>(extents.z)};
}

[[gnu::noinline]] cudaError_t launch_with_attributes(const GpuFunction& function,
                                                     const LaunchConfig& config, void** values) {
  opt_in(function, config);
  std::array<cudaLaunchAttribute, 3> attributes{};
  unsigned count = 0;
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[count].id = id;
    return attributes[count++].val;
  };
  // A GPU without clusters takes no such attribute, not even for one block.
  if (config.cluster && function.limits.cluster_blocks > 1) {
    const dim3 cluster = to_dim3(*config.cluster);
    add(cudaLaunchAttributeClusterDimension).clusterDim = {cluster.x, cluster.y, cluster.z};
  }
  if (config.cooperative) add(cudaLaunchAttributeCooperative).cooperative = 1;
  if (config.programmatic) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  }
  const cudaLaunchConfig_t full{
      .gridDim = to_dim3(config.grid),
      .blockDim = to_dim3(config.block),
      .dynamicSmemBytes = static_cast<std::size_t>(config.shared_bytes.value),
      .stream = config.stream,
      .attrs = attributes.data(),
      .numAttrs = count};
  return cudaLaunchKernelExC(&full, function.address, values);
}

void start(const GpuFunction& function, const LaunchConfig& config, void** values) {
  checked_launch({function.name, config.where.file, config.where.line, config.stream}, [&] {
    if (config.cluster || config.cooperative || config.programmatic ||
        function.limits.needs_cluster || config.shared_bytes.value > function.allowed_shared_bytes)
        [[unlikely]] {
      return launch_with_attributes(function, config, values);
    }
    return cudaLaunchKernel(function.address, to_dim3(config.grid), to_dim3(config.block), values,
                            config.shared_bytes.value, config.stream);
  });
}

class CudaBackend final : public Backend {
 public:
  // One look-up and no further virtual call, since the driver leaves the branch predictors cold.
  [[gnu::flatten]] void launch(const Function& function, const Call& call,
                               const LaunchConfig& config, Values values) const override {
    const Device gpu = current_gpu();
    if (has_inference() && strideguard_judge_launch(function, call, config, values, gpu, nullptr))
      return;
    const GpuFunction& known = gpu_function(function.address, gpu.index);
    if (takes_fast_path(call, config, values, gpu, known.limits)) [[likely]] {
      return start(known, config, values.by_parameter);
    }
    launch_slow_path(function, call, config, values, gpu);
  }

  Device device() const override { return current_gpu(); }

  const LaunchLimits& limits(const Function& function, Device device) const override {
    return gpu_function(function.address, device.index).limits;
  }

  void run(const Function& function, Device device, const LaunchConfig& config,
           void** values) const override {
    start(gpu_function(function.address, device.index), config, values);
  }

  std::string name_of(const Function& function) const override {
    return gpu_function(function.address, device().index).name;
  }

  std::uint64_t code_serial(const Function& function, Device device) const override {
    return gpu_function(function.address, device.index).serial;
  }

  CodeSource code_source(const Function& function, Device) const override {
    return code_source_of(function.address);
  }

  bool is_capturing(Stream stream) const override { return detail::is_capturing(stream); }
};

}  // namespace

const Backend& cuda_backend() {
  static constexpr CudaBackend backend;
  return backend;
}

}  // namespace strideguard::detail
