#include <strideguard/reduce.hpp>

#include "support/allocators.hpp"
#include "support/backends.hpp"
#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

using Allocators = BackendTest;
STRIDEGUARD_ON_BOTH_BACKENDS(Allocators);

TEST_P(Allocators, ABufferGoesBackToTheAllocatorThatItCameFrom) {
  CountingAllocator counting;
  {
    set_allocator(&counting);
    const Buffer buffer(100, device());
    set_allocator(nullptr);
    const Buffer other(50, device());
    EXPECT_EQ(counting.live_bytes, 100);
  }
  EXPECT_EQ(counting.live_bytes, 0);
}

TEST_P(Allocators, AReductionTakesItsScratchFromTheOneThatItIsGiven) {
  CountingAllocator counting;
  const Memory<float> one({1}, device());
  EXPECT_EQ(sum(one.view({1 << 20}, {0}), {.allocator = &counting}).value, 1 << 20);
  EXPECT_GT(counting.allocations, 0);
  EXPECT_EQ(counting.live_bytes, 0);
}

TEST_P(Allocators, AWorkspaceHandsOutAlignedPartsAndStartsAgainWhenAllAreBack) {
  const Buffer memory(1024, device());
  const View bytes = memory.view(Dtype::uint8, {1024});
  Workspace workspace(bytes.sliced(0, 1, 1024));
  for (int round = 0; round < 2; ++round) {
    const Buffer first(10, device(), nullptr, &workspace);
    const Buffer second(512, device(), nullptr, &workspace);
    EXPECT_EQ(first.data(), bytes.sliced(0, 256, 257).data());
    EXPECT_EQ(second.data(), bytes.sliced(0, 512, 513).data());
    EXPECT_THAT(
        [&] { Buffer(1, device(), nullptr, &workspace); },
        ThrowsMessage<Error>(HasSubstr("has 1023 bytes, and the work needs at least 1024")));
  }
  EXPECT_THROW(Workspace(bytes.sliced(0, 0, 8, 2)), InvalidArgument);
  EXPECT_THROW(workspace.allocate(1, Device::cuda(7), nullptr), InvalidArgument);
}

TEST(Allocator, MemoryThatIsMissingOrMisalignedIsNamed) {
  struct Broken : Allocator {
    void* allocate(std::int64_t bytes, Device, Stream) override {
      return reinterpret_cast<void*>(bytes - 1);
    }
    void deallocate(void*, std::int64_t, Device, Stream) noexcept override { ++returned; }
    int returned = 0;
  } broken;
  EXPECT_THAT([&] { Buffer(1, Device::host(), nullptr, &broken); },
              ThrowsMessage<Error>(HasSubstr("has no 1 byte")));
  EXPECT_THAT([&] { Buffer(65, Device::host(), nullptr, &broken); },
              ThrowsMessage<Error>(HasSubstr("not aligned")));
  EXPECT_EQ(broken.returned, 1);
}

}  // namespace
}  // namespace strideguard::testing
