#include <gtest/gtest.h>

#include <deque>
#include <fstream>
#include <sstream>

#include <strideguard/ir/size_range.hpp>

#include "contradiction.hpp"
#include "random_kernel.hpp"
#include "random_launch.hpp"
#include "walk.hpp"

// Holds the proofs of size ranges to the walker. Each trial makes some numbers of a random launch
// vary, and gives one pointer the smallest tensor for which the range is proved. Every launch of
// the range is then walked, and must have no error when it is judged by itself. The other tensors
// are large, and the walk does not look at them.

namespace strideguard::oracle {
namespace {

class RangeTrial {
 public:
  RangeTrial(const Walker& walker, const ir::Summary& summary, std::uint64_t seed)
      : walker_(walker), summary_(summary), parameters_(walker.parameters()) {
    testing::Random random(seed);
    usual_ = random_launch(random, parameters_);
    for (int count = random.pick({1, 1, 2}); count > 0; --count)
      variables_.push_back({2, random.between(3, 6), 0});
    const auto any_variable = [&] {
      return static_cast<std::size_t>(random.between(0, std::ssize(variables_) - 1));
    };
    for (const std::int64_t blocks : usual_.grid) {
      ir::Formula& formula = grid_.emplace_back(ir::Formula{.factor = blocks});
      if (blocks == 1 || random.one_in(3)) continue;
      formula = {any_variable(), 1};
      if (random.one_in(3))
        formula = {any_variable(), random.between(1, 3), 4, random.pick({1, 2})};
      formula.less = random.one_in(4) ? 1 : 0;
    }
    std::vector<std::size_t> pointers;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const std::int64_t value = usual_.arguments[i];
      scalars_.push_back({.factor = value});
      if (parameters_[i] == ParameterKind::pointer) {
        pointers.push_back(i);
        usual_.arguments[i] = static_cast<std::int64_t>(i + 1) << 40;
      } else if (value > 0 && value < 100 && random.one_in(2)) {
        scalars_.back() = {any_variable(), random.pick<std::int64_t>({1, 1, 4, value})};
      } else if (value > 1 && value < 100) {
        pitch_ = 4 * value;
      }
    }
    if (!pointers.empty()) target_ = pointers[random.between(0, std::ssize(pointers) - 1)];
    size_.variable = any_variable();
    form_ = random.pick({Form::flat, Form::flat, Form::rows, Form::padded_rows, Form::long_rows});
    row_bytes_ = form_ == Form::rows ? pitch_ : pitch_ - random.pick({1, 4});
  }

  /// Shrinks the target as far as the proof allows. False if there is no proof at all.
  bool prove() {
    std::int64_t fails = 0;
    std::int64_t holds = form_ == Form::rows || form_ == Form::padded_rows ? 32 : 2048;
    if (!target_ || !is_proved_with(holds)) return false;
    while (holds - fails > 1) {
      const std::int64_t middle = (fails + holds) / 2;
      (is_proved_with(middle) ? holds : fails) = middle;
    }
    size_.factor = holds;
    return true;
  }

  /// Whether the proof has needed a larger tensor than the smallest.
  bool is_tight() const { return verdict_ == Verdict::safe && size_.factor > 1; }

  /// How some launch of the range refutes the proof, if one does.
  std::string refutation() {
    for (std::int64_t first = 2; first <= variables_.front().high; ++first) {
      for (std::int64_t second = 2; second <= (variables_.size() > 1 ? variables_[1].high : 2);
           ++second) {
        const ir::Launch launch = member({first, second});
        const View* view = launch.arguments[*target_].view;
        std::string why =
            contradiction({.argument = *target_, .verdict = verdict_}, view, walker_.walk(walked_));
        for (const ir::Ruling& ruling : ir::judge(summary_, launch).rulings) {
          if (why.empty() && ruling.is_error()) why = "it is judged so: " + ruling.reason;
        }
        if (why.empty()) continue;
        return why + "\nfor argument " + std::to_string(*target_) + ", " + to_string(*view) +
               ", with the grid " + ::testing::PrintToString(walked_.grid) + " and the arguments " +
               ::testing::PrintToString(walked_.arguments);
      }
    }
    return "";
  }

 private:
  enum class Form : std::uint8_t { flat, rows, padded_rows, long_rows };

  /// The formulas of a tensor's shape, and then of its strides. Its elements are bytes.
  std::vector<ir::Formula> tensor_at(std::size_t position) const {
    const ir::Formula one{.factor = 1};
    if (position != target_) return {{.factor = 1 << 24}, one};
    if (form_ == Form::flat) return {size_, one};
    if (form_ == Form::long_rows) return {{.factor = 5}, size_, size_, one};
    return {size_, {.factor = row_bytes_}, {.factor = pitch_}, one};
  }

  ir::Launch member(std::array<std::int64_t, 2> values) {
    const auto at = [&](const ir::Formula& each) {
      return each.at(each.varies() ? values[each.variable] : 0);
    };
    walked_ = usual_;
    std::ranges::transform(grid_, walked_.grid.begin(), at);
    arguments_.assign(parameters_.size(), 1.5);
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i] == ParameterKind::integer)
        arguments_[i] = walked_.arguments[i] = at(scalars_[i]);
      if (parameters_[i] != ParameterKind::pointer) continue;
      const std::vector<ir::Formula> formulas = tensor_at(i);
      Dims shape;
      Dims strides;
      for (std::size_t each = 0; each < formulas.size(); ++each)
        (2 * each < formulas.size() ? shape : strides).push_back(at(formulas[each]));
      arguments_[i] =
          views_.emplace_back(testing::paper(shape, strides, Dtype::int8, walked_.arguments[i]));
    }
    // No origin is known, so the layout of padded rows could have no proof.
    return {.grid = walked_.grid,
            .block = walked_.block,
            .arguments = arguments_,
            .wants_layouts = form_ != Form::padded_rows};
  }

  bool is_proved_with(std::int64_t factor) {
    size_.factor = factor;
    ir::SizeRange range{variables_, grid_, {}};
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      range.starts.push_back(range.formulas.size());
      if (parameters_[i] == ParameterKind::integer) range.formulas.push_back(scalars_[i]);
      if (parameters_[i] == ParameterKind::pointer)
        std::ranges::copy(tensor_at(i), std::back_inserter(range.formulas));
    }
    const auto all = ir::judge_throughout(summary_, member({2, 2}), range);
    if (all) verdict_ = std::ranges::find(all->rulings, *target_, &ir::Ruling::argument)->verdict;
    return all.has_value();
  }

  const Walker& walker_;
  const ir::Summary& summary_;
  std::vector<ParameterKind> parameters_;
  WalkedLaunch usual_;
  std::vector<ir::SizeRange::Variable> variables_;
  std::vector<ir::Formula> grid_;
  std::vector<ir::Formula> scalars_;  ///< For each parameter.
  std::optional<std::size_t> target_;
  ir::Formula size_;
  Verdict verdict_ = Verdict::safe;  ///< The target's, in the last range that was proved.
  Form form_ = Form::flat;
  std::int64_t pitch_ = 32;
  std::int64_t row_bytes_ = 0;

  WalkedLaunch walked_;
  std::deque<View> views_;
  std::vector<Argument> arguments_;
};

/// The number of trials whose proof was tight.
int hold_ranges_to_walks(const std::string& text, const std::string& kernel,
                         std::uint64_t first_seed, int trials) {
  const Walker walker(text, kernel);
  const ir::Summary summary = ir::summarize(text, kernel);
  int tight = 0;
  for (std::uint64_t seed = first_seed; seed < first_seed + trials; ++seed) {
    RangeTrial trial(walker, summary, seed);
    if (!trial.prove()) continue;
    tight += trial.is_tight() ? 1 : 0;
    const std::string why = trial.refutation();
    if (why.empty()) continue;
    ADD_FAILURE() << kernel << ", trial " << seed << " is proved, but " << why;
    break;
  }
  return tight;
}

int thoroughly(int count) { return testing::is_thorough() ? 20 * count : count; }

TEST(Oracle, NeverContradictsARangeOnACompiledKernel) {
  for (const std::string file : {"rolled.ll", "unrolled.ll"}) {
    const std::string text =
        (std::ostringstream() << std::ifstream(STRIDEGUARD_ORACLE_IR_DIR "/" + file).rdbuf()).str();
    int tight = 0;
    std::uint64_t first_seed = 0;
    for (const std::string& kernel : kernel_names(text))
      tight += hold_ranges_to_walks(text, kernel, first_seed += 1 << 20, thoroughly(30));
    EXPECT_GT(tight, thoroughly(300));
  }
}

TEST(Oracle, NeverContradictsARangeOnARandomKernel) {
  constexpr int trials = 6;
  int tight = 0;
  for (int seed = 0; seed < thoroughly(600) && !HasFailure(); ++seed)
    tight +=
        hold_ranges_to_walks(random_kernel(seed), "random", std::uint64_t{trials} * seed, trials);
  EXPECT_GT(tight, thoroughly(100));
}

}  // namespace
}  // namespace strideguard::oracle
