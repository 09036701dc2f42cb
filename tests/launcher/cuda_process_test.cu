#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <set>
#include <thread>

#include "gpu_launch.cuh"

// What needs a GPU or a process to itself, and does not suit compute-sanitizer: sizes, threads,
// faults on the device and lazy loading.

namespace strideguard::testing {
namespace {

using GpuProcess = GpuLaunch;

__global__ void number(std::uint8_t* values, std::int64_t count) {
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += std::int64_t{gridDim.x} * blockDim.x) {
    values[i] = static_cast<std::uint8_t>(i % 251);
  }
}

/// Adds each element's index, so that one which was copied to the wrong place shows.
template <class T>
__global__ void add_index(T* values, std::int64_t count) {
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += std::int64_t{gridDim.x} * blockDim.x) {
    values[i] = static_cast<T>((values[i] + i % 241) % 256);
  }
}

/// The storage is `columns` runs of `pitch`, of which the first `rows` were in the view.
__global__ void count_wrong(const std::uint8_t* values, std::int64_t rows, std::int64_t columns,
                            std::int64_t pitch, int launches, unsigned long long* wrong) {
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < columns * pitch;
       i += std::int64_t{gridDim.x} * blockDim.x) {
    const std::int64_t row = i % pitch;
    const std::int64_t added = row < rows ? launches * ((row * columns + i / pitch) % 241) : 0;
    if (values[i] != (i % 251 + added) % 256) atomicAdd(wrong, 1);
  }
}

TEST_F(GpuProcess, RepairsATensorPastTwoToTheThirtyOneElements) {
  constexpr std::int64_t rows = 65'537;
  constexpr std::int64_t columns = 70'001;
  constexpr std::int64_t pitch = rows + 2;
  static_assert(rows * columns > (1L << 32));
  std::size_t free = 0;
  std::size_t total = 0;
  must(cudaMemGetInfo(&free, &total));
  if (free < 4 * columns * pitch) GTEST_SKIP() << "too little GPU memory";

  const Buffer memory(columns * pitch, current_gpu());
  const View storage = memory.view(Dtype::uint8, {columns * pitch});
  const View transposed = storage.as_strided({rows, columns}, {1, pitch});
  const LaunchConfig config{.grid = 4096, .block = 256, .policy = Policy::copy};
  const auto wrong_after = [&](int launches) {
    const Memory<unsigned long long> wrong({0}, current_gpu());
    launch(count_wrong, config, storage, rows, columns, pitch, launches, wrong.view({1}));
    return wrong.read().front();
  };
  launch(number, config, storage, storage.count());
  launch(add_index<std::uint8_t>, config, transposed, transposed.count());
  EXPECT_EQ(wrong_after(1), 0);
  const Kernel kernel("wider", add_index<short>, inout("x").convert());
  kernel[config](transposed, transposed.count());
  EXPECT_EQ(wrong_after(2), 0);
  EXPECT_GT(wrong_after(1), 1UL << 31) << "the count itself should see a fault";
}

std::int64_t resident_bytes() {
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

/// Counts what is out, and the addresses that the default pool has ever given.
class WatchedPool final : public Allocator {
 public:
  void* allocate(std::int64_t bytes, Device device, Stream stream) override {
    void* data = default_allocator().allocate(bytes, device, stream);
    const std::scoped_lock lock(mutex);
    addresses.insert(data);
    ++live;
    return data;
  }
  void deallocate(void* data, std::int64_t bytes, Device device, Stream stream) noexcept override {
    default_allocator().deallocate(data, bytes, device, stream);
    --live;
  }

  std::mutex mutex;
  std::set<void*> addresses;
  std::atomic<int> live = 0;
};

TEST_F(GpuProcess, AHundredThousandRepairsFromEightThreadsKeepMemoryFlat) {
  constexpr int thread_count = 8;
  constexpr int rounds = 10;
  constexpr int launches_per_round = 1250;
  constexpr int count = 16'384;
  std::vector<Memory<int>> tensors;
  std::vector<cudaStream_t> streams(thread_count);
  for (cudaStream_t& own : streams) {
    must(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
    tensors.emplace_back(std::vector<int>(std::size_t{2} * count), current_gpu());
  }

  WatchedPool pool;
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::jthread> threads(thread_count);
    for (int t = 0; t < thread_count; ++t) {
      threads[t] = std::jthread([&, t] {
        const LaunchConfig config{.grid = 16,
                                  .block = 256,
                                  .stream = streams[t],
                                  .policy = Policy::copy,
                                  .allocator = &pool};
        for (int i = 0; i < launches_per_round; ++i) {
          launch(increment<int>, config, tensors[t].view({count}, {2}), count);
        }
        synchronize(streams[t]);
      });
    }
    threads.clear();
    std::printf("round %d: %zu staging addresses, %ld KiB resident\n", round, pool.addresses.size(),
                resident_bytes() >> 10);
    EXPECT_EQ(pool.live, 0);
  }
  // A leak, or a buffer that is never reused, would take a new address for each launch.
  EXPECT_LT(pool.addresses.size(), 1000);
  EXPECT_EQ(copy_stats().begin()->second.direct.launches, 100'000);
  for (int t = 0; t < thread_count; ++t) {
    const std::vector<int> values = tensors[t].read();
    for (std::size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(values[i], i % 2 == 0 ? rounds * launches_per_round : 0);
    }
    must(cudaStreamDestroy(streams[t]));
  }
}

__global__ void stray(int* values) { values[1L << 40] = 1; }

/// A fault on the device ends the process's use of the GPU.
[[noreturn]] void fault(bool synchronous, bool through_strideguard) {
  set_synchronous(synchronous);
  const Memory<int> memory(counting(4), current_gpu());
  try {
    launch(increment<int>, {}, memory.view({4}), 4);
    if (through_strideguard) {
      launch(stray, {}, memory.view({4}));
    } else {
      stray<<<1, 1>>>(static_cast<int*>(memory.view({4}).data()));
    }
    launch(increment<int>, {}, memory.view({4}), 4);
    synchronize();
  } catch (const CudaError& error) {
    std::fputs(error.what(), stderr);
  }
  std::_Exit(0);
}

class GpuProcessDeathTest : public GpuTest {
 protected:
  GpuProcessDeathTest() { ::testing::GTEST_FLAG(death_test_style) = "threadsafe"; }
};

TEST_F(GpuProcessDeathTest, ADeviceErrorIsNamedWithTheRecentLaunches) {
  EXPECT_EXIT(fault(false, true), ::testing::ExitedWithCode(0),
              "cudaErrorIllegalAddress.*STRIDEGUARD_SYNC=1.*Recent launches.*increment<int> "
              "\\(cuda_process_test.cu:[0-9]+\\).*stray \\(cuda_process_test.cu");
}

TEST_F(GpuProcessDeathTest, SynchronousModeNamesTheLaunchThatCausedIt) {
  EXPECT_EXIT(
      fault(true, true), ::testing::ExitedWithCode(0),
      "while running [a-z:]*stray \\(cuda_process_test.cu:[0-9]+\\): cudaErrorIllegalAddress");
  EXPECT_EXIT(fault(true, false), ::testing::ExitedWithCode(0), "while running other work, before");
}

/// Waits for the host's flag, but not for ever.
__global__ void await_flag(const volatile int* flag, int* seen) {
  for (int naps = 0; naps < 8000 && *flag == 0; ++naps) __nanosleep(1'000'000);
  *seen = *flag;
}

/// Exits with 0 if a first repair and reduction went through while another kernel was running.
[[noreturn]] void repair_beside_a_running_kernel() {
  std::array<cudaStream_t, 2> streams{};
  for (cudaStream_t& own : streams) must(cudaStreamCreateWithFlags(&own, cudaStreamNonBlocking));
  int* flags = nullptr;
  must(cudaMallocHost(&flags, 2 * sizeof(int)));
  flags[0] = 0;
  const Memory<float> memory(std::vector<float>(8), current_gpu());
  const Memory<double> results({0, 0}, current_gpu());
  const Kernel widened{"widened", increment<double>, inout("x").convert(), scalar("count")};
  widened[{}](results.view({1}), 1);
  preload();
  must(cudaDeviceSynchronize());

  await_flag<<<1, 1, 0, streams[0]>>>(flags, flags + 1);
  const LaunchConfig config{.stream = streams[1], .policy = Policy::copy};
  widened[config](memory.view({4}, {2}), 4);
  copy(memory.view({2}, {2}), memory.view({2}, {2}, 1), streams[1]);
  detail::copy_changes_on(current_gpu(), memory.view({2}), memory.view({2}, {1}, 2),
                          memory.view({2}, {1}, 4), streams[1]);
  for (const Method method : {Method::kahan, Method::exact}) {
    const ReduceOptions options{.method = method, .stream = streams[1]};
    sum_into({results.view({})}, memory.view({100'000, 8}, {0, 1}), all_axes, options);
    sum_into({memory.view({4})}, memory.view({2, 4}, {0, 1}, 4), 0, options);
  }
  synchronize(streams[1]);
  *static_cast<volatile int*>(flags) = 1;
  synchronize(streams[0]);
  std::_Exit(flags[1] == 1 ? 0 : 1);
}

TEST_F(GpuProcessDeathTest, AfterPreloadNoFirstUseWaitsForOtherKernels) {
  EXPECT_EXIT(repair_beside_a_running_kernel(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace strideguard::testing
