// This program is linked with a stand-in for a driver that is too old.

#include "old_driver.hpp"

#include <gmock/gmock.h>

#include <array>

#include <strideguard/buffer.hpp>
#include <strideguard/copy.hpp>
#include <strideguard/detail/driver.hpp>
#include <strideguard/reduce.hpp>

namespace strideguard::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

float* at(std::uintptr_t address) { return reinterpret_cast<float*>(address); }

TEST(OldDriver, AGpuPointerIsNotTakenForAHostOne) {
  EXPECT_FALSE(has_gpu());
  const View on_gpu = view(at(old_driver::gpu_address), {64});
  EXPECT_EQ(on_gpu.device(), Device::cuda(old_driver::gpu_ordinal));
  EXPECT_TRUE(on_gpu.is_in_bounds());
  EXPECT_FALSE(view(at(old_driver::gpu_address), {65}).is_in_bounds());
  EXPECT_EQ(view(at(old_driver::managed_address), {1}).device(), Device::managed());
}

TEST(OldDriver, WorkOnTheGpuNamesTheDriver) {
  const auto names_it = ThrowsMessage<CudaError>(
      AllOf(HasSubstr("driver is for CUDA 12.2"), HasSubstr("Update the driver.")));
  const View on_gpu = view(at(old_driver::gpu_address), {64});
  EXPECT_THAT([&] { sum(on_gpu); }, names_it);
  EXPECT_THAT([&] { copy(on_gpu.sliced(0, 0, 32), on_gpu.sliced(0, 32, 64)); }, names_it);
  EXPECT_THAT([] { Buffer(1, Device::cuda(0)); }, names_it);
  EXPECT_THAT([] { current_gpu(); }, names_it);
}

TEST(OldDriver, WorkOnTheHostGoesOn) {
  std::array values{1.0F, 2.0F, 4.0F};
  EXPECT_EQ(sum(view(values.data(), {3})).value, 7);
}

TEST(OldDriver, ADriverRunsTheRuntimesOfItsMajorVersion) {
  EXPECT_EQ(detail::driver_problem(12040, 12080), "");
  EXPECT_EQ(detail::driver_problem(13000, 12060), "");
  EXPECT_EQ(detail::driver_problem(13000, 13020), "");
  EXPECT_THAT(detail::driver_problem(12080, 13000),
              AllOf(HasSubstr("for CUDA 13.0 or later"), HasSubstr("strideguard with CUDA 12.")));
  EXPECT_THAT(detail::driver_problem(12030, 12080),
              AllOf(HasSubstr("for CUDA 12.4 or later"), Not(HasSubstr("strideguard with"))));
  EXPECT_THAT(detail::driver_problem(0, 12080), HasSubstr("no NVIDIA driver"));
}

}  // namespace
}  // namespace strideguard::testing
