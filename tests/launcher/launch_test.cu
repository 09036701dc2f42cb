#include <cstdlib>
#include <thread>

#include "kernel_name.hpp"
#include "kernels.cuh"

namespace strideguard::testing {
namespace {

/// A gradient [4, 8] with strides (1, 0), and two dense tensors.
class Launch : public LauncherTest {
 protected:
  void SetUp() override {
    LauncherTest::SetUp();
    if (IsSkipped()) return;
    for (const int first : {0, 100, -32}) memory.push_back(ints(32, first));
  }

  View gradient() const { return memory[0].view({4, 8}, {1, 0}).named("grad"); }
  View dense(int i) const { return memory[i].view({4, 8}); }
  void add_gradient(const LaunchConfig& config) const {
    launch(target<Add>(), config, gradient(), dense(1), dense(2), 32);
  }
  int last_sum() const { return memory[2].read().back(); }

  static constexpr int untouched = -1;
  static constexpr int read_flat = 31 + 131;
  static constexpr int right = 3 + 131;
  std::vector<Memory<int>> memory;
};
STRIDEGUARD_ON_BOTH_BACKENDS(Launch);

TEST_P(Launch, AValidOneRunsWithoutACopyOrAWord) {
  launch(target<Add>(), copying, dense(0), dense(1), dense(2), 32);
  EXPECT_EQ(last_sum(), read_flat);
  EXPECT_EQ(copies(), CopyCounts{});
  EXPECT_THAT(log, IsEmpty());
}

TEST_P(Launch, RefuseTouchesNothingAndSaysWhereAndWhy) {
  const int line = __LINE__ + 1;
  const auto attempt = [&] { add_gradient({.policy = Policy::refuse}); };
  EXPECT_THAT(
      attempt,
      ThrowsMessage<Refusal>(::testing::EndsWith(detail::concat(
          ": launch refused (launch_test.cu:", line, ")\n",
          "  grad  int32 [4, 8], strides (1, 0)\n"
          "    layout: the kernel needs contiguous strides (8, 1). Axis 1 is broadcast, as "
          "expand() or the\n"
          "    gradient of a sum leaves it: the kernel would read 128 bytes where the view has "
          "16.\n"
          "    Fix: pass a contiguous copy, or launch with Policy::copy (copies 128 bytes)."))));
  EXPECT_EQ(last_sum(), untouched);
}

TEST_P(Launch, CopyRepairsLogsOnceAndCountsEachTime) {
  add_gradient(copying);
  add_gradient(copying);
  EXPECT_EQ(last_sum(), right);
  EXPECT_EQ(copies(), (CopyCounts{.launches = 2, .copies = 2, .bytes = 256}));
  EXPECT_THAT(
      log, ElementsAre(AllOf(HasSubstr("repaired by copying 128 bytes"), HasSubstr("broadcast"))));

  launch(target<Add>(), copying, memory[0].view({8, 4}).transposed(), dense(1), dense(2), 32);
  EXPECT_THAT(log, ElementsAre(::testing::_, HasSubstr("transposed")));
}

TEST_P(Launch, WarnLogsOnceAndLaunchesAsGiven) {
  add_gradient({.policy = Policy::warn});
  add_gradient({.policy = Policy::warn});
  EXPECT_EQ(last_sum(), read_flat);
  EXPECT_THAT(log, ElementsAre(HasSubstr("launched against its contract")));
  EXPECT_EQ(copies(), CopyCounts{});
}

TEST_P(Launch, OffLaunchesAsGivenInSilence) {
  add_gradient({.policy = Policy::off});
  EXPECT_EQ(last_sum(), read_flat);
  EXPECT_THAT(log, IsEmpty());
}

TEST_P(Launch, AnArgumentsPolicyBeatsTheLaunchs) {
  const Kernel strict{"strict", target<Add>(), in("x").policy(Policy::refuse)};
  for (const Policy policy : {Policy::copy, Policy::off}) {
    EXPECT_THAT(
        refusal_text([&] { strict[{.policy = policy}](gradient(), dense(1), dense(2), 32); }),
        AllOf(HasSubstr("broadcast"), Not(HasSubstr("Policy::copy"))));
  }
  const Kernel lenient{"lenient", target<Add>(), in("x").policy(Policy::copy)};
  lenient[{.policy = Policy::refuse}](gradient(), dense(1), dense(2), 32);
  EXPECT_EQ(last_sum(), right);
  EXPECT_EQ(copy_stats().at("lenient").direct.launches, 1);
}

TEST_P(Launch, TheSignatureIsTheContract) {
  const View floats = memory[1].view_as(Dtype::float32, {32}, {1}, 0);
  const View constant(static_cast<const int*>(dense(0).data()), {32}, device());
  EXPECT_THAT(summary(check(target<Add>(), {}, View(static_cast<int*>(nullptr), {32}, device()),
                            floats, constant, 1L << 31)),
              ElementsAre("null argument 0", "dtype argument 1", "read_only argument 2",
                          "scalar_range argument 3"));
  EXPECT_THAT(check(target<Add>(), {}, constant, dense(1), dense(2), 32), IsEmpty());
  EXPECT_EQ(last_sum(), untouched);
}

TEST_P(Launch, WorkInPlaceIsANoteAndAShiftedViewAnError) {
  const std::vector<Finding> notes = check(target<Add>(), {}, dense(2), dense(1), dense(2), 32);
  EXPECT_THAT(summary(notes), ElementsAre("aliasing argument 2"));
  EXPECT_EQ(notes.at(0).severity, Severity::note);
  launch(target<Add>(), {}, dense(2), dense(1), memory[2].view({32}), 32);
  EXPECT_EQ(last_sum(), untouched + 131);
  EXPECT_THAT(
      refused([&] { launch(target<Add>(), {}, dense(2).sliced(0, 1, 4), dense(1), dense(2), 8); }),
      ElementsAre("aliasing argument 0"));
}

TEST_P(Launch, ATensorOnAnotherDeviceIsRefused) {
  const View elsewhere = dense(0).on(device() == Device::host() ? Device::cuda() : Device::host());
  EXPECT_THAT(refused([&] { launch(target<Add>(), copying, elsewhere, dense(1), dense(2), 32); }),
              ElementsAre("device argument 0"));
}

TEST_P(Launch, AnEmptyGridDoesNothing) {
  launch(target<Add>(), {.grid = 0, .block = 0}, dense(0), dense(1), dense(2), 32);
  add_gradient({.grid = {4, 0}, .policy = Policy::copy});
  EXPECT_EQ(last_sum(), untouched);
  EXPECT_EQ(copies(), CopyCounts{});
}

TEST_P(Launch, ExtentsThatDim3WouldCutAreRefusedUnderEveryPolicy) {
  for (LaunchConfig config : std::vector<LaunchConfig>{{.grid = (1L << 32) + 1},
                                                       {.grid = {1, 65536}},
                                                       {.grid = -1},
                                                       {.grid = UINT64_MAX},
                                                       {.block = 0},
                                                       {.block = {32, 33}},
                                                       {.block = {1, 1, 65}}}) {
    config.policy = Policy::off;
    EXPECT_THAT(refused([&] { launch(target<Add>(), config, dense(0), dense(1), dense(2), 32); }),
                ElementsAre("launch_config"));
  }
}

TEST_P(Launch, NamesStayText) {
  const Kernel kernel{"{} %s \x1b[31m", target<Add>()};
  kernel[copying](gradient().named("{0}\a"), dense(1), dense(2), 32);
  EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("{} %s \\x1b[31m"), HasSubstr("{0}\\x07"))));
}

TEST_P(Launch, ThreadsShareTheLogAndTheCounters) {
  std::vector<Memory<int>> sums;
  std::vector<std::jthread> threads;
  while (sums.size() < 4) sums.push_back(ints(32));
  threads.reserve(sums.size());
  for (const Memory<int>& own : sums) {
    threads.emplace_back([&] {
      for (int i = 0; i < 50; ++i) {
        launch(target<Add>(), copying, gradient(), dense(1), own.view({4, 8}), 32);
      }
    });
  }
  threads.clear();
  for (const Memory<int>& own : sums) EXPECT_EQ(own.read().back(), right);
  EXPECT_EQ(copies().launches, 200);
  EXPECT_EQ(log.size(), 1);
}

void nothing() {}

TEST(CudaBackend, ThrowsWithoutAGpuAndPointsToTheHostBackend) {
  if (has_gpu()) GTEST_SKIP() << "there is a GPU";
  EXPECT_THAT([] { launch(nothing, {}); }, ThrowsMessage<CudaError>(HasSubstr("sg::host")));
}

TEST(KernelName, ReadsAsItWasWritten) {
  EXPECT_EQ(detail::readable_name("_Z3addPKfS0_Pfi"), "add");
  EXPECT_EQ(detail::readable_name("_ZN3ops3addIfEEvPT_"), "ops::add<float>");
  EXPECT_EQ(detail::readable_name("_ZN12_GLOBAL__N_13mapEPFviE"), "map");
  EXPECT_EQ(detail::readable_name("f"), "f");
}

/// In a fresh process, since the variable is read once. Exits with 0 if the launch went ahead.
[[noreturn]] void launch_under(const char* variable, std::optional<Policy> policy) {
  setenv("STRIDEGUARD_POLICY", variable, 1);
  const Memory<int> memory(counting(8), Device::host());
  try {
    launch(host(Add::run, "{add}"), {.policy = policy}, memory.view({2}, {2}), memory.view({2}),
           memory.view({2}, {1}, 6), 1);
  } catch (const Error& error) {
    std::fputs(error.what(), stderr);
    std::exit(1);
  }
  std::exit(0);
}

TEST(DefaultPolicyDeathTest, ComesFromTheEnvironmentUnlessTheLaunchHasOne) {
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  using ::testing::ExitedWithCode;
  EXPECT_EXIT(launch_under("", {}), ExitedWithCode(1), "launch refused");
  EXPECT_EXIT(launch_under("Copy", {}), ExitedWithCode(0),
              "strideguard.*warning.*\\{add\\}: launch repaired");
  EXPECT_EXIT(launch_under("copy", Policy::refuse), ExitedWithCode(1), "launch refused");
  EXPECT_EXIT(launch_under("coppy", {}), ExitedWithCode(1), "STRIDEGUARD_POLICY is \"coppy\"");
}

}  // namespace
}  // namespace strideguard::testing
