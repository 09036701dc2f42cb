#include "cuda/functions.hpp"

#include <dlfcn.h>
#include <link.h>

#include <deque>
#include <map>
#include <mutex>
#include <set>

#include <strideguard/detail/cuda_check.hpp>

#include "config_rule.hpp"
#include "kernel_name.hpp"

namespace strideguard::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::deque<GpuFunction> entries;
  std::set<std::string> names;
  std::map<std::pair<const void*, int>, const GpuFunction*> current;
  std::map<const void*, std::shared_ptr<const std::string>> images;
};

Registry& registry() {
  static Registry& registry = *new Registry;  // Never destroyed: static destructors may launch.
  return registry;
}

constexpr std::string_view doing = "looking up a kernel's limits";

int attribute_of(int gpu, cudaDeviceAttr attribute) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, attribute, gpu), doing);
  return value;
}

/// CUDA tells this only of one configuration at a time. The data-centre parts take 16.
int max_cluster_blocks(int gpu) {
  if (attribute_of(gpu, cudaDevAttrClusterLaunch) == 0) return 1;
  return attribute_of(gpu, cudaDevAttrComputeCapabilityMajor) <= 10 ? 16 : 8;
}

}  // namespace

const GpuFunction& look_up_function(const void* address, int gpu) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  auto found = all.current.find({address, gpu});
  if (found == all.current.end()) {
    cudaFuncAttributes attributes{};
    const char* symbol = nullptr;
    check_cuda(cudaFuncGetAttributes(&attributes, address), doing);
    check_cuda(cudaFuncGetName(&symbol, address), doing);
    const Extents fixed{attributes.requiredClusterWidth, attributes.requiredClusterHeight,
                        attributes.requiredClusterDepth};
    const LaunchLimits limits{
        .threads = attributes.maxThreadsPerBlock,
        .shared_bytes = attribute_of(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin) -
                        static_cast<std::int64_t>(attributes.sharedSizeBytes),
        .cluster_blocks = max_cluster_blocks(gpu),
        .fixed_cluster = fixed,
        .needs_cluster = attributes.clusterDimMustBeSet != 0 || !fixed.empty()};
    const char* name = all.names.insert(readable_name(symbol)).first->c_str();

    GpuFunction& entry = all.entries.emplace_back();
    entry.address = address;
    entry.gpu = gpu;
    entry.limits = limits;
    entry.name = name;
    entry.allowed_shared_bytes = attributes.maxDynamicSharedSizeBytes;
    found = all.current.emplace(std::pair(address, gpu), &entry).first;
  }
  cache_slot(address, gpu).store(found->second, std::memory_order_release);
  return *found->second;
}

void remember_image(const void* address, std::shared_ptr<const std::string> image) {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  all.images[address] = std::move(image);
}

CodeSource code_source_of(const void* address) {
  cudaFuncAttributes attributes{};
  const char* symbol = nullptr;
  check_cuda(cudaFuncGetAttributes(&attributes, address), doing);
  check_cuda(cudaFuncGetName(&symbol, address), doing);
  CodeSource source{symbol, attributes.ptxVersion};
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (const auto loaded = all.images.find(address); loaded != all.images.end()) {
    source.image = loaded->second;
    return source;
  }
  // The address is that of the kernel's stub on the host. The program's own name is empty.
  Dl_info symbol_info{};
  void* object = nullptr;
  if (dladdr1(address, &symbol_info, &object, RTLD_DL_LINKMAP) == 0) return source;
  const std::string_view name = static_cast<const link_map*>(object)->l_name;
  source.file = name.empty() ? "/proc/self/exe" : name;
  return source;
}

void forget_function(const void* address) noexcept {
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  all.images.erase(address);
  auto entry = all.current.lower_bound({address, 0});
  while (entry != all.current.end() && entry->first.first == address) {
    cache_slot(address, entry->first.second).store(nullptr);
    entry = all.current.erase(entry);
  }
}

void opt_in(const GpuFunction& function, const LaunchConfig& config) {
  const LaunchLimits& limits = function.limits;
  if (config.shared_bytes.value > function.allowed_shared_bytes) {
    check_cuda(cudaFuncSetAttribute(function.address, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    static_cast<int>(limits.shared_bytes)),
               "opting in to more shared memory");
    function.allowed_shared_bytes = limits.shared_bytes;
  }
  if (volume(config.cluster.value_or(limits.fixed_cluster)) > function.allowed_cluster_blocks) {
    check_cuda(
        cudaFuncSetAttribute(function.address, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
        "opting in to larger clusters");
    function.allowed_cluster_blocks = limits.cluster_blocks;
  }
}

}  // namespace strideguard::detail
