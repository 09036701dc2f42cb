#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include <strideguard/strideguard.hpp>

// A program of its own, since it replaces operator new.

namespace {
thread_local int allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace strideguard {
namespace {

int launches = 0;
void flat(const float*, float*, int) { ++launches; }
void pitched(const float*, float*, long, int) { ++launches; }

TEST(Allocation, NoneInAValidLaunchEvenTheFirst) {
  std::array<float, 64> values{};
  const Kernel kernel{
      "a name too long for a small string",
      host(pitched),
      in("x").shape("...", "columns").unit_stride().pitch_align(16).dtype_variable("T"),
      out("y").shape("rows", "columns").dtype_variable("T"),
      stride_of("x", 0),
      size_of("y", 1)};

  const int before = allocations;
  const View x = view(values.data(), {4, 8});
  const View y = view(&values[32], {4, 8});
  launch(host(flat), {}, x, y, 32);
  kernel[{}](x, y);
  const int after_valid = allocations;
  const std::vector<Finding> findings = check(host(flat), {}, x.transposed(), y, 32);

  EXPECT_EQ(launches, 2);
  EXPECT_EQ(after_valid, before);
  EXPECT_GT(allocations, after_valid) << "the counter should see " << findings.size() << " finding";
}

}  // namespace
}  // namespace strideguard
