#include <strideguard/detail/decide.hpp>

#include "kernels.cuh"
#include "probe.hpp"
#include "support/allocators.hpp"
#include "support/numbers.hpp"

#ifdef __CUDACC__
#include "gpu_launch.cuh"
#endif

// Conversions, allocators, write-back of changes, capture and failures. The other lines of
// docs/repair.md are tested in repair_test.cu and obstacles_test.cpp.

namespace strideguard::testing {
namespace {

using Staging = LauncherTest;
STRIDEGUARD_ON_BOTH_BACKENDS(Staging);

template <class T>
struct Scale {
  TEST_KERNEL void run(T* values, int count, T factor) {
    for (int i = 0; i < count; ++i) values[i] *= factor;
  }
};

template <class T>
struct Fill {
  TEST_KERNEL void run(T* values, int count, T value) {
    for (int i = 0; i < count; ++i) values[i] = value;
  }
};

TEST_P(Staging, OnlyATensorMarkedConvertChangesItsDtype) {
  const Memory<std::int64_t> ids({5, -6, INT32_MAX}, device());
  const Memory<int> sums = ints(3);
  const auto add_with = [&](const TensorDeclaration& x) {
    const Kernel kernel("add", target<Add>(), x);
    kernel[copying](ids.view({3}), ints(1).view({3}, {0}), sums.view({3}), 3);
  };
  EXPECT_THAT(refused([&] { add_with(in("ids")); }), ElementsAre("dtype ids", "layout argument 1"));
  add_with(in("ids").convert());
  EXPECT_THAT(sums.read(), ElementsAre(5, -6, INT32_MAX));
  EXPECT_THAT(log, ::testing::Contains(HasSubstr("the kernel needs int32")));
}

TEST_P(Staging, AnIntegerThatDoesNotFitRefusesTheLaunch) {
  const Memory<std::int64_t> ids({5, 1L << 31, 7}, device());
  const Memory<int> sums = ints(3);
  const Kernel add{"add", target<Add>(), in("ids").convert()};
  EXPECT_THAT(
      refusal_text([&] { add[copying](ids.view({3}), ints(3).view({3}), sums.view({3}), 3); }),
      HasSubstr("it holds 2147483648, which does not fit int32"));
  EXPECT_EQ(sums.read(), counting(3));
  EXPECT_EQ(copies(), CopyCounts{});
}

TEST_P(Staging, AResultThatDoesNotFitIsNotWrittenBack) {
  const Memory<short> values({1, 2, 3}, device());
  const Kernel scale{"scale", target<Scale<int>>(), inout("x").convert()};
  scale[copying](values.view({3}), 3, 100);
  EXPECT_THAT([&] { scale[copying](values.view({3}), 3, 200); },
              ThrowsMessage<Refusal>(AllOf(HasSubstr("write-back refused"), HasSubstr("40000"))));
  EXPECT_THAT(values.read(), ElementsAre(100, 200, 300));
}

TEST_P(Staging, ALossyConversionOfAWrittenTensorNeedsOverwrites) {
  const Memory<double> doubles({0.1, 0.1}, device());
  const auto fill_with = [&](const TensorDeclaration& x) {
    const Kernel kernel("fill", target<Fill<float>>(), x);
    kernel[copying](doubles.view({2}), 2, 2.5F);
  };
  EXPECT_THAT(refusal_text([&] { fill_with(out("x").convert()); }), HasSubstr("overwrites"));
  EXPECT_THAT(doubles.read(), ElementsAre(0.1, 0.1));
  fill_with(out("x").convert().overwrites());
  EXPECT_THAT(doubles.read(), ElementsAre(2.5, 2.5));

  const Memory<float> floats({0.1F, 0.1F}, device());
  const Kernel kernel("scale", target<Scale<double>>(), inout("x").convert());
  kernel[copying](floats.view({2}), 1, 2);
  EXPECT_THAT(floats.read(), ElementsAre(0.2F, 0.1F));
}

struct Halve {
  TEST_KERNEL void run(const float* x, float* y) { *y = *x / 2; }
};

TEST_P(Staging, ALossyConversionInPlaceNeedsOverwritesOfTheOutputAlone) {
  const Memory<double> value({5}, device());
  const Kernel kernel("halve", target<Halve>(), in("x").convert(),
                      out("y").convert().overwrites().may_alias("x"));
  kernel[copying](value.view({1}), value.view({1}));
  EXPECT_THAT(value.read(), ElementsAre(2.5));
}

struct CopyBytes {
  TEST_KERNEL void run(const void* x, void* y, int bytes) {
    for (int i = 0; i < bytes; ++i) static_cast<char*>(y)[i] = static_cast<const char*>(x)[i];
  }
};

TEST_P(Staging, EveryDtypeIsRepairedAndEveryNumberConverted) {
  const Kernel same{"same", target<CopyBytes>(), in("x").dtype_variable("T"),
                    out("y").dtype_variable("T"), scalar("bytes")};
  const Kernel widen{"widen", target<CopyBytes>(), in("x").promote("y").convert(), out("y"),
                     scalar("bytes")};
  for (const DtypeInfo& row : dtype_table) {
    SCOPED_TRACE(row.name);
    std::vector<std::uint8_t> bytes(12 * row.size);
    for (std::size_t i = 0; i < bytes.size(); i += row.size)
      bytes[i] = static_cast<std::uint8_t>(i / row.size + 1);
    const Memory source(bytes, device());
    const Memory destination(std::vector<std::uint8_t>(bytes.size()), device());
    const View x = source.view_as(row.dtype, {3, 2}, {4, 1}, 0);
    same[copying](x, destination.view_as(row.dtype, {3, 2}, {4, 1}, 0), x.bytes());
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      if (i / row.size % 4 >= 2) bytes[i] = 0;
    }
    EXPECT_EQ(destination.read(), bytes);

    const Memory<double> wide(std::vector<double>(12), device());
    const auto convert = [&] {
      widen[copying](x, wide.view_as(Dtype::complex128, {3, 2}, {2, 1}, 0), 96);
    };
    if (const std::optional<NumberType> type = NumberType::of(row.dtype)) {
      convert();
      EXPECT_EQ(wide.read()[4], type->value_of(5));
    } else {
      EXPECT_THAT(refused(convert), ElementsAre("dtype x", "layout x"));
    }
  }
}

TEST_P(Staging, MemoryComesFromTheLaunchsAllocatorOrElseTheCurrentOne) {
  const Memory<int> values = ints(8);
  CountingAllocator current;
  CountingAllocator own;
  set_allocator(&current);
  launch(target<Scale<int>>(), copying, values.view({4}, {2}), 4, 3);
  launch(target<Scale<int>>(), {.policy = Policy::copy, .allocator = &own}, values.view({4}, {2}),
         4, 3);
  set_allocator(nullptr);
  EXPECT_THAT(values.read(), ElementsAre(0, 1, 18, 3, 36, 5, 54, 7));
  EXPECT_EQ(current.allocations, 1);
  EXPECT_EQ(own.allocations, 1);
  EXPECT_EQ(current.live_bytes + own.live_bytes, 0);
}

TEST_P(Staging, ARepairedLaunchDropsProgrammaticDependentLaunch) {
  const Memory<int> values = ints(8);
  Probe probe(target<Scale<int>>());
  std::vector<bool> programmatic;
  probe.before_run = [&](const LaunchConfig& config) {
    programmatic.push_back(config.programmatic);
  };
  for (const int step : {1, 2}) {
    launch(probe.target(), {.programmatic = true, .policy = Policy::copy}, values.view({4}, {step}),
           4, 1);
  }
  EXPECT_THAT(programmatic, ElementsAre(true, false));
}

struct Swap {
  TEST_KERNEL void run(const int* offsets, int* a, int* b, int count) {
    for (int i = 0; i < count; ++i) {
      const int first = a[i];
      a[i] = b[i] + offsets[i];
      b[i] = first;
    }
  }
};

/// Fails one step of a launch: an allocation, a copy or the launch call.
class Saboteur : public CountingAllocator {
 public:
  explicit Saboteur(std::size_t fatal_step) : fatal_step_(fatal_step) {}

  void* allocate(std::int64_t bytes, Device device, Stream stream) override {
    step('a');
    return CountingAllocator::allocate(bytes, device, stream);
  }
  void step(char kind) {
    steps += kind;
    if (steps.size() == fatal_step_) throw std::bad_alloc();
  }

  std::string steps;

 private:
  std::size_t fatal_step_;
};

TEST_P(Staging, AFailureAtAnyStepLeaksNothingAndLeavesEachTensorWhole) {
  const std::string all_steps = std::string(GetParam() == Backend::gpu ? "a" : "") + "aaaccclcc";
  const std::vector<int> a_after{101, 1, 103, 3};
  const std::vector<int> b_after{0, 101, 2, 103};
  for (std::size_t fatal = 1; fatal <= all_steps.size() + 1; ++fatal) {
    SCOPED_TRACE(fatal);
    const Memory<std::int64_t> offsets({1, 1}, device());
    const Memory<int> a = ints(4);
    const Memory<int> b = ints(4, 100);
    Saboteur saboteur(fatal);
    Probe probe(target<Swap>());
    probe.before_copy = [&](Stream) { saboteur.step('c'); };
    probe.before_run = [&](const LaunchConfig&) { saboteur.step('l'); };
    const Kernel swap{"swap",     probe.target(), in("offsets").convert(),
                      inout("a"), inout("b"),     scalar("count")};
    const auto attempt = [&] {
      swap[{.policy = Policy::copy, .allocator = &saboteur}](offsets.view({2}), a.view({2}, {2}),
                                                             b.view({2}, {2}), 2);
    };
    if (fatal <= all_steps.size()) {
      EXPECT_THROW(attempt(), std::bad_alloc);
    } else {
      attempt();
    }
    EXPECT_EQ(saboteur.steps, all_steps.substr(0, fatal));
    EXPECT_EQ(saboteur.live_bytes, 0);
    EXPECT_EQ(a.read(), fatal >= all_steps.size() ? a_after : counting(4));
    EXPECT_EQ(b.read(), fatal > all_steps.size() ? b_after : counting(4, 100));
  }
}

/// Launches another target with `only_changes` set on every stage. It must outlive target().
template <class... Ps>
class OnlyChanges final : public detail::Adapter {
 public:
  explicit OnlyChanges(const Target<Ps...>& inner) : Adapter(inner.function) {}

  Target<Ps...> target() const { return Target<Ps...>(function()); }

  void launch(const detail::Function& function, const detail::Call& call,
              const LaunchConfig& config, detail::Values values) const override {
    detail::Launch described{function, call, config, device()};
    const auto planned = detail::decide(described, values.by_argument);
    ASSERT_TRUE(planned && !planned->is_refused);
    detail::Decision decision;
    decision.is_repaired = planned->is_repaired;
    decision.stages = planned->stages;
    decision.integers = planned->integers;
    decision.circumstances = planned->circumstances;
    for (detail::Stage& stage : decision.stages) stage.only_changes = true;
    detail::execute(described, decision, values);
  }
};

TEST_P(Staging, WriteBackOfChangesKeepsWhatOtherWorkStoresAtAnyStep) {
  // The steps are the copy in, the baseline, the kernel and write-back.
  for (int moment = 0; moment < 4; ++moment) {
    SCOPED_TRACE(moment);
    const Memory<int> values = ints(8);
    const Memory<int> others({-4, -6}, device());
    int step = 0;
    const auto intrude = [&](const auto&) {
      if (step++ == moment) copy(values.view({2}, {2}, 4), others.view({2}));
    };
    Probe probe(target<Fill<int>>());
    probe.before_copy = intrude;
    probe.before_run = intrude;
    launch(OnlyChanges(probe.target()).target(), copying, values.view({4}, {2}), 1, 9);
    EXPECT_THAT(values.read(), ElementsAre(9, 1, 2, 3, -4, 5, -6, 7));
    EXPECT_EQ(step, 4);
  }
}

TEST_P(Staging, ABaselineIsNotTakenFromAnOriginalThatHasChangedSinceTheCopy) {
  const Memory<int> values = ints(4);
  const Memory<int> nine({9}, device());
  int copies_started = 0;
  Probe probe(target<Fill<int>>());
  probe.before_copy = [&](Stream) {
    // The kernel's 9 would look like no change beside a baseline that had this one.
    if (++copies_started == 2) copy(values.view({1}), nine.view({1}));
    if (copies_started == 3) values.write(counting(4));
  };
  launch(OnlyChanges(probe.target()).target(), copying, values.view({2}, {2}), 1, 9);
  EXPECT_THAT(values.read(), ElementsAre(9, 1, 2, 3));
}

TEST_P(Staging, ABaselineIsNeitherCountedNorAddedToTheLimit) {
  const Memory<int> values = ints(8);
  launch(OnlyChanges(target<Scale<int>>()).target(), {.policy = Policy::copy, .max_copy_bytes = 16},
         values.view({4}, {2}), 4, 3);
  EXPECT_THAT(values.read(), ElementsAre(0, 1, 6, 3, 12, 5, 18, 7));
  EXPECT_EQ(copies(), (CopyCounts{1, 2, 32}));
}

TEST_P(Staging, OnlyATensorThatIsCopiedInAndBackGetsABaseline) {
  const Memory<int> sums = ints(4);
  const Memory<int> terms = ints(4, 10);
  CountingAllocator allocator;
  const OnlyChanges add(target<Add>());
  const Kernel kernel("add", add.target(), in("x"), in("y"), out("sums").overwrites());
  kernel[{.policy = Policy::copy, .allocator = &allocator}](terms.view({2}, {3}), terms.view({2}),
                                                            sums.view({2}, {3}), 2);
  EXPECT_THAT(sums.read(), ElementsAre(20, 1, 2, 24));
  EXPECT_EQ(allocator.allocations, 2);
}

TEST_P(Staging, AConvertedCopyCannotWriteBackOnlyItsChanges) {
  const Memory<float> values({1, 2}, device());
  CountingAllocator allocator;
  const OnlyChanges adapter(target<Scale<double>>());
  const Kernel scale{"scale", adapter.target(), inout("x").convert()};
  EXPECT_THROW((scale[{.policy = Policy::copy, .allocator = &allocator}](values.view({2}), 2, 3)),
               std::logic_error);
  EXPECT_THAT(values.read(), ElementsAre(1, 2));
  EXPECT_EQ(allocator.live_bytes, 0);
}

TEST_P(Staging, AFailureAtAnyStepLeaksNoBaseline) {
  const std::string all_steps = "aacclc";
  for (std::size_t fatal = 1; fatal <= all_steps.size(); ++fatal) {
    SCOPED_TRACE(fatal);
    const Memory<int> values = ints(4);
    Saboteur saboteur(fatal);
    Probe probe(target<Fill<int>>());
    probe.before_copy = [&](Stream) { saboteur.step('c'); };
    probe.before_run = [&](const LaunchConfig&) { saboteur.step('l'); };
    const OnlyChanges fill(probe.target());
    const LaunchConfig config{.policy = Policy::copy, .allocator = &saboteur};
    EXPECT_THROW(launch(fill.target(), config, values.view({2}, {2}), 1, 9), std::bad_alloc);
    EXPECT_EQ(saboteur.steps, all_steps.substr(0, fatal));
    EXPECT_EQ(saboteur.live_bytes, 0);
    EXPECT_EQ(values.read(), counting(4));
  }
}

#ifdef __CUDACC__
TEST_F(GpuLaunch, WriteBackOfChangesReplaysFromAGraph) {
  const Memory<int> memory(counting(6), current_gpu());
  const Memory<int> other({-4}, current_gpu());
  const Target<int*, std::int64_t> kernel(increment<int>);
  Probe probe(kernel);
  probe.before_run = [&](const LaunchConfig&) {
    copy(memory.view({1}, {1}, 4), other.view({1}), stream);
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  launch(OnlyChanges(probe.target()).target(),
         {.block = 32, .stream = stream, .policy = Policy::copy}, memory.view({3}, {2}), 1);
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&executable, graph));

  for (const int first : {10, 20}) {
    memory.write(counting(6, first));
    must(cudaGraphLaunch(executable, stream));
    synchronize(stream);
    EXPECT_THAT(memory.read(),
                ElementsAre(first + 1, first + 1, first + 2, first + 3, -4, first + 5));
  }
  must(cudaGraphExecDestroy(executable));
  must(cudaGraphDestroy(graph));
}
#endif

/// The decisions of a capture, on a host backend that says that it is in one.
class Capture : public ::testing::Test {
 protected:
  Capture() {
    probe.capturing = true;
    reset_copy_stats();
    set_log_handler([](std::string_view) {});
  }
  ~Capture() override { set_log_handler({}); }

  Probe<int*, int, int> probe{host(Scale<int>::run, "scale")};
  const Memory<int> values{counting(4), Device::host()};
};

TEST_F(Capture, NeedsACaptureSafeAllocatorOrAWorkspace) {
  const auto scale_with = [&](Allocator& allocator) {
    launch(probe.target(), {.policy = Policy::copy, .allocator = &allocator}, values.view({2}, {3}),
           2, 2);
  };
  CountingAllocator unsafe;
  EXPECT_THAT(refusal_text([&] { scale_with(unsafe); }), HasSubstr("give the launch a Workspace"));
  const Buffer memory(256, Device::host());
  Workspace workspace(memory.view(Dtype::uint8, {256}));
  scale_with(workspace);
  EXPECT_THAT(values.read(), ElementsAre(0, 1, 2, 6));
  EXPECT_EQ(copy_stats().at("scale").captured, (CopyCounts{1, 2, 16}));
  EXPECT_EQ(copy_stats().at("scale").direct, CopyCounts{});
}

TEST_F(Capture, RefusesAConversionThatChecksValues) {
  const auto scale_with = [&](const TensorDeclaration& x, Dtype dtype) {
    return refusal_text([&] {
      const Kernel kernel("scale", probe.target(), x);
      kernel[{.policy = Policy::copy}](values.view_as(dtype, {1}, {1}, 0), 0, 1);
    });
  };
  EXPECT_THAT(scale_with(in("x").convert(), Dtype::int64), HasSubstr("cannot be captured"));
  EXPECT_THAT(scale_with(inout("x").convert(), Dtype::int16), HasSubstr("cannot be captured"));
  EXPECT_THAT(scale_with(in("x").convert(), Dtype::int16), IsEmpty());
}

TEST_F(Capture, EveryStepIsGivenTheCallersStream) {
  const auto stream = reinterpret_cast<Stream>(0x1234);
  std::vector<Stream> seen;
  probe.capturing = false;
  probe.before_copy = [&](Stream given) { seen.push_back(given); };
  probe.before_run = [&](const LaunchConfig& config) { seen.push_back(config.stream); };
  CountingAllocator allocator;
  launch(probe.target(), {.stream = stream, .policy = Policy::copy, .allocator = &allocator},
         values.view({2}, {3}), 2, 2);
  EXPECT_THAT(seen, ElementsAre(stream, stream, stream));
  EXPECT_EQ(allocator.last_stream, stream);
}

}  // namespace
}  // namespace strideguard::testing
