#include <strideguard/contract_file.hpp>
#include <strideguard/ir/inference.hpp>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;
using Kind = Layout::Kind;

std::vector<std::string> names_in(const std::string& name) {
  std::vector<std::string> names;
  for (const Formal& formal : kernel(name).parameters) names.push_back(formal.name);
  return names;
}

LaunchContract planned(const std::string& name, Triple grid, Triple block,
                       std::initializer_list<Argument> arguments,
                       const std::vector<std::string>& waived = {}) {
  return launch_contract(kernel(name), launch_of(grid, block, arguments), names_in(name), waived);
}

/// "x; pitch = x.0": what is copied, and the strides that are replaced.
std::string outline(const LaunchContract& repair) {
  std::string text = repair.obstacle;
  for (const Parameter& each : repair.parameters) {
    const bool is_copied = each.is_tensor() && each.layout.kind == Kind::contiguous;
    if (is_copied || each.role == Role::stride)
      text.append(text.empty() ? "" : "; ").append(each.name);
    if (each.role == Role::stride)
      text.append(" = ").append(each.of[0]).append(".").append(std::to_string(each.axis));
  }
  return text;
}

TEST(InferredRepair, CopiesOnlyWhatIsFlagged) {
  const View plain = dense({64, 8});
  const LaunchContract repair = planned("add", {2}, {256}, {plain, transposed(64, 8), plain, 512});
  EXPECT_EQ(outline(repair), "y");
  EXPECT_TRUE(repair.clears_constants);
  EXPECT_EQ(
      outline(planned("add", {2}, {256}, {third(64, 8), transposed(64, 8), plain, 512}, {"x"})),
      "y");
}

TEST(InferredRepair, ReplacesTheStrideOfACopy) {
  const View stepped = dense({50, 192}).sliced(1, 0, 192, 2);
  EXPECT_EQ(outline(planned("copy_rows", {50}, {64}, {stepped, dense({50, 96}), 192, 96})),
            "x; pitch = x.0");
  EXPECT_EQ(outline(planned("copy_rows", {50}, {64}, {transposed(50, 96), dense({50, 96}), 1, 96})),
            "x; pitch = x.0");
}

TEST(InferredRepair, FindsTheAxisAmongEqualStrides) {
  EXPECT_EQ(outline(planned("copy_rows", {32}, {32},
                            {dense({}).expanded({32, 32}), dense({32, 32}), 0, 32})),
            "x; pitch = x.0");
}

TEST(InferredRepair, CopiesTheTensorWhoseStrideAnotherBorrows) {
  EXPECT_EQ(
      outline(planned("double_with_one_pitch", {9}, {32}, {third(9, 20), dense({9, 20}), 60, 20})),
      "x; pitch = x.0");
  EXPECT_THAT(
      planned("double_with_one_pitch", {9}, {32}, {third(9, 20), dense({9, 19}), 60, 20}).obstacle,
      HasSubstr("out would be wrong"));
}

TEST(InferredRepair, IsRefusedIfAStrideIsCompiledIn) {
  const View stepped = dense({9, 96}).sliced(1, 0, 96, 3);
  EXPECT_THAT(planned("fixed_pitch", {9}, {32}, {stepped, dense({9, 32})}).obstacle,
              HasSubstr("even with the copies, x would be wrong"));
  // Three rows fit in the copy, and are the wrong ones.
  EXPECT_FALSE(planned("fixed_pitch", {3}, {32}, {stepped, dense({3, 32})}).clears_constants);
}

TEST(InferredRepair, TrustsNoIntegerAfterAnAmbiguousRuling) {
  const LaunchContract repair =
      planned("dense_rows", {64}, {64}, {transposed(64, 64), dense({64, 64}), 64});
  EXPECT_FALSE(repair.clears_constants);
  EXPECT_EQ(repair.parameters[2].role, Role::undeclared);
}

TEST(InferredRepair, TrustsNoIntegerIfTheKernelMayFollowMemory) {
  const View x = transposed(3, 40);
  const LaunchContract repair = planned("add_index", {1}, {128}, {x, x, 120});
  EXPECT_FALSE(repair.clears_constants);
  EXPECT_EQ(repair.parameters[2].role, Role::undeclared);
}

TEST(InferredRepair, IsRefusedIfAnOffsetMayComeFromTheStrides) {
  const View stepped = dense({3, 5, 12}).sliced(2, 0, 12, 2);
  EXPECT_THAT(planned("from_offset", {3}, {6}, {stepped, dense({18}), 60, 24}).obstacle,
              HasSubstr("offset is an offset into x"));
  EXPECT_EQ(outline(planned("from_offset", {3}, {6}, {stepped, dense({18}), 60, 0})),
            "x; pitch = x.0");
}

TEST(InferredRepair, NeverStagesWhatOtherWorkMayShare) {
  const View stepped = dense({64}).sliced(0, 0, 64, 2);
  EXPECT_THAT(planned("atomic_sum", {1}, {32}, {dense({32}), stepped}).obstacle,
              HasSubstr("total is written atomically"));
  EXPECT_THAT(
      planned("scatter", {1}, {32}, {dense({32}), dense({32}, Dtype::int32), stepped}).obstacle,
      HasSubstr("out is written atomically or through loaded"));
}

TEST(InferredRepair, AlignsACopyAndCannotMendASize) {
  const LaunchContract repair =
      planned("by_fours", {1}, {32}, {dense({65}).sliced(0, 1, 65), dense({64}), 64});
  EXPECT_EQ(outline(repair), "x");
  EXPECT_EQ(repair.parameters[0].align, 16);
  EXPECT_EQ(planned("add", {1}, {32}, {dense({8}), dense({9}), dense({9}), 9}).obstacle,
            "no tensor's layout is the cause");
}

std::string contract_of(const std::string& name) {
  return detail::contract_text(infer_contract(kernel(name), names_in(name)));
}

TEST(InferredContract, HasRolesLayoutsAndStrides) {
  EXPECT_EQ(contract_of("copy_rows"), R"({"version": 1, "kernel": "copy_rows", "args": [
  {"name": "x", "role": "in", "layout": "rows", "align": 4, "index_bits": 32},
  {"name": "out", "role": "out", "layout": "contiguous", "align": 4, "index_bits": 32},
  {"name": "pitch", "role": "stride", "of": "x", "axis": -2},
  {"name": "cols", "role": "scalar"}
]}
)");
  EXPECT_THAT(contract_of("tiles"),
              HasSubstr(R"({"name": "col_stride", "role": "stride", "of": "x", "axis": 1})"));
  EXPECT_THAT(contract_of("double_with_one_pitch"), HasSubstr(R"("of": ["x","out"])"));
  EXPECT_THAT(contract_of("atomic_sum"),
              HasSubstr(R"("role": "inout", "layout": "contiguous", "align": 4, "shared": true)"));
  EXPECT_THAT(contract_of("by_fours"), HasSubstr(R"("align": 16)"));
  EXPECT_THAT(contract_of("optional_bias"), HasSubstr(R"("optional": true)"));
  EXPECT_THAT(contract_of("hands_on"), HasSubstr(R"({"name": "x", "role": "inout")"));
}

TEST(ContractText, KeepsEveryKey) {
  const std::string text = R"({"version": 1, "kernel": "k\u00e9\"", "args": [
  {"name": "x", "role": "in", "dtype": "T", "shape": ["...","n + 1"], "layout": "dense_from", "axis": 1, "pitch_align": 16, "memory": ["peer","host"], "broadcast": true},
  {"name": "y", "role": "inout", "dtype": ["float32","float64"], "layout": "strided", "may_alias": ["x"], "policy": "copy", "shared": true, "convert": true},
  {"name": "z", "role": "out", "dtype": {"promote":["x","y"]}, "layout": "contiguous", "optional": true, "overwrites": true},
  {"name": "n", "role": "size", "of": "y", "axis": 0},
  {"name": "pitch", "role": "stride", "of": "y", "axis": -2, "scale": 4}
]}
)";
  EXPECT_EQ(detail::contract_text(parse_contract(text)), text);
}

}  // namespace
}  // namespace strideguard::ir
