#include <sys/mman.h>

#include <cstdlib>
#include <fstream>

#include <strideguard/dumper.hpp>
#include <strideguard/statistics.hpp>

#include "launcher/kernels.cuh"
#include "launcher/probe.hpp"
#ifdef __CUDACC__
#include "launcher/gpu_launch.cuh"
#endif

namespace strideguard::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Not;
using ::testing::SizeIs;

/// A folder that does not exist yet, and is gone with this, as is the refusal handler.
class Folder {
 public:
  Folder() {
    std::string name = fs::temp_directory_path() / "dumper-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw Error("cannot make a temporary folder");
    path = fs::path(name) / "dumps";
  }
  ~Folder() {
    set_refusal_handler({});
    std::error_code ignored;
    fs::remove_all(path.parent_path(), ignored);
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  std::vector<fs::path> files() const { return {fs::directory_iterator(path), {}}; }

  fs::path path;
};

/// "grad [4, 8] (1, 0) +0 in 0: 0 to 3" for each tensor.
std::vector<std::string> contents(const fs::path& path) {
  const Dump dump = read_dump(path);
  const std::vector<std::optional<Statistics>> values = scan_values(dump);
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const DumpTensor& tensor = dump.tensors[i];
    std::string& line =
        lines.emplace_back(detail::concat(tensor.name, " ", detail::shape_text(tensor.shape), " ",
                                          detail::strides_text(*tensor.strides)));
    if (tensor.storage) line += detail::concat(" +", tensor.offset, " in ", *tensor.storage);
    if (!values[i]) continue;
    line += detail::concat(": ", std::get<std::int64_t>(*values[i]->min), " to ",
                           std::get<std::int64_t>(*values[i]->max));
  }
  return lines;
}

template <class Work>
std::string refusal_message(const Work& work) try {
  work();
  return "it was not refused";
} catch (const Refusal& refusal) {
  return refusal.what();
}

class Dumper : public LauncherTest {
 protected:
  void SetUp() override {
    LauncherTest::SetUp();
    if (!IsSkipped()) memory.emplace(ints(256));
  }

  View gradient() const { return memory->view({4, 8}, {1, 0}).named("grad"); }
  template <class AnyTarget>
  std::string refuse(const AnyTarget& add) const {
    return refusal_message([&] {
      launch(add, {.policy = Policy::refuse}, gradient(), memory->view({4, 8}, {8, 1}, 64),
             memory->view({4, 8}, {8, 1}, 128), 32);
    });
  }
  std::string refuse() const { return refuse(target<Add>()); }
  /// Of the allocation in its storage, which starts on a multiple of 256 bytes.
  std::int64_t start() const { return static_cast<std::int64_t>(gradient().address() % 256 / 4); }

  std::optional<Memory<int>> memory;
  Folder folder;
  const std::vector<std::string> layouts_alone{"grad [4, 8] (1, 0)", "1 [4, 8] (8, 1)",
                                               "2 [4, 8] (8, 1)"};
};
STRIDEGUARD_ON_BOTH_BACKENDS(Dumper);

TEST_P(Dumper, ARefusalNamesTheFileThatHasItsTensors) {
  dump_on_refusal(folder.path);
  const std::string text = refuse();
  ASSERT_THAT(folder.files(), SizeIs(1));
  EXPECT_THAT(text, HasSubstr("; its tensors are in " + folder.files()[0].string() + "\n  grad"));
  EXPECT_THAT(contents(folder.files()[0]),
              ElementsAre(detail::concat("grad [4, 8] (1, 0) +", start(), " in 0: 0 to 3"),
                          detail::concat("1 [4, 8] (8, 1) +", start() + 64, " in 0: 64 to 95"),
                          detail::concat("2 [4, 8] (8, 1) +", start() + 128, " in 0: 128 to 159")));
}

TEST_P(Dumper, TensorsHaveTheNamesOfTheContract) {
  dump_on_refusal(folder.path);
  EXPECT_THROW(add_rows()[{.policy = Policy::refuse}](gradient(), memory->view({4, 8}, {8, 1}, 64)),
               Refusal);
  const fs::path file = folder.files().at(0);
  EXPECT_THAT(file.filename().string(), ::testing::MatchesRegex("add_rows-[0-9]+-[0-9]+\\.pt"));
  EXPECT_THAT(contents(file), ElementsAre(HasSubstr("x [4, 8]"), HasSubstr("sums [4, 8]")));
}

TEST_P(Dumper, OnlyTheFirstFewRefusalsAreSavedAndNoRepairIs) {
  dump_on_refusal(folder.path, {.files = 2});
  add_rows()[copying](gradient(), memory->view({4, 8}, {8, 1}, 64));
  EXPECT_FALSE(fs::exists(folder.path));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(refuse(), HasSubstr("its tensors"));
  EXPECT_THAT(refuse(), Not(HasSubstr("its tensors")));
  EXPECT_THAT(folder.files(), SizeIs(2));
}

TEST_P(Dumper, ALargeLaunchKeepsItsLayoutsAlone) {
  dump_on_refusal(folder.path, {.bytes = 1000});
  EXPECT_THAT(refuse(), HasSubstr("No values are saved"));
  EXPECT_EQ(contents(folder.files().at(0)), layouts_alone);
}

TEST_P(Dumper, SoDoesOneThatIsBeingCaptured) {
  dump_on_refusal(folder.path);
  Probe probe(target<Add>());
  probe.capturing = true;
  EXPECT_THAT(refuse(probe.target()), HasSubstr("without values: the stream is being captured"));
  EXPECT_EQ(contents(folder.files().at(0)), layouts_alone);
}

TEST_P(Dumper, AViewOfUnreadableMemoryIsNoCrash) {
  void* const page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const View wrong(static_cast<int*>(page), {4, 8}, {1, 0}, Device::host());
  dump_on_refusal(folder.path);
  EXPECT_THAT(refusal_message([&] { add_rows()[{.policy = Policy::refuse}](wrong, gradient()); }),
              HasSubstr("without values: a view that is said to be on the host cannot be read"));
  EXPECT_THAT(contents(folder.files().at(0)), ElementsAre("x [4, 8] (1, 0)", "sums [4, 8] (1, 0)"));
  munmap(page, 4096);
}

TEST_P(Dumper, AFailureToSaveDoesNotHideTheRefusal) {
  std::ofstream(folder.path) << "a file, where the folder should be";
  dump_on_refusal(folder.path);
  EXPECT_THAT(refuse(), ::testing::AllOf(HasSubstr("could not be saved"), HasSubstr("broadcast")));
}

TEST_P(Dumper, NorDoesAHandlerThatThrowsOrIsItselfRefused) {
  int calls = 0;
  set_refusal_handler([&](const RefusedLaunch& refused) -> std::string {
    ++calls;
    EXPECT_EQ(refused.findings.front().rule, Rule::layout);
    EXPECT_THAT(refuse(), HasSubstr("broadcast"));
    throw std::runtime_error("disk on fire");
  });
  for (int i = 0; i < 2; ++i) EXPECT_THAT(refuse(), HasSubstr("handler failed: disk on fire"));
  EXPECT_EQ(calls, 2);
}

TEST_P(Dumper, ViewsThatPyTorchCannotHaveAreStillAuditedAsTheyWere) {
  const fs::path path = folder.path.parent_path() / "views.pt";
  const std::vector<std::string> losses =
      dump_tensors(path, {memory->view({3}, {-2}, 10), memory->view({2}, {1}, 255)});
  EXPECT_THAT(losses, ::testing::UnorderedElementsAre(HasSubstr("negative strides: 0."),
                                                      HasSubstr("beyond its allocation: 1.")));
  EXPECT_THAT(contents(path),
              ElementsAre(detail::concat("0 [3] (-2) +", start() + 10, " in 0: 6 to 10"),
                          detail::concat("1 [2] (1) +", start() + 255, " in 0")));
}

TEST_P(Dumper, ASmallViewOfAPoolDoesNotSaveThePool) {
  const Memory<int> pool = ints(5'000'000);
  const fs::path path = folder.path.parent_path() / "views.pt";
  dump_tensors(path, {pool.view({10}, {1}, 4'000'001)});
  EXPECT_THAT(contents(path), ElementsAre(::testing::EndsWith("4000001 to 4000010")));
  EXPECT_LT(fs::file_size(path), 2000);
}

#ifdef __CUDACC__
using GpuDumper = GpuLaunch;

__global__ void set_late(int* value) {
  for (const auto start = clock64(); clock64() - start < 200'000'000;) {
  }
  *value = 7;
}

TEST_F(GpuDumper, ItWaitsForTheStreamEvenForHostMemory) {
  const Folder folder;
  int* pinned = nullptr;
  must(cudaMallocHost(&pinned, sizeof(int)));
  *pinned = 0;
  const Memory<int> memory({0}, current_gpu());
  for (const View& value : {View(pinned, {}, Device::host()), memory.view({})}) {
    set_late<<<1, 1, 0, stream>>>(static_cast<int*>(value.data()));
    dump_tensors(folder.path, {value}, stream);
    EXPECT_THAT(contents(folder.path), ElementsAre(::testing::EndsWith("7 to 7")));
  }
  must(cudaFreeHost(pinned));
}

TEST_F(GpuDumper, ACaptureGoesOnAfterADump) {
  const Folder folder;
  const Memory<int> memory(counting(6), current_gpu());
  const LaunchConfig config{.block = 32, .stream = stream, .policy = Policy::refuse};
  dump_on_refusal(folder.path);
  cudaGraph_t graph = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  EXPECT_THROW(launch(increment<int>, config, memory.view({3}, {2}), 3), Refusal);
  dump_tensors(folder.path / "by hand", {memory.view({3}, {2})}, stream);
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphDestroy(graph));
  ASSERT_THAT(folder.files(), SizeIs(2));
  for (const fs::path& file : folder.files()) EXPECT_THAT(contents(file), ElementsAre("0 [3] (2)"));
}
#endif

}  // namespace
}  // namespace strideguard::testing
