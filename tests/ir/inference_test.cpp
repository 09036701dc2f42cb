#include <strideguard/contract_file.hpp>
#include <strideguard/ir/inference.hpp>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;

std::vector<std::string> names_in(const std::string& name) {
  std::vector<std::string> names;
  for (const Formal& formal : kernel(name).parameters) names.push_back(formal.name);
  return names;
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
