#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>

#include <strideguard/ir/judge.hpp>

#include "contradiction.hpp"
#include "random_kernel.hpp"
#include "random_launch.hpp"
#include "walk.hpp"

// STRIDEGUARD_ORACLE_SCALE multiplies the number of seeds, and STRIDEGUARD_ORACLE_COUNTS prints
// each kernel's verdicts.

namespace strideguard::oracle {
namespace {

using testing::Random;

int scaled(int seeds) {
  const char* scale = std::getenv("STRIDEGUARD_ORACLE_SCALE");
  if (scale != nullptr) return seeds * std::stoi(scale);
  return testing::is_thorough() ? seeds * 20 : seeds;
}

/// The verdicts on pointers that some thread used, in launches that were walked to the end.
struct Tally {
  std::map<Verdict, int> rulings;
  int launches = 0;
  int unfinished = 0;

  double share(Verdict verdict) {
    int all = 0;
    for (const auto& [each, count] : rulings) all += count;
    return static_cast<double>(rulings[verdict]) / all;
  }

  void add(const Tally& other) {
    for (const auto& [verdict, count] : other.rulings) rulings[verdict] += count;
    launches += other.launches;
    unfinished += other.unfinished;
  }

  void print_if_asked(const std::string& name) {
    if (std::getenv("STRIDEGUARD_ORACLE_COUNTS") == nullptr) return;
    std::cout << std::setw(28) << name;
    for (const Verdict each :
         {Verdict::safe, Verdict::undecided, Verdict::suspect, Verdict::wrong}) {
      std::cout << std::setw(7) << rulings[each] << ' ' << to_string(each);
    }
    std::cout << std::setw(7) << unfinished << " unfinished\n";
  }
};

/// One seeded launch, walked and then given views.
class Trial {
 public:
  Trial(const Walker& walker, std::uint64_t seed) {
    Random random(seed);
    const std::vector<ParameterKind> parameters = walker.parameters();
    launch_ = random_launch(random, parameters);
    walk_ = walker.walk(launch_);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      Argument& argument = arguments_.emplace_back();
      if (parameters[i] == ParameterKind::other) argument = 1.5;
      // What is ruled without knowing a scalar must hold for the value that it had.
      if (parameters[i] == ParameterKind::integer && !random.one_in(30)) {
        argument = launch_.arguments[i];
      }
      if (parameters[i] == ParameterKind::pointer && launch_.arguments[i] != 0) {
        argument = views_.emplace_back(random_view_near(random, launch_, walk_, i));
      }
    }
  }

  /// Says how the first ruling that the walk refutes is refuted, if there is one.
  std::string judge(const ir::Summary& summary, Tally& tally) const {
    const ir::Judgement judgement = ir::judge(summary, {launch_.grid, launch_.block, arguments_});
    ++tally.launches;
    if (!walk_.is_complete()) ++tally.unfinished;
    for (const ir::Ruling& ruling : judgement.rulings) {
      if (walk_.is_complete() && is_used(ruling.argument)) ++tally.rulings[ruling.verdict];
      const std::string why = contradiction(ruling, arguments_.at(ruling.argument).view, walk_);
      if (!why.empty()) return describe(ruling, why);
    }
    return "";
  }

 private:
  bool is_used(std::size_t pointer) const {
    return std::ranges::find(walk_.touches, pointer, &Touch::pointer) != walk_.touches.end();
  }

  std::string describe(const ir::Ruling& ruling, const std::string& why) const {
    std::ostringstream text;
    text << "argument " << ruling.argument << " is ruled " << to_string(ruling.verdict) << " ("
         << ruling.reason << ")\nbut " << why << "\ngrid " << ::testing::PrintToString(launch_.grid)
         << ", block " << ::testing::PrintToString(launch_.block);
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      text << "\n  " << i << ": " << launch_.arguments[i];
      if (arguments_[i].kind == Argument::Kind::absent) text << ", absent";
      if (arguments_[i].view != nullptr) text << ", " << to_string(arguments_[i]);
    }
    return text.str();
  }

  WalkedLaunch launch_;
  Walk walk_;
  std::deque<View> views_;  // A deque, since the arguments refer to them.
  std::vector<Argument> arguments_;
};

/// Stops at the first contradiction, as the rest would most likely repeat it.
::testing::AssertionResult is_never_contradicted(const std::string& text, const std::string& kernel,
                                                 std::uint64_t first_seed, int launches,
                                                 Tally& tally) {
  const Walker walker(text, kernel);
  const ir::Summary summary = ir::summarize(text, kernel);
  for (std::uint64_t seed = first_seed; seed < first_seed + launches; ++seed) {
    const std::string why = Trial(walker, seed).judge(summary, tally);
    if (why.empty()) continue;
    return ::testing::AssertionFailure() << kernel << ", launch " << seed << ": " << why;
  }
  return ::testing::AssertionSuccess();
}

void expect_compiled_kernels_to_hold(const std::string& file) {
  std::ostringstream contents;
  contents << std::ifstream(STRIDEGUARD_ORACLE_IR_DIR "/" + file).rdbuf();
  const std::string text = contents.str();
  const std::vector<std::string> kernels = kernel_names(text);
  ASSERT_GE(kernels.size(), 50U);

  Tally total;
  std::uint64_t first_seed = 0;
  for (const std::string& kernel : kernels) {
    Tally tally;
    first_seed += std::uint64_t{1} << 32;
    EXPECT_TRUE(is_never_contradicted(text, kernel, first_seed, scaled(200), tally));
    EXPECT_LT(tally.unfinished, tally.launches / 2 + 1) << kernel;
    tally.print_if_asked(kernel);
    total.add(tally);
  }
  total.print_if_asked("all");
  EXPECT_GT(total.share(Verdict::safe), 0.4);
  EXPECT_GT(total.share(Verdict::wrong), 0.25);
}

TEST(Oracle, NeverContradictsARulingOnPlainLoops) { expect_compiled_kernels_to_hold("rolled.ll"); }

TEST(Oracle, NeverContradictsARulingOnUnrolledLoops) {
  expect_compiled_kernels_to_hold("unrolled.ll");
}

TEST(Oracle, NeverContradictsARulingOnARandomKernel) {
  constexpr int launches = 8;
  Tally tally;
  int contradicted = 0;
  for (int seed = 0; seed < scaled(2000) && contradicted < 5; ++seed) {
    const std::string text = random_kernel(seed);
    const auto holds =
        is_never_contradicted(text, "random", std::uint64_t{launches} * seed, launches, tally);
    EXPECT_TRUE(holds) << "kernel " << seed << ":\n" << text;
    if (!holds) ++contradicted;
  }
  tally.print_if_asked("random");
  EXPECT_LT(tally.unfinished, tally.launches / 4);
  EXPECT_GT(tally.share(Verdict::safe), 0.25);
  EXPECT_GT(tally.share(Verdict::wrong), 0.25);
}

}  // namespace
}  // namespace strideguard::oracle
