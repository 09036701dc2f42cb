#include <map>
#include <mutex>
#include <vector>

#include <strideguard/detail/cuda_check.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>

#include "changes/answers.hpp"
#include "common/executors.hpp"

namespace strideguard::detail {
namespace {

/// What a pool keeps across a synchronisation. The default pool keeps nothing, and would map fresh
/// pages for the staging of every training step.
constexpr std::uint64_t retained_pool_bytes = std::uint64_t{256} << 20;

constinit ProcessState<std::vector<std::uint32_t*>> spare_answers;

/// Makes a call that would otherwise end a graph capture, on this thread or on any other.
template <class Call>
void despite_capture(std::string_view doing, const Call& call) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), doing);
  const cudaError_t status = call();
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode), doing);
  check_cuda(status, doing);
}

cudaMemPool_t create_pool(int gpu) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, gpu};
  cudaMemPool_t pool = nullptr;
  std::uint64_t threshold = retained_pool_bytes;
  despite_capture("creating a memory pool", [&] {
    const cudaError_t status = cudaMemPoolCreate(&pool, &properties);
    if (status != cudaSuccess) return status;
    return cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold);
  });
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

/// Whether every GPU has memory pools. Some virtual GPUs have none.
bool has_pools() {
  static const bool has_them = [] {
    constexpr std::string_view doing = "asking whether the GPUs have memory pools";
    int count = 0;
    int supported = 1;
    check_cuda(cudaGetDeviceCount(&count), doing);
    for (int gpu = 0; gpu < count && supported != 0; ++gpu)
      check_cuda(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, gpu), doing);
    return supported != 0;
  }();
  return has_them;
}

cudaError_t allocate_without_pool(void** data, std::int64_t bytes, int gpu, Stream stream) {
  if (is_capturing(stream)) {
    throw InvalidArgument(
        "this GPU has no memory pools, so nothing can be allocated while a graph is captured; use "
        "a Workspace");
  }
  const int current = current_gpu().index;
  check_cuda(cudaSetDevice(gpu), "choosing the GPU to allocate on");
  const cudaError_t status = cudaMalloc(data, bytes);
  check_cuda(cudaSetDevice(current), "choosing the GPU to allocate on");
  return status;
}

}  // namespace

std::uint32_t* take_answers() {
  if (const auto spare = spare_answers.locked(); !spare.value->empty()) {
    std::uint32_t* const answers = spare.value->back();
    spare.value->pop_back();
    return answers;
  }
  void* answers = nullptr;
  despite_capture("allocating pinned memory", [&] {
    return cudaHostAlloc(&answers, max_answers * sizeof(std::uint32_t),
                         cudaHostAllocPortable | cudaHostAllocMapped);
  });
  return static_cast<std::uint32_t*>(answers);
}

void give_back_answers(std::uint32_t* answers) { spare_answers->push_back(answers); }

void* allocate_on_gpu(std::int64_t bytes, int gpu, Stream stream) {
  current_gpu();  // It says why, if there is no usable GPU.
  void* data = nullptr;
  const cudaError_t status = has_pools()
                                 ? cudaMallocFromPoolAsync(&data, bytes, pool_of(gpu), stream)
                                 : allocate_without_pool(&data, bytes, gpu, stream);
  if (status != cudaSuccess) throw_cuda_error(status, concat("allocating ", bytes_text(bytes)));
  return data;
}

// It fails only if the context is already broken, and the next call that can throw reports that.
// NOLINTNEXTLINE(bugprone-exception-escape): has_pools() got its answer at the allocation.
void free_on_gpu(void* data, Stream stream) noexcept {
  if (has_pools()) {
    cudaFreeAsync(data, stream);
  } else {
    cudaStreamSynchronize(stream);
    cudaFree(data);
  }
}

}  // namespace strideguard::detail
