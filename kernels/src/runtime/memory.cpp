#include <array>
#include <map>
#include <mutex>

#include <strideguard/detail/cuda_driver.hpp>

#include "common/executors.hpp"

namespace strideguard {
namespace detail {
namespace {

/// What a pool keeps across a synchronisation. The default pool keeps nothing, and would map fresh
/// pages for the staging of every training step.
constexpr std::uint64_t retained_pool_bytes = std::uint64_t{256} << 20;

cudaMemPool_t create_pool(int gpu) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, gpu};
  cudaMemPool_t pool = nullptr;
  std::uint64_t threshold = retained_pool_bytes;

  // The first use may come during a graph capture, which these calls would otherwise end.
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), "creating a memory pool");
  cudaError_t status = cudaMemPoolCreate(&pool, &properties);
  if (status == cudaSuccess) {
    status = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
  }
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), "creating a memory pool");
  check_cuda(status, "creating a memory pool");
  return pool;
}

/// Our own, so that the application's default pool keeps its settings. It lasts as long as the
/// process, since static destructors may still launch.
cudaMemPool_t pool_of(int gpu) {
  static std::mutex mutex;
  static auto& pools = *new std::map<int, cudaMemPool_t>;
  const std::scoped_lock lock(mutex);
  cudaMemPool_t& pool = pools[gpu];
  if (pool == nullptr) pool = create_pool(gpu);
  return pool;
}

}  // namespace

void* allocate_on_gpu(std::int64_t bytes, int gpu, Stream stream) {
  void* data = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool_of(gpu), stream);
  if (status != cudaSuccess) throw_cuda_error(status, concat("allocating ", bytes_text(bytes)));
  return data;
}

// It fails only if the context is already broken, and the next call that can throw reports that.
void free_on_gpu(void* data, Stream stream) noexcept { cudaFreeAsync(data, stream); }

}  // namespace detail

View located(const View& view) {
  if (!has_gpu() || view.data() == nullptr) return view.on(Device::host());

  unsigned memory_type = 0;
  int ordinal = 0;
  unsigned managed = 0;
  unsigned from_cuda_malloc = 0;
  CUdeviceptr begin = 0;
  std::size_t bytes = 0;
  std::array keys{
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_IS_MANAGED,       CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, keys.size()> values{&memory_type,      &ordinal, &managed,
                                        &from_cuda_malloc, &begin,   &bytes};
  // The driver's query tells device and extent in one call; the runtime's has no extent.
  static const auto query =
      detail::driver_function<PFN_cuPointerGetAttributes_v7000>("cuPointerGetAttributes");
  detail::check_cuda(query(keys.size(), keys.data(), values.data(), view.address()),
                     "looking up a pointer");

  if (managed != 0) return view.on(Device::managed());
  if (memory_type != CU_MEMORYTYPE_DEVICE) return view.on(Device::host());
  View on_gpu = view.on(Device::cuda(ordinal));
  // Other allocators can join several mappings into one tensor, so their ranges prove nothing.
  if (from_cuda_malloc == 0 || view.storage()) return on_gpu;
  return on_gpu.within({reinterpret_cast<const void*>(begin), static_cast<std::int64_t>(bytes)});
}

}  // namespace strideguard
