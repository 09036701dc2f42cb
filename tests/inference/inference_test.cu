// C++ launches that are judged from the PTX in this program. It is one source file, whose PTX comes
// first in the program.

#include <gmock/gmock.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <numeric>

#include <strideguard/dumper.hpp>

#include "../../examples/engine/scenes.cuh"
#include "stand_in.hpp"

namespace strideguard::testing {

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result, bugprone-narrowing-conversions)
__global__ void double_rows(const float* x, float* out, int pitch, int cols) {
  if (threadIdx.x < cols)
    out[blockIdx.x * cols + threadIdx.x] = 2 * x[blockIdx.x * pitch + threadIdx.x];
}

struct Flat {
  int count;
  const float* x;
  float* out;
};
__global__ void double_flat(Flat flat) {
  if (threadIdx.x < flat.count) flat.out[threadIdx.x] = 2 * flat.x[threadIdx.x];
}

struct Rows {
  const float* x;
  float* out;
  int pitch;
  int cols;
};
__global__ void double_rows_of(Rows rows) {
  if (threadIdx.x < rows.cols)
    rows.out[blockIdx.x * rows.cols + threadIdx.x] =
        2 * rows.x[blockIdx.x * rows.pitch + threadIdx.x];
}

__global__ void set_first(float* out, short value) { *out = value; }

__global__ void double_by_bytes(const float* x, float* out, int pitch) {
  out[blockIdx.x * 3 + threadIdx.x] =
      2 * reinterpret_cast<const float*>(reinterpret_cast<const char*>(x) +
                                         blockIdx.x * pitch)[threadIdx.x];
}

enum class Count : std::uint8_t { few = 4, many = 64 };
__global__ void add_bias(float* out, const float* bias, Count count) {
  if (threadIdx.x < static_cast<int>(count))
    out[threadIdx.x] += bias != nullptr ? bias[threadIdx.x] : 1;
}

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int rows = 2;

void rows_on_host(const float* x, float* out, int pitch, int cols) {
  for (int i = 0; i < rows * cols; ++i) out[i] = 2 * x[i / cols * pitch + i % cols];
}
void rows_of_on_host(Rows all) { rows_on_host(all.x, all.out, all.pitch, all.cols); }
void flat_on_host(Flat flat) {
  rows_on_host(flat.x, flat.out, flat.count / rows, flat.count / rows);
}
void bias_on_host(float* out, const float* bias, Count count) {
  for (int i = 0; i < static_cast<int>(count); ++i) out[i] += bias != nullptr ? bias[i] : 1;
}
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result, bugprone-narrowing-conversions)

template <class Work>
std::string refusal_of(const Work& work) try {
  work();
  return "it runs";
} catch (const Refusal& refusal) {
  std::string text;
  std::istringstream words(refusal.what());
  for (std::string word; words >> word;) text += word + " ";
  return text;
}

/// The parameter says whether the kernels run on a GPU, or their twins on the host.
class Inference : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    if (GetParam() && !has_gpu()) GTEST_SKIP() << "there is no GPU";
    set_log_handler([this](std::string_view message) { log.emplace_back(message); });
  }
  void TearDown() override {
    set_log_handler({});
    set_refusal_handler({});
  }

  template <class... Ps>
  Target<Ps...> on(void (*kernel)(Ps...), const char* name, void (*twin)(Ps...)) {
    return GetParam() ? Target<Ps...>(kernel) : stand_ins.emplace_back(name).target(twin);
  }
  auto rows_kernel() { return on(double_rows, "double_rows", rows_on_host); }
  auto flat_kernel() { return on(double_flat, "double_flat", flat_on_host); }
  auto struct_kernel() { return on(double_rows_of, "double_rows_of", rows_of_on_host); }

  /// A tensor of 0, 1, 2 and so on.
  View counting(std::int64_t height, std::int64_t width) {
    std::vector<float> values(height * width);
    std::iota(values.begin(), values.end(), 0.0F);
    const Buffer& buffer =
        memory_.emplace_back(4 * height * width, GetParam() ? Device::cuda(0) : Device::host());
    const View made = buffer.view(Dtype::float32, {height, width});
    copy(made, View(values.data(), {height, width}, Device::host()));
    if (GetParam()) synchronize();
    return made;
  }
  static std::vector<float> read(const View& tensor) {
    std::vector<float> values(tensor.count());
    copy(View(values.data(), tensor.shape(), Device::host()), tensor);
    if (GetParam()) synchronize();
    return values;
  }
  static float* data(const View& tensor) { return static_cast<float*>(tensor.data()); }

  const LaunchConfig by_rows{.grid = rows, .block = 32, .policy = Policy::refuse};
  const LaunchConfig copying{.grid = rows, .block = 32, .policy = Policy::copy};
  std::deque<StandIn> stand_ins;
  std::vector<std::string> log;

 private:
  std::deque<Buffer> memory_;
};

INSTANTIATE_TEST_SUITE_P(, Inference, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "gpu" : "host"; });

TEST_P(Inference, AStridedTensorThatTheKernelHandlesPasses) {
  const View x = counting(2, 9).sliced(1, 3, 6);
  const View out = counting(2, 3);
  const auto kernel = rows_kernel();
  launch(kernel, by_rows, x, out, stride(x, 0), 3);
  EXPECT_THAT(read(out), ElementsAre(6, 8, 10, 24, 26, 28));
  EXPECT_THAT(check(kernel, by_rows, x, out, stride(x, 0), 3), IsEmpty());
  // A plain number may be that stride, which is a note and no error.
  launch(kernel, by_rows, x, out, 9, 3);
  const std::vector<Finding> notes = check(kernel, by_rows, x, out, 9, 3);
  ASSERT_EQ(notes.size(), 1U);
  EXPECT_THAT(notes[0].message, HasSubstr("undecided"));
  EXPECT_THAT(log, IsEmpty());
}

TEST_P(Inference, EachScalarAndTheBlockAreJudged) {
  const View x = counting(2, 4);
  const View out = counting(2, 3);
  const auto kernel = rows_kernel();
  for (int again = 0; again < 2; ++again) {
    launch(kernel, by_rows, x, out, 4, 3);
    EXPECT_THAT(refusal_of([&] { launch(kernel, by_rows, x, out, 4, 4); }),
                HasSubstr("wrong at inference_test.cu:"));
    launch(kernel, {.grid = 1, .block = 6}, counting(2, 8), counting(2, 8).sliced(0, 0, 1), 8, 1);
  }
  const View narrow = counting(1, 16).sliced(1, 0, 6);
  const auto with_block = [&](int threads) {
    return check(kernel, {.grid = 1, .block = threads}, counting(1, 8), narrow, 8, 8);
  };
  EXPECT_THAT(with_block(6), IsEmpty());
  EXPECT_EQ(with_block(7).at(0).rule, Rule::out_of_bounds);
}

TEST_P(Inference, ALaunchThatPassedServesNoOther) {
  const View all = counting(4, 3);
  const View x = all.sliced(0, 0, 2);
  const View out = counting(2, 3);
  const auto kernel = flat_kernel();
  const auto refusal = [&](int count, const View& from, const View& to,
                           const LaunchConfig& config = {.grid = 1, .block = 32}) {
    return refusal_of(
        [&] { launch(kernel, config, holding(Flat{count, data(from), data(to)}, from, to)); });
  };
  for (int again = 0; again < 2; ++again) {
    EXPECT_EQ(refusal(6, x, out), "it runs");
    EXPECT_THAT(refusal(7, x, out), HasSubstr("out_of_bounds"));
    EXPECT_THAT(refusal(6, x, all.sliced(0, 1, 3)), HasSubstr("aliasing"));
    EXPECT_THAT(refusal(6, x, out.as_read_only()), HasSubstr("read_only"));
    EXPECT_THAT(refusal(6, x.as_strided({2, 3}, {1, 2}), out), HasSubstr("sg::packed()"));
    EXPECT_THAT(refusal(6, x, out, {.grid = 1, .block = 32, .shared_bytes = -1}),
                HasSubstr("launch_config"));
    EXPECT_THAT(refusal_of([&] {
                  launch(kernel, {.grid = 1, .block = 32},
                         holding(Flat{6, nullptr, data(out)}, x, out));
                }),
                HasSubstr("null"));
  }
}

TEST_P(Inference, ANumberThatReachesNoAddressMustStillFitItsType) {
  const auto kernel = on(set_first, "set_first", +[](float* out, short value) { *out = value; });
  const View out = counting(1, 1);
  for (const int value : {1, 2}) launch(kernel, {.grid = 1, .block = 1}, out, value);
  EXPECT_THAT(read(out), ElementsAre(2));
  EXPECT_THAT(refusal_of([&] { launch(kernel, {.grid = 1, .block = 1}, out, 70'000); }),
              HasSubstr("scalar_range"));
}

TEST_P(Inference, ARepairReplacesAStrideOnlyIfItsOriginIsKnown) {
  const View x = counting(3, 2).transposed();
  const View out = counting(2, 3);
  const auto kernel = rows_kernel();
  EXPECT_THAT(refusal_of([&] { launch(kernel, by_rows, x, out, stride(x, 0), 3); }),
              HasSubstr("Policy::copy"));
  EXPECT_THAT(refusal_of([&] { launch(kernel, copying, x, out, 1, 3); }),
              HasSubstr("unknown origin"));
  for (int again = 0; again < 2; ++again) {
    launch(kernel, copying, x, out, stride(x, 0), 3);
    EXPECT_THAT(read(out), ElementsAre(0, 4, 8, 2, 6, 10));
  }
}

TEST_P(Inference, AMultipleOfAStrideKeepsItsOrigin) {
  const auto kernel = on(
      double_by_bytes, "double_by_bytes",
      +[](const float* x, float* out, int pitch) { rows_on_host(x, out, pitch / 4, 3); });
  const View x = counting(3, 2).transposed();
  const View out = counting(2, 3);
  launch(kernel, {.grid = rows, .block = 3, .policy = Policy::copy}, x, out,
         stride(x, 0) * sizeof(float));
  EXPECT_THAT(read(out), ElementsAre(0, 4, 8, 2, 6, 10));
  EXPECT_EQ(stride(x, 1) / 2, 1);
}

TEST_P(Inference, DeclarationsAddToIt) {
  const Kernel kernel{"rows",     rows_kernel(),     in("x").rows(),
                      out("out"), stride_of("x", 0), size_of("x", 1)};
  const View result = counting(2, 3);
  kernel[copying](counting(3, 2).transposed(), result);
  EXPECT_THAT(read(result), ElementsAre(0, 4, 8, 2, 6, 10));
  for (int again = 0; again < 2; ++again) {
    const View fresh = counting(2, 3);
    kernel[by_rows](counting(2, 9).sliced(1, 3, 6), fresh);
    EXPECT_THAT(read(fresh), ElementsAre(6, 8, 10, 24, 26, 28));
  }
  EXPECT_THAT(refusal_of([&] { kernel[by_rows](counting(2, 4), result); }),
              HasSubstr("past the view's last element"));
}

TEST_P(Inference, ANullPointerAndAnEnumAreFollowed) {
  const auto kernel = on(add_bias, "add_bias", bias_on_host);
  const View out = counting(1, 4);
  launch(kernel, {.grid = 1, .block = 64}, out, nullptr, Count::few);
  EXPECT_THAT(read(out), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(
      refusal_of([&] { launch(kernel, {.grid = 1, .block = 64}, out, nullptr, Count::many); }),
      HasSubstr("past the view's last"));
  EXPECT_THAT(
      refusal_of([&] { launch(kernel, {.grid = 1, .block = 64}, nullptr, out, Count::few); }),
      HasSubstr("null pointer"));
}

TEST_P(Inference, ATensorInAStructIsJudgedAndRepaired) {
  const auto kernel = flat_kernel();
  const View x = counting(3, 2).transposed();
  const View out = counting(2, 3);
  const Flat flat{6, data(x), data(out)};
  EXPECT_THAT(refusal_of([&] { launch(kernel, {.grid = 1, .block = 32}, holding(flat, x, out)); }),
              HasSubstr("byte 8 of argument 0"));
  launch(kernel, {.grid = 1, .block = 32, .policy = Policy::copy}, holding(flat, out, x));
  EXPECT_THAT(read(out), ElementsAre(0, 4, 8, 2, 6, 10));
  EXPECT_EQ(flat.x, data(x));
  const View plain = counting(2, 4);
  EXPECT_THAT(refusal_of([&] {
                launch(kernel, {.grid = 1, .block = 32},
                       holding(Flat{8, data(plain), data(out)}, plain, out));
              }),
              HasSubstr("past the view's last"));
}

TEST_P(Inference, AStrideInAStructIsNeverLeftStale) {
  const View x = counting(3, 2).transposed();
  const View out = counting(2, 3);
  EXPECT_THAT(refusal_of([&] {
                launch(struct_kernel(), copying, holding(Rows{data(x), data(out), 1, 3}, x, out));
              }),
              HasSubstr("cannot repair it"));
}

TEST_P(Inference, AHeldTensorThatNoPointerIsOfMustBeContiguous) {
  const View x = counting(3, 4).sliced(1, 0, 3);
  const View out = counting(2, 3);
  EXPECT_THAT(refusal_of([&] {
                launch(struct_kernel(), copying,
                       holding(Rows{data(x) + 4, data(out), 4, 3}, x, out));
              }),
              HasSubstr("held tensor"));
}

TEST_P(Inference, APointerWithNoViewIsLoggedOnce) {
  const auto kernel = flat_kernel();
  const View out = counting(2, 3);
  for (int again = 0; again < 3; ++again)
    launch(kernel, {.grid = 1, .block = 32}, Flat{6, data(counting(2, 3)), data(out)});
  EXPECT_THAT(read(out), ElementsAre(0, 2, 4, 6, 8, 10));
  EXPECT_THAT(log, ElementsAre(HasSubstr("byte 8 of argument 0 is of no known tensor")));
}

TEST_P(Inference, APackedLaunchIsJudgedByWhatTheKernelGets) {
  int packs = 0;
  const auto kernel =
      packed(struct_kernel(), [&packs](const float* x, float* out, int pitch, int cols) {
        ++packs;
        return Rows{x, out, pitch, cols};
      });
  const View x = counting(2, 9).sliced(1, 3, 6);
  const View result = counting(2, 3);
  launch(kernel, by_rows, x, result, 9, 3);
  EXPECT_THAT(read(result), ElementsAre(6, 8, 10, 24, 26, 28));
  EXPECT_EQ(packs, 1);
  EXPECT_THAT(refusal_of([&] { launch(kernel, by_rows, x, result, 9, 4); }), HasSubstr("wrong at"));
  EXPECT_EQ(check(kernel, by_rows, counting(2, 4), result, 4, 4).at(0).rule, Rule::out_of_bounds);

  const Kernel declared{"rows",         kernel, in("x").rows(), out("out"), stride_of("x", 0),
                        size_of("x", 1)};
  declared[copying](counting(3, 2).transposed(), result);
  EXPECT_THAT(read(result), ElementsAre(0, 4, 8, 2, 6, 10));
  EXPECT_THAT(refusal_of([&] { declared[by_rows](counting(2, 4), result); }),
              HasSubstr("out float32 [2, 3]"));
}

TEST_P(Inference, ADumpOfARefusalIsJudgedAgainWithNoOptions) {
  const std::filesystem::path folder = ::testing::TempDir() + "judged-" + std::to_string(getpid());
  dump_on_refusal(folder);
  const View x = counting(3, 2).transposed();
  const View out = counting(2, 3);
  const auto audit = [&](const auto& work) {
    std::filesystem::remove_all(folder);
    EXPECT_THAT(refusal_of(work), HasSubstr("its tensors are in"));
    const std::string report = folder.string() + ".txt";
    // NOLINTNEXTLINE(bugprone-command-processor)
    EXPECT_NE(std::system((STRIDE_AUDIT " " + folder.string() + " > " + report).c_str()), 0);
    std::string text = (std::ostringstream() << std::ifstream(report).rdbuf()).str();
    std::filesystem::remove(report);
    return text;
  };
  EXPECT_THAT(audit([&] { launch(rows_kernel(), by_rows, x, out, stride(x, 0), 3); }),
              HasSubstr("Verdict: suspect"));
  const View plain = counting(2, 4);
  EXPECT_THAT(audit([&] {
                launch(struct_kernel(), by_rows,
                       holding(Rows{data(plain), data(out), 4, 4}, plain, out));
              }),
              HasSubstr("Verdict: wrong"));
  std::filesystem::remove_all(folder);
}

TEST(NoPtx, AKernelKeepsItsSignaturesContractAndThatIsLoggedOnce) {
  std::vector<std::string> log;
  set_log_handler([&](std::string_view message) { log.emplace_back(message); });
  StandIn backend("double_rows");
  backend.source.architecture = 61;
  std::array<float, 18> values{};
  const View x(values.data(), {2, 6}, Device::host());
  const View out(values.data() + 12, {2, 3}, Device::host());
  for (int again = 0; again < 2; ++again) {
    EXPECT_THAT(refusal_of([&] {
                  launch(backend.target(rows_on_host), {.grid = 2}, x.sliced(1, 0, 3), out, 6, 3);
                }),
                HasSubstr("contiguous"));
  }
  set_log_handler({});
  EXPECT_THAT(log, ElementsAre(HasSubstr("no PTX for compute_61")));
}

TEST(GpuModule, IsJudgedFromNvrtcsPtx) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  const Module module = Module::from_source(
      "extern \"C\" __global__ void fill(float* out, int n) { if (threadIdx.x < n) "
      "out[threadIdx.x] = 1; }");
  const auto fill = module.function<float*, int>("fill");
  const Buffer memory(36, Device::cuda(0));
  launch(fill, {.grid = 1, .block = 32}, memory.view(Dtype::float32, {9}), 9);
  EXPECT_THAT(refusal_of([&] {
                launch(fill, {.grid = 1, .block = 32}, memory.view(Dtype::float32, {9}), 10);
              }),
              HasSubstr("thread 9"));
}

/// The engine's kernels, which are judged and then not run.
struct NotRun {
  template <class... Ps>
  Target<Ps...> operator()(void (*kernel)(Ps...)) const {
    static const std::map<const void*, StandIn> backends = [] {
      std::map<const void*, StandIn> all;
      all.emplace(reinterpret_cast<const void*>(engine::rms_norm), "rms_norm");
      all.emplace(reinterpret_cast<const void*>(engine::silu_and_multiply), "silu_and_multiply");
      all.emplace(reinterpret_cast<const void*>(engine::rope), "rope");
      all.emplace(reinterpret_cast<const void*>(engine::write_cache), "write_cache");
      all.emplace(reinterpret_cast<const void*>(engine::convolve), "convolve");
      return all;
    }();
    return backends.at(reinterpret_cast<const void*>(kernel))
        .target(static_cast<void (*)(Ps...)>(nullptr));
  }
};

TEST(Engine, RightLaunchesPassAndWrongOnesAreRefused) {
  std::uintptr_t address = std::uintptr_t{1} << 32;
  const auto anywhere = [&](Dtype dtype, const Dims& shape) {
    return View(reinterpret_cast<void*>(address += 1 << 26), dtype, shape,
                contiguous_strides(shape), Device::host());
  };
  for (const auto& [name, fault, run] : engine::scenes(engine::Launches<NotRun>{}, anywhere)) {
    try {
      run();
      EXPECT_FALSE(fault) << name;
    } catch (const Refusal& refusal) {
      EXPECT_GT(std::ranges::count(refusal.findings(), fault, &Finding::rule), 0)
          << name << ": " << refusal.what();
    }
  }
}

}  // namespace
}  // namespace strideguard::testing
