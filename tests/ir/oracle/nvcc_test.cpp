#include <gtest/gtest.h>

#include <deque>
#include <fstream>
#include <iostream>
#include <sstream>

#include "contradiction.hpp"
#include "ptx_walk.hpp"
#include "random_launch.hpp"
#include "support/layouts.hpp"

// The kernels of kernels.cu as nvcc compiles them. Each verdict on their PTX is held to a walk of
// that PTX, and to the verdict on clang's IR. STRIDEGUARD_ORACLE_COUNTS prints what is not proved.

namespace strideguard::oracle {
namespace {

std::string compiled(const std::string& file) {
  return (std::ostringstream() << std::ifstream(STRIDEGUARD_ORACLE_IR_DIR "/" + file).rdbuf())
      .str();
}

/// One kernel from both compilers.
struct Twins {
  Twins(const std::string& ir, const std::string& ptx, const std::string& kernel)
      : ir_walker(ir, kernel),
        walker(ptx, kernel, ir_walker.parameters()),
        of_clang(ir::summarize(ir, kernel)) {
    std::vector<ir::Field> pointers;
    for (std::size_t i = 0; i < walker.parameters().size(); ++i) {
      if (walker.parameters()[i] == ParameterKind::pointer) pointers.push_back({i, 0});
    }
    of_nvcc = ir::summarize_ptx(ptx, kernel, pointers);
  }

  Walker ir_walker;
  PtxWalker walker;
  ir::Summary of_clang;
  ir::Summary of_nvcc;
};

/// One seeded launch, walked.
struct PtxTrial {
  PtxTrial(const Twins& its_twins, std::uint64_t seed)
      : twins(its_twins),
        random(seed),
        launch(random_launch(random, twins.walker.parameters())),
        walk(twins.walker.walk(launch)) {}

  /// The arguments, with the view that a function gives for each pointer that is not null.
  template <class ViewFor>
  std::vector<Argument> arguments(const ViewFor& view_for) {
    std::vector<Argument> all;
    for (const ParameterKind kind : twins.walker.parameters()) {
      const std::size_t i = all.size();
      Argument& argument = all.emplace_back();
      if (kind == ParameterKind::other) argument = 1.5;
      if (kind == ParameterKind::integer) argument = launch.arguments[i];
      if (kind == ParameterKind::pointer && launch.arguments[i] != 0)
        argument = views.emplace_back(view_for(i));
    }
    return all;
  }

  std::vector<ir::Ruling> rulings(const ir::Summary& summary,
                                  std::span<const Argument> given) const {
    return ir::judge(summary, {launch.grid, launch.block, given}).rulings;
  }

  /// The pairs of bytes up to the last that is touched, or 0 if that is none or very far.
  std::int64_t extent(std::size_t pointer) const {
    std::int64_t end = 0;
    for (const Touch& touch : walk.touches) {
      if (touch.pointer != pointer) continue;
      if (touch.offset < 0 || touch.offset > 1 << 16) return 0;
      end = std::max(end, touch.offset + touch.width);
    }
    return (end + 1) / 2;
  }

  View shaped(std::size_t pointer, const Dims& shape, const Dims& strides) const {
    return testing::paper(shape, strides, Dtype::float16, launch.arguments[pointer]);
  }

  std::string text(const ir::Ruling& ruling) const {
    return twins.of_nvcc.kernel + ", argument " + std::to_string(ruling.argument) + " is " +
           std::string(to_string(ruling.verdict)) + " (" + ruling.reason + ") with " +
           ::testing::PrintToString(std::tuple(launch.grid, launch.block, launch.arguments));
  }

  const Twins& twins;
  testing::Random random;
  WalkedLaunch launch;
  Walk walk;
  std::deque<View> views;
};

struct Counts {
  int dense = 0;  ///< Pointers with no loaded index that are `safe` in clang's IR.
  int proved = 0;
  int bad_layouts = 0;
  int wrong = 0;
};

void hold_to_the_walk(PtxTrial& trial, Counts& counts) {
  const auto given = trial.arguments(
      [&](std::size_t i) { return random_view_near(trial.random, trial.launch, trial.walk, i); });
  for (const ir::Ruling& ruling : trial.rulings(trial.twins.of_nvcc, given)) {
    ASSERT_EQ(contradiction(ruling, given[ruling.argument].view, trial.walk), "")
        << trial.text(ruling);
    counts.wrong += ruling.verdict == Verdict::wrong ? 1 : 0;
  }
}

void hold_to_clang(PtxTrial& trial, Counts& counts) {
  const auto flat = [&](std::size_t i) { return trial.shaped(i, {trial.extent(i)}, {1}); };
  const std::vector<Argument> dense = trial.arguments(flat);
  const std::vector<ir::Ruling> expected = trial.rulings(trial.twins.of_clang, dense);
  if (!trial.walk.is_complete() || std::ranges::any_of(expected, &ir::Ruling::is_error)) return;
  const std::vector<ir::Ruling> found = trial.rulings(trial.twins.of_nvcc, dense);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::size_t pointer = found[i].argument;
    const std::int64_t count = trial.extent(pointer);
    const ir::Ruling& as_safe = expected[i];
    // nvcc may make a wider access than clang, which a misaligned pointer does not allow.
    if (count < 8 || as_safe.verdict != Verdict::safe ||
        !contradiction(as_safe, dense[pointer].view, trial.walk).empty())
      continue;
    ASSERT_FALSE(found[i].is_error()) << trial.text(found[i]);
    ASSERT_EQ(contradiction(found[i], dense[pointer].view, trial.walk), "") << trial.text(found[i]);
    ++counts.dense;
    counts.proved += found[i].verdict == Verdict::safe ? 1 : 0;
    if (found[i].verdict != Verdict::safe && std::getenv("STRIDEGUARD_ORACLE_COUNTS") != nullptr)
      std::cout << trial.text(found[i]) << '\n';

    const std::int64_t half = (count + 1) / 2;
    for (const Dims& strides : {Dims{1, 2}, Dims{0, 1}, Dims{3 * half, 1}, Dims{2 * half, 2}}) {
      const auto bad = trial.arguments([&](std::size_t each) {
        return each == pointer ? trial.shaped(each, {2, half}, strides) : flat(each);
      });
      // A kernel that only fills a tensor is right in any order, which a memset hides in clang's
      // IR.
      if (!trial.rulings(trial.twins.of_clang, bad)[i].is_error() ||
          (strides[0] == 1 && found.size() == 1 &&
           !trial.twins.of_nvcc.parameters[pointer].is_read))
        continue;
      const ir::Ruling ruling = trial.rulings(trial.twins.of_nvcc, bad)[i];
      ASSERT_TRUE(ruling.is_error()) << trial.text(ruling);
      ++counts.bad_layouts;
    }
  }
}

class NvccOracle : public ::testing::TestWithParam<int> {};

TEST_P(NvccOracle, VerdictsAgreeWithAWalkAndWithClang) {
  const std::string ir = compiled("rolled.ll");
  const std::string ptx = compiled("kernels." + std::to_string(GetParam()) + ".ptx");
  Counts counts;
  std::uint64_t seed = 0;
  for (const std::string& kernel : kernel_names(ir)) {
    const Twins twins(ir, ptx, kernel);
    const int failures =
        ::testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
    for (int launch = 0; launch < (testing::is_thorough() ? 1000 : 60); ++launch) {
      PtxTrial trial(twins, ++seed);
      hold_to_the_walk(trial, counts);
      hold_to_clang(trial, counts);
      // The rest would most likely repeat a failure.
      if (::testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count() >
          failures)
        break;
    }
  }
  std::cout << counts.proved << " of " << counts.dense << " dense pointers are proved, and "
            << counts.bad_layouts << " bad layouts are flagged\n";
  EXPECT_GE(counts.proved, (GetParam() < 100 ? 0.95 : 0.90) * counts.dense);
  EXPECT_GT(counts.dense, 2000);
  EXPECT_GT(counts.bad_layouts, 2000);
  EXPECT_GT(counts.wrong, 1000);
}

INSTANTIATE_TEST_SUITE_P(Sm, NvccOracle, ::testing::Values(STRIDEGUARD_ORACLE_ARCHITECTURES),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace strideguard::oracle
