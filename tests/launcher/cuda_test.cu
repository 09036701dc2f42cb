#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <strideguard/detail/cuda_check.hpp>

#include "kernels.cuh"

// What only the CUDA backend does.

namespace strideguard::testing {
namespace {

void must(cudaError_t status) { detail::check_cuda(status, "setting a test up"); }

__global__ void increment(int* values, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) ++values[i];
}

__global__ void dawdle_then_fill(int* values, int count) {
  const long long start = clock64();
  while (clock64() - start < 20'000'000) {
  }
  for (int i = 0; i < count; ++i) values[i] = 100 * i;
}

__global__ void report_config(unsigned* seen) {
  unsigned shared_bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
  if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z != 0) return;
  for (const unsigned value :
       {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared_bytes})
    *seen++ = value;
}

__global__ void takes_vectors(const float4*, __half*, __half) {}

class GpuLaunch : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    reset_copy_stats();
    set_log_handler([](std::string_view) {});
  }
  void TearDown() override {
    if (stream != nullptr) must(cudaStreamDestroy(stream));
    set_log_handler({});
  }

  cudaStream_t stream = nullptr;
};

TEST_F(GpuLaunch, PassesItsWholeConfigurationOn) {
  const Memory<unsigned> seen(std::vector<unsigned>(7), current_gpu());
  launch(report_config, {.grid = {2, 3, 4}, .block = dim3(5, 6, 7), .shared_bytes = 1024},
         seen.view({7}));
  EXPECT_THAT(seen.read(), ElementsAre(2, 3, 4, 5, 6, 7, 1024));
}

TEST_F(GpuLaunch, KnowsTheKernelsNameAndCudasTypes) {
  const Memory<float> memory(std::vector<float>(16), current_gpu());
  const View halves = memory.view_as(Dtype::float16, {4}, {1}, 32);
  EXPECT_THAT(check(takes_vectors, {}, memory.view({8}), halves, __half(1)), IsEmpty());
  EXPECT_THAT([&] { launch(takes_vectors, {}, memory.view({4}, {1}, 1), halves, __half(1)); },
              ThrowsMessage<Refusal>(AllOf(HasSubstr("testing::takes_vectors: launch refused"),
                                           HasSubstr("multiple of 16"))));
}

// On any other stream, the copy in would read the values before the slow kernel has written them.
TEST_F(GpuLaunch, StagesInTheOrderOfTheCallersStream) {
  const Memory<int> memory(counting(6), current_gpu());
  const LaunchConfig config{.block = 32, .stream = stream, .policy = Policy::copy};
  launch(increment, config, memory.view({3}, {2}),
         3);  // Loading a kernel may wait, so do it first.
  launch(dawdle_then_fill, {.stream = stream}, memory.view({6}), 6);
  launch(increment, config, memory.view({3}, {2}), 3);
  synchronize(stream);
  EXPECT_THAT(memory.read(), ElementsAre(1, 100, 201, 300, 401, 500));
}

TEST_F(GpuLaunch, TheHostWaitsForTheStreamBeforeItReadsManagedMemory) {
  int* managed = nullptr;
  must(cudaMallocManaged(&managed, 12));
  std::fill_n(managed, 3, -1);
  std::vector<int> fetched(2);
  launch(dawdle_then_fill, {.stream = stream}, view(managed, {3}), 3);
  copy(view(fetched.data(), {fetched.size()}), view(managed, {2}, {2}), stream);
  EXPECT_THAT(fetched, ElementsAre(0, 200));
  must(cudaFree(managed));
}

// A capture fails on any host synchronisation, and on work that strays from the stream.
TEST_F(GpuLaunch, ARepairAndAReductionReplayFromAGraph) {
  const Memory<int> memory(counting(6), current_gpu());
  const Memory<float> terms({0.5F}, current_gpu());
  const Memory<double> results({0, 0}, current_gpu());
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(increment, {.block = 32, .stream = stream, .policy = Policy::copy}, memory.view({3}, {2}),
         3);
  sum_into({results.view({}), results.view({}, {}, 1)}, terms.view({100'000}, {0}), all_axes,
           {.stream = stream});
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&executable, graph));

  memory.write(counting(6, 10));
  for (int replay = 0; replay < 2; ++replay) must(cudaGraphLaunch(executable, stream));
  synchronize(stream);
  must(cudaGraphExecDestroy(executable));
  must(cudaGraphDestroy(graph));

  EXPECT_THAT(memory.read(), ElementsAre(12, 11, 14, 13, 16, 15));
  EXPECT_THAT(results.read(), ElementsAre(50'000, 0));
  const CopyStats stats = copy_stats().at("strideguard::testing::increment");
  EXPECT_EQ(stats.captured, (CopyCounts{1, 2, 24}));
  EXPECT_EQ(stats.direct, CopyCounts{});
}

TEST_F(GpuLaunch, AViewLooksUpItsDeviceAndItsAllocation) {
  int* plain = nullptr;
  int* pinned = nullptr;
  int* managed = nullptr;
  int local = 0;
  must(cudaMalloc(&plain, 400));
  must(cudaMallocHost(&pinned, 4));
  must(cudaMallocManaged(&managed, 16));
  const Buffer pooled(4, current_gpu());

  EXPECT_EQ(view(&local, {1}).device(), Device::host());
  EXPECT_EQ(view(pinned, {1}).device(), Device::host());
  EXPECT_EQ(view(managed, {1}).device(), Device::managed());
  EXPECT_EQ(view(static_cast<int*>(pooled.data()), {1}).device(), current_gpu());
  EXPECT_THAT(check(increment, {}, view(plain + 10, {90}), 90), IsEmpty());
  EXPECT_THAT(summary(check(increment, {}, view(plain + 10, {91}), 91)),
              ElementsAre("out_of_bounds argument 0"));

  std::fill_n(managed, 4, 5);
  launch(increment, {.block = 32, .policy = Policy::copy}, view(managed, {2}, {3}), 2);
  synchronize();
  EXPECT_THAT(std::vector(managed, managed + 4), ElementsAre(6, 5, 5, 6));
  must(cudaFree(managed));
  must(cudaFreeHost(pinned));
  must(cudaFree(plain));
}

// These make CUDA calls fail on purpose, which compute-sanitizer reports unless it is told not to.
using GpuFailure = GpuLaunch;

TEST_F(GpuFailure, AFailedLaunchIsNamedAndWritesNothingBack) {
  const Memory<int> memory(counting(6), current_gpu());
  const Kernel kernel{"increment", increment, out("values").overwrites()};
  EXPECT_THAT(([&] {
                kernel[{.shared_bytes = 1 << 30, .policy = Policy::copy}](memory.view({3}, {2}), 3);
              }),
              ThrowsMessage<CudaError>(HasSubstr("launching increment (cuda_test.cu:")));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(memory.read(), counting(6));
}

void ordinary_function() {}

TEST_F(GpuFailure, AnOrdinaryFunctionIsPointedToTheHostBackend) {
  EXPECT_THAT([] { launch(ordinary_function, {}); },
              ThrowsMessage<CudaError>(HasSubstr("sg::host")));
}

TEST_F(GpuFailure, RunningOutOfMemoryNamesTheSize) {
  EXPECT_THAT([] { Buffer(1L << 42, current_gpu()); },
              ThrowsMessage<CudaError>(HasSubstr("allocating 4 TiB")));
}

}  // namespace
}  // namespace strideguard::testing
