#include <strideguard/contract_file.hpp>
#include <strideguard/ir/inference.hpp>
#include <strideguard/validate.hpp>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;

std::vector<std::string> names_in(const std::string& name) {
  std::vector<std::string> names;
  for (const Formal& formal : kernel(name).parameters) names.push_back(formal.name);
  return names;
}

/// The draft for a kernel whose parameters have these origins. The rest are unknown.
Contract draft_of(const std::string& name, const std::map<std::size_t, Origin>& stated = {}) {
  std::vector<Origin> origins(kernel(name).parameters.size());
  for (const auto& [position, origin] : stated) origins[position] = origin;
  return infer_contract(kernel(name), names_in(name), origins);
}

std::string contract_of(const std::string& name, const std::map<std::size_t, Origin>& stated = {}) {
  return detail::contract_text(draft_of(name, stated));
}

TEST(InferredContract, HasRolesLayoutsAndStrides) {
  EXPECT_EQ(contract_of("copy_rows", {{2, stride(0, -2).origin}, {3, literal(0).origin}}),
            R"({"version": 1, "kernel": "copy_rows", "args": [
  {"name": "x", "role": "in", "layout": "rows", "align": 4, "index_bits": 32},
  {"name": "out", "role": "out", "layout": "contiguous", "align": 4, "index_bits": 32, "may_alias": ["x"]},
  {"name": "pitch", "role": "stride", "of": "x", "axis": -2},
  {"name": "cols", "role": "scalar"}
]}
)");
  EXPECT_THAT(contract_of("double_with_one_pitch", {{2, stride(0, 0).origin}}),
              HasSubstr(R"("of": ["x","out"], "axis": 0)"));
  EXPECT_THAT(contract_of("atomic_sum"), HasSubstr(R"("shared": true)"));
  EXPECT_THAT(contract_of("by_fours"), HasSubstr(R"("align": 16)"));
  EXPECT_THAT(contract_of("optional_bias"), HasSubstr(R"("optional": true)"));
  EXPECT_THAT(contract_of("hands_on"), HasSubstr(R"({"name": "x", "role": "inout")"));
}

TEST(InferredContract, GuessesNoAxisAndNoWidthOfOffsets) {
  const Contract draft = draft_of("tiles");
  EXPECT_EQ(draft.parameters()[0].index_bits, Parameter().index_bits);
  EXPECT_EQ(draft.parameters()[2].role, Role::undeclared);
  EXPECT_EQ(draft.parameters()[3].role, Role::undeclared);
}

TEST(InferredContract, CallsNoIntegerAScalarThatMayBeAStride) {
  // The kernel also compares this one.
  EXPECT_EQ(draft_of("dense_rows").parameters()[2].role, Role::undeclared);
  EXPECT_EQ(draft_of("dense_rows", {{2, stride(0, 0).origin}}).parameters()[2].role, Role::stride);
  EXPECT_EQ(draft_of("noisy").parameters()[1].role, Role::scalar);
}

TEST(InferredContract, RefusesNoLaunchThatTheJudgeCallsSafe) {
  const auto holds = [](const std::string& name, Triple grid, Triple block,
                        std::initializer_list<Given> given) {
    const HeldLaunch launch(grid, block, given);
    ASSERT_EQ(judge(kernel(name), launch).verdict, Verdict::safe) << name;
    const std::vector<Origin> unknown(given.size());
    for (const std::span<const Origin> origins : {launch.origins, std::span(unknown)}) {
      const Contract draft = infer_contract(kernel(name), names_in(name), origins);
      for (const Finding& finding : validate(draft, launch.arguments, Device::host()))
        EXPECT_NE(finding.severity, Severity::error) << name << ": " << finding.message;
    }
  };
  const auto elsewhere = [](const View& view) {
    return View(reinterpret_cast<void*>(std::uintptr_t{1} << 42), view.dtype(), view.shape(),
                view.strides(), view.device());
  };
  const View turned = transposed(64, 16);
  const View out = elsewhere(dense({50, 96}));
  holds("add", {4}, {256}, {turned, turned, elsewhere(turned), 1024});
  holds("add", {4}, {256}, {dense({1024}), dense({4, 256}), dense({1024}), 1024});
  holds("by_fours", {1}, {256}, {turned, elsewhere(turned), 1024});
  holds("by_fours_if_aligned", {1}, {256},
        {dense({2000}).sliced(0, 1, 1025), elsewhere(dense({256}))});
  holds("optional_bias", {1}, {32}, {Argument(), dense({32})});
  holds("copy_rows", {50}, {64}, {third(50, 96), out, stride(0, 0), 96});
  holds("copy_rows", {50}, {64}, {dense({96}).expanded({50, 96}), out, stride(0, 0), 96});
  holds("copy_rows", {5}, {64}, {dense({5, 20, 96}).sliced(1, 0, 10), out, stride(0, 0), 960});
  holds("tiles", {3, 7}, {32, 10}, {transposed(50, 96), out, stride(0, 0), stride(0, 1), 50, 96});
  holds("tiles", {3, 7}, {32, 10},
        {dense({50, 1 << 28}).sliced(1, 0, 96), out, stride(0, 0), stride(0, 1), 50, 96});
  holds("div_mod", {40}, {128}, {third(50, 96), dense({96}), out, stride(0, 0), 96, 4800});
  holds("double_in_place", {7}, {256}, {third(50, 70), stride(0, 0), 70, 3500});
  holds("atomic_sum", {4}, {32}, {dense({128}), elsewhere(dense({32}))});
}

TEST(ContractText, KeepsEveryKey) {
  const std::string text = R"({"version": 1, "kernel": "k\u00e9\"", "args": [
  {"name": "x", "role": "in", "dtype": "T", "shape": ["...","n + 1"], "layout": "dense_from", "axis": 1, "pitch_align": 16, "memory": ["peer","host"], "broadcast": true},
  {"name": "y", "role": "inout", "dtype": ["float32","float64"], "layout": "strided", "may_alias": ["x"], "policy": "copy", "shared": true, "convert": true},
  {"name": "z", "role": "out", "dtype": {"promote":["x","y"]}, "layout": "contiguous", "optional": true, "overwrites": true},
  {"name": "w", "role": "in", "same_shape": "x", "layout": "contiguous"},
  {"name": "n", "role": "size", "of": "y", "axis": 0},
  {"name": "all", "role": "size", "of": "y", "count": true},
  {"name": "rows", "role": "size", "of": "y", "count": true, "axis": -1},
  {"name": "pitch", "role": "stride", "of": "y", "axis": -2, "scale": 4}
]}
)";
  EXPECT_EQ(detail::contract_text(parse_contract(text)), text);
}

}  // namespace
}  // namespace strideguard::ir
