// The linker sends this program's calls of two CUDA functions here, so that its GPU seems to have
// no memory pools.

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>

#include <strideguard/buffer.hpp>
#include <strideguard/reduce.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl*)
extern "C" {

cudaError_t __real_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu);

cudaError_t __wrap_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int gpu) {
  const cudaError_t status = __real_cudaDeviceGetAttribute(value, attribute, gpu);
  if (attribute == cudaDevAttrMemoryPoolsSupported) *value = 0;
  return status;
}

cudaError_t __wrap_cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) {
  return cudaErrorNotSupported;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, cert-dcl*)

namespace strideguard::testing {
namespace {

class GpuWithoutPools : public ::testing::Test {
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "no GPU";
  }
};

TEST_F(GpuWithoutPools, AReductionGetsItsScratch) {
  const Buffer one(sizeof(float), current_gpu());
  const float value = 3;
  ASSERT_EQ(cudaMemcpy(one.data(), &value, sizeof(value), cudaMemcpyHostToDevice), cudaSuccess);
  EXPECT_EQ(sum(view(static_cast<float*>(one.data()), {1 << 22}, {0})).value, 3 << 22);
}

TEST_F(GpuWithoutPools, MemoryIsGivenBack) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  ASSERT_EQ(cudaMemGetInfo(&free_bytes, &total_bytes), cudaSuccess);
  const auto part = static_cast<std::int64_t>(free_bytes / 16);
  for (int i = 0; i < 20; ++i) EXPECT_NO_THROW(Buffer(part, current_gpu()));
}

TEST_F(GpuWithoutPools, ACaptureGetsAnErrorAndIsLeftWhole) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamCreate(&stream), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  EXPECT_THAT([&] { Buffer(1, current_gpu(), stream); },
              ::testing::ThrowsMessage<InvalidArgument>(::testing::HasSubstr("use a Workspace")));
  EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace strideguard::testing
