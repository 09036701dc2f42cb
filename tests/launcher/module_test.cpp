#include <nlohmann/json.hpp>

#include <fstream>
#include <sstream>

#include <strideguard/strideguard.hpp>

#include "library.hpp"
#include "probe.hpp"
#include "support/allocators.hpp"
#include "support/backends.hpp"
#include "support/findings.hpp"

namespace strideguard::testing {
namespace {

std::filesystem::path fixture(const std::string& name) {
  return STRIDEGUARD_TESTS_DIR "/launcher/fixtures/" + name;
}

std::string contents_of(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

template <class Work>
void expect_invalid(const Work& work, const std::string& why) {
  EXPECT_THAT(work, ThrowsMessage<InvalidArgument>(HasSubstr(why)));
}

TEST(ModuleImage, EveryCutOffCubinIsRefusedBeforeCudaReadsIt) {
  const std::string cubin = contents_of(fixture("add.cubin"));
  EXPECT_EQ(detail::checked_image(cubin).bytes, cubin);
  for (std::size_t size = 4; size < cubin.size(); ++size) {
    expect_invalid([&] { Module::from_bytes(cubin.substr(0, size)); }, "cut off");
  }
}

TEST(ModuleImage, WhatIsNoModuleIsNamed) {
  expect_invalid([] { Module::from_bytes(""); }, "empty");
  expect_invalid([] { Module::from_bytes("__global__ void f() {}"); }, "starts with \"__global__");
  expect_invalid([] { Module::from_file("/proc/self/exe"); }, "host program");
  expect_invalid([] { Module::from_file(fixture("none.cubin")); }, "none.cubin: No such file");
  expect_invalid([] { Module::from_file(fixture("")); }, "folder");
  EXPECT_EQ(detail::checked_image("\xEF\xBB\xBF.version 9.0\r\n").bytes, ".version 9.0\r\n");
}

TEST(ModuleKernels, AreFoundBySymbolOrAsTheyWereWritten) {
  const detail::Library library{.image = {"", {{"add<Real>", "_ZN3ops3addIfEEvPT_"}}},
                                .kernels = {{.symbol = "plain"},
                                            {.symbol = "_ZN3ops3addIfEEvPT_"},
                                            {.symbol = "_Z4fillPf"},
                                            {.symbol = "_Z4fillPd"}}};
  const auto find = [&](std::string_view name) {
    return detail::find_kernel(library, name).symbol;
  };
  EXPECT_EQ(find("plain"), "plain");
  EXPECT_EQ(find("ops::add<float>"), "_ZN3ops3addIfEEvPT_");
  EXPECT_EQ(find("add<Real>"), "_ZN3ops3addIfEEvPT_");
  EXPECT_EQ(find("_Z4fillPd"), "_Z4fillPd");
  expect_invalid([&] { find("fill"); }, "ask for _Z4fillPf or _Z4fillPd");
  expect_invalid([&] { find("plian"); }, "did you mean \"plain\"?");
}

TEST(ModuleKernels, TheCountAndSizesOfParametersAreChecked) {
  using Sizes = std::vector<std::size_t>;
  const detail::LibraryKernel kernel{.symbol = "add", .parameter_sizes = {8, 4, 8, 8}};
  detail::require_parameters(kernel, Sizes{8, 4, 8, 8});
  detail::require_parameters(kernel, Sizes{8, 4}, 2);
  expect_invalid([&] { detail::require_parameters(kernel, Sizes{8, 4}); },
                 "has 4 parameters, and is declared with 2");
  expect_invalid([&] { detail::require_parameters(kernel, Sizes{8, 8, 8, 8}); },
                 "parameter 1 has 4 bytes, and is declared with 8");
  expect_invalid([&] { detail::require_parameters(kernel, Sizes{8, 4, 4}, 2); },
                 "specialised to 1");
}

std::array<void*, 2> hidden_seen;
void with_hidden_parameters(int*, void* global, void* profile) { hidden_seen = {global, profile}; }

TEST(TritonLaunch, SuppliesTheBlockTheClusterAndTheScratch) {
  Probe probe(host(with_hidden_parameters));
  CountingAllocator allocator;
  LaunchConfig seen;
  std::int64_t scratch = 0;
  probe.before_run = [&](const LaunchConfig& config) {
    seen = config;
    scratch = allocator.live_bytes;
  };
  TritonMetadata metadata{
      .name = "f", .num_warps = 8, .num_ctas = 2, .shared = 70'000, .global_scratch_size = 128};
  const auto loaded = detail::as_triton({probe.function(), nullptr}, 1, metadata);
  const Target<int*> kernel(loaded.function, loaded.owner);
  int value = 0;
  const View x = view(&value, {1});

  launch(kernel, {.grid = {3, 5}, .allocator = &allocator}, x);
  EXPECT_EQ(seen.grid, Extents(6, 5));
  EXPECT_EQ(seen.block, Extents(256));
  EXPECT_EQ(seen.cluster, Extents(2));
  EXPECT_EQ(seen.shared_bytes.value, 70'000);
  EXPECT_EQ(scratch, 6 * 5 * 128);
  EXPECT_THAT(hidden_seen, ElementsAre(::testing::NotNull(), nullptr));
  EXPECT_EQ(allocator.live_bytes, 0);

  EXPECT_THAT(check(kernel, {.block = 256}, x), IsEmpty());
  for (const LaunchConfig& config :
       {LaunchConfig{.block = 128}, {.grid = 1 << 30}, {.shared_bytes = 8}}) {
    EXPECT_THAT(summary(check(kernel, config, x)), ElementsAre("launch_config"));
  }
  metadata.num_warps = 0;
  expect_invalid([&] { detail::as_triton(loaded, 1, metadata); }, "num_warps must be from 1 to 32");
}

#ifdef STRIDEGUARD_MODULES_DIR  // With the CUDA Toolkit.

constexpr std::string_view source = R"(
  #include <cuda_fp16.h>
  template <class T> __global__ void scale(T* values, int count, T factor) {
    if (threadIdx.x < count) values[threadIdx.x] *= factor;
  })";

std::filesystem::path built(const std::string& name) { return STRIDEGUARD_MODULES_DIR "/" + name; }

TEST(Nvrtc, CompilesWithoutAGpuForAGivenArchitecture) {
  const detail::Image cubin =
      detail::compile(source, {.flags = {"-arch=sm_90"}, .instances = {"scale<__half>"}});
  EXPECT_EQ(detail::checked_image(cubin.bytes).bytes.substr(1, 3), "ELF");
  EXPECT_EQ(cubin.symbols.at("scale<__half>"), "_Z5scaleI6__halfEvPT_iS1_");
  EXPECT_THAT(detail::compile(source, {.flags = {"-arch=compute_80"}}).bytes,
              HasSubstr(".target sm_80"));
}

TEST(Nvrtc, AFailedCompileShowsTheWholeLog) {
  std::string broken = "__global__ void f(int* x) {\n";
  for (int i = 0; i < 90; ++i) broken += detail::concat("x[0] = unknown_", i, "; // \x1b[31m\n");
  EXPECT_THAT(([&] {
                Module::from_source(broken + "}",
                                    {.file_name = "broken.cu", .flags = {"-arch=sm_90"}});
              }),
              ThrowsMessage<CompileError>(AllOf(HasSubstr("broken.cu(2): error"),
                                                HasSubstr("\"unknown_89\""), HasSubstr("90 errors"),
                                                Not(HasSubstr("\x1b")))));
  EXPECT_THAT(([] { Module::from_source("", {.flags = {"-arch=sm_90", "--nonsense"}}); }),
              ThrowsMessage<CompileError>(HasSubstr("--nonsense")));
}

TEST(ModuleImage, ACutOffFatbinIsRefused) {
  const std::string fatbin = contents_of(built("scale.fatbin"));
  EXPECT_EQ(detail::checked_image(fatbin).bytes, fatbin);
  expect_invalid([&] { Module::from_bytes(fatbin.substr(0, fatbin.size() - 1)); }, "cut off");
}

class GpuModule : public GpuTest {
 protected:
  GpuModule() {
    set_log_handler([](std::string_view) {});
  }
  ~GpuModule() override { set_log_handler({}); }

  static void expect_scales(const Target<int*, int, int>& scale) {
    const Memory<int> memory({1, 2, 3, 4, 5}, current_gpu());
    EXPECT_THAT([&] { launch(scale, {.block = 32}, memory.view({3}, {2}), 3, 10); },
                ThrowsMessage<Refusal>(HasSubstr("scale<int>: launch refused")));
    launch(scale, {.block = 32, .shared_bytes = 60'000, .policy = Policy::copy},
           memory.view({3}, {2}), 3, 10);
    EXPECT_THAT(memory.read(), ElementsAre(10, 2, 30, 4, 50));
  }

  /// Cubins here are for Hopper.
  static std::optional<Module> cubin(const std::filesystem::path& path) try {
    return Module::from_file(path);
  } catch (const CudaError& error) {
    if (!std::string_view(error.what()).ends_with("CMAKE_CUDA_ARCHITECTURES).")) throw;
    return std::nullopt;
  }

  static TritonMetadata metadata_of(const std::string& name) {
    const auto json = nlohmann::json::parse(contents_of(fixture(name + ".json")));
    return {json["name"],
            json["num_warps"],
            json["num_ctas"],
            json["shared"],
            json["global_scratch_size"],
            json["profile_scratch_size"],
            json["launch_cooperative_grid"]};
  }
};

TEST_F(GpuModule, LaunchesFromPtxAFatbinAndACubin) {
  expect_scales(Module::from_file(built("scale.ptx")).function<int*, int, int>("scale<int>"));
  expect_scales(Module::from_file(built("scale.fatbin")).function<int*, int, int>("scale<int>"));
  const std::optional<Module> module = cubin(built("scale.cubin"));
  if (!module) GTEST_SKIP() << "not a Hopper GPU";
  expect_scales(module->function<int*, int, int>("scale<int>"));
}

TEST_F(GpuModule, LaunchesFromSourceAndChecksTheParameters) {
  const Module module = Module::from_source(source, {.instances = {"scale<int>"}});
  expect_scales(module.function<int*, int, int>("scale<int>"));
  expect_invalid([&] { module.function<int*, long, int>("scale<int>"); },
                 "parameter 1 has 4 bytes");
  expect_invalid([&] { module.function<int*, int>("scale<int>"); }, "has 3 parameters");
}

TEST_F(GpuModule, PtxThatDoesNotCompileShowsItsLog) {
  std::string ptx = contents_of(built("scale.ptx"));
  ptx.replace(ptx.find("ret;"), 4, "frobnicate;");
  EXPECT_THAT([&] { Module::from_bytes(ptx); },
              ThrowsMessage<CompileError>(HasSubstr("frobnicate")));
}

TEST_F(GpuModule, LaunchesATritonCubin) {
  const std::optional<Module> module = cubin(fixture("add.cubin"));
  if (!module) GTEST_SKIP() << "not a Hopper GPU";
  const Kernel add{"add",
                   module->triton_function<const int*, const int*, int*, int>(metadata_of("add")),
                   in("x"),
                   in("y"),
                   out("sums").overwrites(),
                   size_of("sums", 0)};
  const Memory<int> x(std::vector<int>(1000, 3), current_gpu());
  const Memory<int> y({4}, current_gpu());
  const Memory<int> sums(std::vector<int>(1000), current_gpu());
  add[{.grid = 4, .policy = Policy::copy}](x.view({1000}), y.view({1000}, {0}), sums.view({1000}));
  EXPECT_THAT(sums.read(), ::testing::Each(7));
}

TEST_F(GpuModule, ATritonKernelGetsItsScratchMemory) {
  const std::optional<Module> module = cubin(fixture("negate_tiles.cubin"));
  if (!module) GTEST_SKIP() << "not a Hopper GPU";
  const Kernel negate{
      "negate",
      module->triton_function<const int*, int*, int, long>(metadata_of("negate_tiles")),
      in("x").shape("rows", 32).unit_stride().align(16).pitch_align(16),
      out("y").shape("rows", 32),
      size_of("x", 0),
      stride_of("x", 0)};
  std::vector<int> values(std::size_t{96} * 33);
  std::vector<int> expected;
  for (int i = 0; i < std::ssize(values); ++i) {
    values[i] = i;
    if (i % 33 < 32) expected.push_back(-i);
  }
  const Memory x(values, current_gpu());
  const Memory y(std::vector<int>(expected.size()), current_gpu());
  negate[{.grid = 3, .policy = Policy::copy}](x.view({96, 32}, {33, 1}), y.view({96, 32}));
  EXPECT_EQ(y.read(), expected);
}

#endif

}  // namespace
}  // namespace strideguard::testing
