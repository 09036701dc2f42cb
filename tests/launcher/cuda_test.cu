#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include "gpu_launch.cuh"
#include "support/allocators.hpp"

// What only the CUDA backend does.

namespace strideguard::testing {
namespace {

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

__global__ void __launch_bounds__(128) use_last_shared_word(int* seen, int words) {
  __shared__ volatile int fixed[1024];
  extern __shared__ volatile int dynamic[];
  fixed[words % 1024] = 1;
  dynamic[words - 1] = words;
  *seen = dynamic[words - 1] + fixed[words % 1024];
}

__global__ void report_cluster([[maybe_unused]] unsigned* seen) {
#if __CUDA_ARCH__ >= 900
  if (blockIdx.x + blockIdx.y == 0) *seen = cooperative_groups::this_cluster().num_blocks();
#endif
}

__global__ void report_cooperative(int* seen) {
  *seen = cooperative_groups::this_grid().is_valid() ? 1 : 0;
}

int attribute(cudaDeviceAttr key) {
  int value = 0;
  must(cudaDeviceGetAttribute(&value, key, current_gpu().index));
  return value;
}

TEST_F(GpuLaunch, PassesItsWholeConfigurationOn) {
  const Memory<unsigned> seen(std::vector<unsigned>(7), current_gpu());
  launch(report_config, {.grid = {2, 3, 4}, .block = dim3(5, 6, 7), .shared_bytes = 1024},
         seen.view({7}));
  EXPECT_THAT(seen.read(), ElementsAre(2, 3, 4, 5, 6, 7, 1024));
}

TEST_F(GpuLaunch, TakesItsLimitsFromTheFunctionAndOptsInToSharedMemory) {
  const Memory<int> seen({0}, current_gpu());
  const int most = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - 4096;
  const auto findings = [&](const LaunchConfig& config) {
    return summary(check(use_last_shared_word, config, seen.view({1}), 1));
  };
  EXPECT_THAT(findings({.block = 128, .shared_bytes = most}), IsEmpty());
  EXPECT_THAT(findings({.block = 129, .shared_bytes = most + 1}),
              ElementsAre("launch_config", "launch_config"));
  for (const int bytes : {1024, 46 * 1024, most}) {
    launch(use_last_shared_word, {.shared_bytes = bytes}, seen.view({1}), bytes / 4);
    EXPECT_THAT(seen.read(), ElementsAre(bytes / 4 + 1));
  }
}

TEST_F(GpuLaunch, LaunchesClusters) {
  if (attribute(cudaDevAttrComputeCapabilityMajor) != 9) GTEST_SKIP() << "not a Hopper GPU";
  const Memory<unsigned> seen({0}, current_gpu());
  for (const Extents cluster : {Extents(2), Extents(4, 2), Extents(16)}) {
    launch(report_cluster, {.grid = {16, 2}, .cluster = cluster}, seen.view({1}));
    EXPECT_THAT(seen.read(), ElementsAre(cluster.x * cluster.y));
  }
  const auto fixed =
      Module::from_source("__global__ void __cluster_dims__(2) f() {}").function<>("f");
  launch(fixed, {.grid = 4});
  synchronize();
  EXPECT_THAT(summary(check(fixed, {.grid = 3})), ElementsAre("launch_config"));
}

TEST_F(GpuLaunch, LaunchesCooperatively) {
  const Memory<int> seen({0}, current_gpu());
  launch(report_cooperative, {.cooperative = true}, seen.view({1}));
  EXPECT_THAT(seen.read(), ElementsAre(1));
}

TEST_F(GpuLaunch, PinnedHostMemoryNeedsTheContractsLeave) {
  int* pinned = nullptr;
  must(cudaMallocHost(&pinned, 16));
  std::fill_n(pinned, 4, 5);
  const View evens = view(pinned, {2}, {2});
  const LaunchConfig copying{.policy = Policy::copy};
  const Kernel on_gpu_only("f", increment<int>, inout("x"), scalar("n"));
  EXPECT_THAT(refused([&] { on_gpu_only[copying](evens, 2); }),
              ElementsAre("layout x", "device x"));
  const Kernel kernel("f", increment<int>, inout("x").host_memory(), scalar("n"));
  kernel[copying](evens, 2);
  synchronize();
  EXPECT_THAT(std::vector(pinned, pinned + 4), ElementsAre(6, 5, 6, 5));
  must(cudaFreeHost(pinned));
}

TEST_F(GpuLaunch, KnowsTheKernelsNameAndCudasTypes) {
  const Memory<float> memory(std::vector<float>(16), current_gpu());
  const View halves = memory.view_as(Dtype::float16, {4}, {1}, 32);
  EXPECT_THAT(check(takes_vectors, {}, memory.view({8}), halves, __half(1)), IsEmpty());
  EXPECT_THAT(summary(check(takes_vectors, {}, memory.view({8}), halves, -3.4e38)),
              ElementsAre("scalar_range argument 2"));
  EXPECT_THAT([&] { launch(takes_vectors, {}, memory.view({4}, {1}, 1), halves, __half(1)); },
              ThrowsMessage<Refusal>(AllOf(HasSubstr("testing::takes_vectors: launch refused"),
                                           HasSubstr("multiple of 16"))));
}

// On any other stream, the copy in would read the values before the slow kernel has written them.
TEST_F(GpuLaunch, StagesInTheOrderOfTheCallersStream) {
  const Memory<int> memory(counting(6), current_gpu());
  const LaunchConfig config{.block = 32, .stream = stream, .policy = Policy::copy};
  launch(increment<int>, config, memory.view({3}, {2}),
         3);  // Loading a kernel may wait, so do it first.
  launch(dawdle_then_fill, {.stream = stream}, memory.view({6}), 6);
  launch(increment<int>, config, memory.view({3}, {2}), 3);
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
  launch(increment<int>, {.block = 32, .stream = stream, .policy = Policy::copy},
         memory.view({3}, {2}), 3);
  sum_into({results.view({}), results.view({}, {}, 1)}, terms.view({100'000}, {0}), all_axes,
           {.method = Method::kahan, .stream = stream});
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&executable, graph));

  memory.write(counting(6, 10));
  for (int replay = 0; replay < 2; ++replay) must(cudaGraphLaunch(executable, stream));
  synchronize(stream);
  must(cudaGraphExecDestroy(executable));
  must(cudaGraphDestroy(graph));

  EXPECT_THAT(memory.read(), ElementsAre(12, 11, 14, 13, 16, 15));
  EXPECT_THAT(results.read(), ElementsAre(50'000, 0));
  const CopyStats stats = copy_stats().at("strideguard::testing::increment<int>");
  EXPECT_EQ(stats.captured, (CopyCounts{1, 2, 24}));
  EXPECT_EQ(stats.direct, CopyCounts{});
}

TEST_F(GpuLaunch, AGraphDecidesOnEachReplayWhetherASumTakesTheSecondPass) {
  std::vector<float> ones(300'000, 1);
  const Memory<float> terms(ones, current_gpu());
  const Memory<float> results({0, 0}, current_gpu());
  const Memory<std::int64_t> count({0}, current_gpu());
  const Memory<std::int64_t> state(std::vector<std::int64_t>(Accumulator::words), current_gpu());
  const View counter = count.view({});
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  sum_into({results.view({})}, terms.view({ones.size()}), all_axes,
           {.stream = stream, .second_passes = &counter});
  accumulate(state.view({Accumulator::words}), terms.view({ones.size()}), {.stream = stream});
  round_into(results.view({}, {}, 1), state.view({Accumulator::words}), stream);
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&executable, graph));

  float accumulated = 0;
  std::int64_t second_passes = 0;
  for (const float large : {0.0F, 0x1p100F, 0x1p90F, 0.0F}) {
    ones.front() = large;
    ones.back() = -large;
    terms.write(ones);
    must(cudaGraphLaunch(executable, stream));
    synchronize(stream);
    accumulated += 299'998;
    second_passes += large != 0 ? 1 : 0;
    EXPECT_THAT(results.read(), ElementsAre(299'998, accumulated));
    EXPECT_THAT(count.read(), ElementsAre(second_passes));
  }
  must(cudaGraphExecDestroy(executable));
  must(cudaGraphDestroy(graph));
}

TEST_F(GpuLaunch, AConversionInAWorkspaceReplaysWithChangedInputs) {
  const Memory<float> memory({0, 0, 0, 0}, current_gpu());
  const Memory<short> narrow({0}, current_gpu());
  const Memory<char> scratch(std::vector<char>(256), current_gpu());
  Workspace workspace(scratch.view({256}));
  CountingAllocator unsafe;
  const Kernel widened{"widened", increment<double>, inout("x").convert(), scalar("count")};
  const auto with = [&](Allocator& allocator) {
    return widened[{.stream = stream, .policy = Policy::copy, .allocator = &allocator}];
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  set_synchronous(true);  // Which must not end the capture.
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_THAT(refusal_text([&] { with(unsafe)(memory.view({2}, {3}), 2); }),
              HasSubstr("Workspace"));
  EXPECT_THAT(refusal_text([&] { with(workspace)(narrow.view({1}), 1); }),
              HasSubstr("cannot be captured"));
  EXPECT_THROW(Buffer(1, current_gpu(), stream, &unsafe), InvalidArgument);
  with(workspace)(memory.view({2}, {3}), 2);
  must(cudaStreamEndCapture(stream, &graph));
  set_synchronous(false);
  must(cudaGraphInstantiate(&executable, graph));

  for (const float start : {10.0F, -7.5F}) {
    memory.write({start, 1, 2, 2 * start});
    must(cudaGraphLaunch(executable, stream));
    synchronize(stream);
    EXPECT_THAT(memory.read(), ElementsAre(start + 1, 1, 2, 2 * start + 1));
  }
  must(cudaGraphExecDestroy(executable));
  must(cudaGraphDestroy(graph));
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
  EXPECT_THAT(check(increment<int>, {}, view(plain + 10, {90}), 90), IsEmpty());
  EXPECT_THAT(summary(check(increment<int>, {}, view(plain + 10, {91}), 91)),
              ElementsAre("out_of_bounds argument 0"));

  std::fill_n(managed, 4, 5);
  launch(increment<int>, {.block = 32, .policy = Policy::copy}, view(managed, {2}, {3}), 2);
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
  const Kernel kernel{"increment", increment<int>, out("values").overwrites()};
  EXPECT_THAT(([&] {
                kernel[{.grid = 1 << 30, .cooperative = true, .policy = Policy::copy}](
                    memory.view({3}, {2}), 3);
              }),
              ThrowsMessage<CudaError>(
                  HasSubstr("launching strideguard::testing::increment<int> (cuda_test.cu:")));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_EQ(memory.read(), counting(6));
}

void ordinary_function() {}

TEST_F(GpuFailure, AnOrdinaryFunctionIsPointedToTheHostBackend) {
  EXPECT_THAT([] { launch(ordinary_function, {}); },
              ThrowsMessage<CudaError>(HasSubstr("sg::host")));
}

__global__ void takes_two(int*, const int*) {}

TEST_F(GpuFailure, RunningOutOfMemoryWhileStagingLeavesEverythingAsItWas) {
  const Memory<int> memory(counting(6), current_gpu());
  CountingAllocator allocator;
  const LaunchConfig config{.block = 32, .policy = Policy::copy, .allocator = &allocator};
  EXPECT_THAT(
      [&] { launch(takes_two, config, memory.view({2}, {2}), memory.view({1L << 40}, {0}, 5)); },
      ThrowsMessage<CudaError>(HasSubstr("cudaErrorMemoryAllocation")));
  EXPECT_EQ(allocator.allocations, 1);
  EXPECT_EQ(allocator.live_bytes, 0);
  launch(increment<int>, config, memory.view({3}, {2}), 3);
  EXPECT_THAT(memory.read(), ElementsAre(1, 1, 3, 3, 5, 5));
}

TEST_F(GpuFailure, RunningOutOfMemoryNamesTheSize) {
  EXPECT_THAT([] { Buffer(1L << 42, current_gpu()); },
              ThrowsMessage<CudaError>(HasSubstr("allocating 4 TiB")));
}

}  // namespace
}  // namespace strideguard::testing
