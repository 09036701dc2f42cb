#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <thread>

#include <strideguard/strideguard.hpp>

#include "decision_cache.hpp"
#include "probe.hpp"
#include "support/findings.hpp"

// A decision is remembered, and serves no launch that it was not made for.

namespace strideguard::testing {
namespace {

void copy_floats(const float* x, float* out, int count) {
  for (int i = 0; i < count; ++i) out[i] = x[i];
}

auto copy_kernel() {
  return Kernel{"copy", host(copy_floats), in("x"), out("out"), size_of("out", 0)};
}

/// Finds every launch safe, and counts how often it is asked. Its last argument moves an address.
class CountingCode final : public detail::Code, public detail::Adapter {
 public:
  CountingCode() : Adapter(host(copy_floats).function) { relevant_bits = {3, 0, 0, UINT64_MAX}; }

  const Code* code() const override { return this; }
  detail::Verdicts judge(const detail::Launch&, bool) const override {
    ++judged;
    return {.worst = Verdict::safe};
  }
  std::vector<Parameter> contract_for(const detail::Launch&,
                                      std::span<const Finding>) const override {
    return {};
  }
  std::vector<detail::Decision::Integer> stale_strides(const detail::Launch&) const override {
    return {};
  }
  std::optional<detail::Obstacle> obstacle_to(const detail::Launch&,
                                              std::span<const Argument>) const override {
    return std::nullopt;
  }
  std::string arguments_text(std::span<const std::string>) const override { return {}; }

  bool is_new(Extents grid, std::initializer_list<Argument> arguments) const {
    const detail::Function self = function();
    detail::Launch launch{self, {contract_, arguments}, {.grid = grid}, Device::host()};
    const int before = judged;
    detail::decide(launch, nullptr);
    return judged > before;
  }

  mutable int judged = 0;

 private:
  Contract contract_{"noisy", {out("x").strided(), scalar("seed"), scalar("factor"), scalar("n")}};
};

class Decide : public ::testing::Test {
 protected:
  Decide() {
    set_log_handler([](std::string_view) {});
    for (std::size_t i = 0; i < memory.size(); ++i) memory[i] = static_cast<float>(i);
  }
  ~Decide() override { set_log_handler({}); }

  View floats(std::int64_t first, std::int64_t count, std::int64_t step = 1) {
    return {&memory[first], {count}, {step}, Device::host()};
  }

  alignas(16) std::array<float, 200> memory{};
  const decltype(copy_kernel()) kernel = copy_kernel();
};

TEST_F(Decide, TheKeyHoldsOnlyWhatAVerdictDependsOn) {
  const CountingCode code;
  EXPECT_TRUE(code.is_new(2, {floats(0, 64), 1, 0.5, 64}));
  EXPECT_FALSE(code.is_new(2, {floats(3, 64), 2, 1.5, 64}));
  EXPECT_TRUE(code.is_new(3, {floats(0, 64), 1, 0.5, 64}));
  EXPECT_TRUE(code.is_new(2, {floats(0, 64), 1, 0.5, 63}));
  EXPECT_TRUE(code.is_new(2, {floats(0, 63), 1, 0.5, 64}));
  EXPECT_TRUE(code.is_new(2, {floats(0, 64, 3), 1, 0.5, 64}));
  EXPECT_FALSE(code.is_new(2, {floats(0, 64, 3), 5, 0.5, 64}));
  EXPECT_TRUE(code.is_new(2, {floats(0, 64, 3), 12, 0.5, 64})) << "12 is the stride in bytes";
  const View halves(static_cast<void*>(memory.data()), Dtype::float16, {64}, {1}, Device::host());
  EXPECT_TRUE(code.is_new(2, {halves, 1, 0.5, 64}));
  EXPECT_TRUE(CountingCode().is_new(2, {floats(0, 64), 1, 0.5, 64}));
}

TEST_F(Decide, TheCacheIsBounded) {
  const CountingCode code;
  const View x = floats(0, 64);
  for (std::size_t n = 0; n < detail::max_decisions; ++n) code.is_new(1, {x, 0, 0.5, n});
  EXPECT_FALSE(code.is_new(1, {x, 0, 0.5, 0}));
  EXPECT_TRUE(code.is_new(2, {x, 0, 0.5, 0}));
  EXPECT_TRUE(code.is_new(1, {x, 0, 0.5, 0}));
}

TEST_F(Decide, ARepairThatIsRememberedCopiesEachLaunchsOwnTensors) {
  for (const int first : {0, 20, 40}) {
    kernel[{.policy = Policy::copy}](floats(first, 3, 2), floats(100 + first, 3, 5));
    for (int i = 0; i < 3; ++i) EXPECT_EQ(memory[100 + first + 5 * i], first + 2 * i);
  }
}

TEST_F(Decide, OverlapIsSeenAfterALaunchOfTheSameLayouts) {
  const auto copy_to = [&](int first) {
    kernel[{.policy = Policy::copy}](floats(10, 4), floats(first, 4, 2));
  };
  copy_to(100);
  copy_to(11);  // The input must be copied too, and is read as it was.
  EXPECT_EQ((std::array{memory[11], memory[13], memory[15], memory[17]}),
            (std::array<float, 4>{10, 11, 12, 13}));
  reset_copy_stats();
  copy_to(100);
  copy_to(11);
  EXPECT_EQ(copy_stats()["copy"].direct.copies, 2 + 3);
}

TEST_F(Decide, ThePolicyAndTheLimitOfEachLaunchHold) {
  const auto under = [&](const LaunchConfig& config) {
    return refused([&] { kernel[config](floats(0, 4, 2), floats(100, 4)); }).size();
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(under({.policy = Policy::copy}), 0);
    EXPECT_EQ(memory[101], 2);
    EXPECT_EQ(under({.policy = Policy::copy, .max_copy_bytes = 15}), 1);
    EXPECT_EQ(under({.grid = {1, 70'000}, .policy = Policy::copy}), 2);
    EXPECT_EQ(under({.policy = Policy::off}), 0);
    EXPECT_EQ(memory[101], 1);
    EXPECT_EQ(under({.policy = Policy::refuse}), 1);
  }
}

TEST_F(Decide, CaptureIsSeenAfterARepairOutsideIt) {
  Probe probe(host(copy_floats));
  const auto repair = [&] {
    launch(probe.target(), {.policy = Policy::copy}, floats(0, 3, 2), floats(100, 3), 3);
  };
  reset_copy_stats();
  repair();
  probe.capturing = true;
  repair();
  EXPECT_EQ(copy_stats()["host function"].direct.launches, 1);
  EXPECT_EQ(copy_stats()["host function"].captured.launches, 1);
}

TEST_F(Decide, ACopyIsOfferedOnlyIfTheLaunchWouldThenGoAhead) {
  const auto text = [&](const View& out) {
    return refusal_text([&] { kernel[{}](floats(0, 4, 2), out); });
  };
  EXPECT_THAT(text(floats(100, 4)), HasSubstr("launch with Policy::copy"));
  EXPECT_THAT(text(floats(100, 4).as_read_only()), Not(HasSubstr("Policy::copy")));
}

TEST_F(Decide, AChildThatIsForkedWhileAnotherThreadRepairsCanRepair) {
  const auto repair = [&](int first, int count) {
    kernel[{.policy = Policy::copy}](floats(0, count, 2), floats(first, count));
  };
  std::atomic<bool> is_over = false;
  const std::jthread busy([&] {
    for (int count = 0; !is_over; ++count) {
      repair(100, 2 + count % 8);
      if (count % 64 == 0) set_log_handler([](std::string_view) {});
    }
  });
  int status = 0;
  for (int child = 0; child < 300 && status == 0; ++child) {
    const pid_t process = fork();
    if (process == 0) {
      alarm(20);
      repair(150, 4);
      _exit(memory[153] == 6 ? 0 : 1);
    }
    if (process < 0 || waitpid(process, &status, 0) < 0) status = -1;
  }
  is_over = true;
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace strideguard::testing
