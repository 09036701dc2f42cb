#include "written_ir.hpp"

// Copies through TMA descriptors. tests/python/test_reader.py has those that Triton itself writes.

namespace strideguard::ir {
namespace {

std::string edit(std::string_view field, std::string_view operands, std::string_view value) {
  return detail::concat("call void asm \"tensormap.replace.tile.", field, ".shared::cta.b1024.",
                        value.starts_with("i32") ? "b32" : "b64", " [$0], ", operands,
                        ";\", \"l,r\"(ptr addrspace(3) @global_smem, ", value, ")\n");
}

std::string tile_copy(std::string_view ptx, std::string_view descriptor = "addrspace(1) %scratch") {
  return detail::concat("call void asm \"", ptx, "\", \"l\"(ptr ", descriptor, ")\n");
}

/// A kernel that describes `%p` as 10 rows of 12 floats, `%n` floats apart, with a box of 4 by 8.
/// It makes the `edits` before it publishes that, and then runs `rest`.
Summary described(std::string_view rest, std::string_view edits = "") {
  return summarize(triton_ir(detail::concat(
      "%wide = sext i32 %n to i64\n%bytes = shl i64 %wide, 2\n"
      "store i32 0, ptr addrspace(3) @global_smem\n",
      edit("global_address", "$1", "ptr addrspace(1) %p"), edit("rank", "$1", "i32 1"),
      edit("box_dim", "0, $1", "i32 8"), edit("box_dim", "1, $1", "i32 4"),
      edit("global_dim", "0, $1", "i32 12"), edit("global_dim", "1, $1", "i32 10"),
      edit("global_stride", "0, $1", "i64 %bytes"), edit("element_stride", "0, $1", "i32 1"),
      edit("element_stride", "1, $1", "i32 1"), edit("elemtype", "$1", "i32 7"), edits,
      R"(call void asm "tensormap.cp_fenceproxy.global.shared::cta [$0], [$1], 0x80;", "l,l"(ptr addrspace(1) %scratch, ptr addrspace(3) @global_smem))",
      "\n", rest)));
}

std::string load_at(int row, int column) {
  return tile_copy(detail::concat("cp.async.bulk.tensor.2d.shared::cta.global [s], [$0, {", column,
                                  ", ", row, "}], [b];"));
}

Verdict on_floats_apart(const Summary& summary, std::int64_t count, std::int64_t pitch = 16) {
  return judge(summary, HeldLaunch({1}, {128}, {dense({count}), pitch})).verdict;
}

TEST(Descriptors, ACopyTouchesThePartOfItsBoxThatIsInsideTheSizes) {
  for (const int row : {-4, -2, 0, 5, 8, 10}) {
    for (const int column : {-8, -4, 0, 8, 12}) {
      SCOPED_TRACE(detail::concat(row, ", ", column));
      int needed = 0;
      for (int i = std::max(row, 0); i < std::min(row + 4, 10); ++i) {
        for (int j = std::max(column, 0); j < std::min(column + 8, 12); ++j)
          needed = 16 * i + j + 1;
      }
      const Summary summary = described(load_at(row, column));
      EXPECT_EQ(on_floats_apart(summary, std::max(needed, 1)), Verdict::safe);
      if (needed == 0) continue;
      EXPECT_EQ(on_floats_apart(summary, needed - 1), Verdict::wrong);
    }
  }
}

TEST(Descriptors, TheBaseIsFollowedAndTheStrideOnlyAddresses) {
  const Summary summary = described(load_at(0, 0));
  EXPECT_FALSE(summary.has_hidden_pointers || summary.parameters[0].is_written);
  EXPECT_TRUE(summary.parameters[1].only_addresses);
  EXPECT_FALSE(
      described(load_at(0, 0), edit("global_dim", "0, $1", "i32 %n")).parameters[1].only_addresses);
  for (const auto& [opcode, kind] :
       {std::pair("cp", Access::Kind::store), {"cp.reduce", Access::Kind::atomic}}) {
    const std::string ptx =
        detail::concat(opcode, ".async.bulk.tensor.2d.global.shared::cta [$0, {0, 0}], [s];");
    EXPECT_EQ(described(tile_copy(ptx)).accesses.at(0).kind, kind);
  }
}

TEST(Descriptors, AStrideMustBeAMultipleOf16Bytes) {
  EXPECT_EQ(on_floats_apart(described(load_at(0, 0)), 999, 12), Verdict::safe);
  EXPECT_EQ(on_floats_apart(described(load_at(0, 0)), 999, 13), Verdict::wrong);
}

TEST(Descriptors, TheBaseEscapesIfAnyUseIsNotUnderstood) {
  const std::string load = load_at(0, 0);
  for (const Summary& summary :
       {described(load + tile_copy("cp.async.bulk.tensor.2d.tile::gather4.shared::cta.global [s], "
                                   "[$0, {0, 1, 2, 3, 4}], [b];")),
        described(load + "store ptr addrspace(1) %scratch, ptr addrspace(1) %profile"),
        described(load + tile_copy("tensormap.replace.tile.rank.global.b1024.b32 [$0], 2;")),
        described(load, edit("element_stride", "1, $1", "i32 2")),
        described(load, edit("box_dim", "1, $1", "i32 %n")),
        described(load, edit("global_dim", "1, $1", "i32 1073741824")),
        described(load, edit("elemtype", "$1", "i32 13"))}) {
    EXPECT_NE(summary.parameters[0].escape, "");
    EXPECT_FALSE(summary.parameters[1].only_addresses);
    EXPECT_EQ(on_floats_apart(summary, 999), Verdict::undecided);
  }
}

TEST(Descriptors, OneThatIsAParameterIsHiddenButLoadsNoPointer) {
  for (const auto& [name, loads_pointers] : {std::pair("%own", false), {"%in_memory", true}}) {
    const Summary summary = summarize(detail::concat(
        "define ptx_kernel void @k(ptr byval([128 x i8]) %own, ptr %in_memory) {\n",
        tile_copy("cp.async.bulk.tensor.1d.shared::cta.global [s], [$0, {0}], [b];", name),
        "ret void }"));
    EXPECT_TRUE(summary.has_hidden_pointers);
    EXPECT_EQ(summary.loads_pointers, loads_pointers);
  }
}

}  // namespace
}  // namespace strideguard::ir
