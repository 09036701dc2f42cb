#include "written_ir.hpp"

// The registers of a cluster. The oracle counts the blocks off into clusters, one by one.

namespace strideguard::ir {
namespace {

constexpr std::string_view store_at_i = R"(
  %q = getelementptr i8, ptr addrspace(1) %p, i32 %i
  store i8 0, ptr addrspace(1) %q)";

TEST(Clusters, EachRegisterIsWrittenInTheBlocksId) {
  constexpr int size = 4;
  constexpr int clusters = 3;
  constexpr Node grid_x{.op = Op::grid_size, .bits = 32};
  for (int block = 0, cluster = 0; cluster < clusters; ++cluster) {
    for (int rank = 0; rank < size; ++rank, ++block) {
      for (const auto& [name, expected] :
           std::initializer_list<std::pair<std::string, int>>{{"clusterid.x", cluster},
                                                              {"nclusterid.x", clusters},
                                                              {"cluster_ctaid.x", rank},
                                                              {"cluster_ctaid.y", 0},
                                                              {"cluster_nctaid.x", size},
                                                              {"cluster_ctarank", rank},
                                                              {"cluster_nctarank", size}}) {
        std::string intrinsic = name;
        std::ranges::replace(intrinsic, '_', '.');
        const std::string by_call =
            detail::concat("%i = call i32 @llvm.nvvm.read.ptx.sreg.", intrinsic, "()", store_at_i);
        const std::string by_ptx =
            detail::concat("%i = call i32 asm \"mov.u32 $0, %", name, ";\", \"=r\"()", store_at_i);
        for (Summary summary : {summarize(triton_ir(by_call, R"("nvvm.cluster_dim"="4")")),
                                summarize(triton_ir(by_ptx), {}, size)}) {
          EXPECT_EQ(summary.blocks_per_program, size);
          EXPECT_EQ(value_at(summary.expressions, summary.accesses.at(0).offset,
                             {{block_x, block}, {grid_x, size * clusters}}),
                    expected)
              << name << " of block " << block;
        }
      }
    }
  }
}

TEST(Clusters, ACudaLaunchMayChooseItsOwn) {
  const auto cuda = [](std::string_view attributes) {
    return summarize(detail::concat("define ptx_kernel void @k(ptr addrspace(1) %p) ", attributes,
                                    " {\n%i = call i32 @llvm.nvvm.read.ptx.sreg.cluster.ctarank()",
                                    store_at_i, "\nret void }"));
  };
  const Summary open = cuda("");
  EXPECT_TRUE(open.expressions.is_open(open.accesses.at(0).offset));
  const Summary fixed = cuda(R"("nvvm.cluster_dim"="2,3,1")");
  EXPECT_EQ(fixed.blocks_per_program, 1);
  EXPECT_EQ(judge(fixed, HeldLaunch({4, 6}, {1}, {dense({6}, Dtype::uint8)})).verdict,
            Verdict::safe);
  EXPECT_EQ(judge(fixed, HeldLaunch({4, 6}, {1}, {dense({5}, Dtype::uint8)})).verdict,
            Verdict::wrong);
}

TEST(Clusters, RefusesAShapeThatNoLaunchHas) {
  EXPECT_THROW(summarize(triton_ir(""), {}, 0), InvalidArgument);
  EXPECT_THROW(summarize(triton_ir("", R"("nvvm.cluster_dim"="two")")), UnreadableIr);
  EXPECT_THROW(summarize(triton_ir("", R"("nvvm.cluster_dim"="2,2,1")")), UnreadableIr);
}

}  // namespace
}  // namespace strideguard::ir
