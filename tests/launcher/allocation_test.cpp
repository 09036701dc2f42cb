#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

#include <strideguard/strideguard.hpp>

#include "support/allocators.hpp"

// A program of its own, since it replaces operator new.

namespace {
thread_local int allocations = 0;
thread_local int live_allocations = 0;
thread_local int fatal_allocation = -1;
}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  if (++allocations == fatal_allocation) return nullptr;
  ++live_allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  if (memory != nullptr) --live_allocations;
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept {
  operator delete(memory);
}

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
  const Kernel halves{"halves",
                      host(pitched),
                      in("x").rows().shape("n", ">= n").broadcast(),
                      out("y").dense_from(1).promote("x"),
                      stride_of({"x", "y"}, 0),
                      size_of("y", 1)};

  const int before = allocations;
  const View x = view(values.data(), {4, 8});
  const View y = view(&values[32], {4, 8});
  launch(host(flat), {}, x, y, 32);
  kernel[{}](x, y);
  launch(host(flat), {}, y, y, 32);
  kernel[{}](y.sliced(0, 0, 1).sliced(1, 0, 4), y.sliced(0, 0, 1).sliced(1, 4, 8));
  halves[{}](x.sliced(1, 0, 4), x.sliced(1, 4, 8));
  const int after_valid = allocations;
  const std::vector<Finding> findings = check(host(flat), {}, x.transposed(), y, 32);

  EXPECT_EQ(launches, 5);
  EXPECT_EQ(after_valid, before);
  EXPECT_GT(allocations, after_valid) << "the counter should see " << findings.size() << " finding";
}

void add(const double* x, float* sums, int count) {
  for (int i = 0; i < count; ++i) sums[i] += static_cast<float>(x[i]);
}

TEST(Allocation, AFailureOfEachOneInARepairLeaksNothingAndLeavesTheTensorWhole) {
  using Values = std::array<float, 4>;
  const Kernel kernel{"a name too long for a small string", host(add), in("x").convert(),
                      inout("sums"), size_of("x", 0)};
  set_log_handler([](std::string_view) {});
  testing::CountingAllocator staging;
  Values values{};
  const auto succeeds = [&](int fatal) {
    values = {1, 2, 3, 4};
    const View evens = view(values.data(), {2}, {2});
    fatal_allocation = allocations + fatal;
    try {
      kernel[{.policy = Policy::copy, .allocator = &staging}](evens, evens);
    } catch (const std::bad_alloc&) {
      return false;
    }
    return std::exchange(fatal_allocation, -1) > allocations;
  };

  // Returns how many allocations the launch makes. A new log handler forgets every decision.
  const auto fail_each_in_turn = [&](bool is_new) {
    const auto forget = [&] {
      if (is_new) set_log_handler([](std::string_view) {});
    };
    EXPECT_TRUE(succeeds(1'000'000)) << "the counters keep what the first launch adds";
    forget();
    const int live_before = live_allocations;
    int fatal = 1;
    for (; !succeeds(fatal) && !::testing::Test::HasFailure(); ++fatal) {
      forget();
      EXPECT_TRUE(values == (Values{1, 2, 3, 4}) || values == (Values{2, 2, 6, 4})) << fatal;
      EXPECT_EQ(live_allocations, live_before) << fatal;
      EXPECT_EQ(staging.live_bytes, 0) << fatal;
    }
    EXPECT_EQ(values, (Values{2, 2, 6, 4}));
    return fatal - 1;
  };
  const int when_new = fail_each_in_turn(true);
  const int when_remembered = fail_each_in_turn(false);
  EXPECT_GT(when_new, 20);
  EXPECT_GT(when_remembered, 0);
  EXPECT_LT(when_remembered, when_new / 2);
}

}  // namespace
}  // namespace strideguard
