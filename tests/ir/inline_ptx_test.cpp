#include "written_ir.hpp"

// Inline PTX in many spellings. The expected sizes are worked out from PTX's manual.

namespace strideguard::ir {
namespace {

/// A kernel with this PTX, in which $0 points 32 bytes further on for each thread, $1 is the
/// thread's id and $2 is the immediate 16. `after` is IR that follows it.
Summary with_ptx(std::string_view ptx, std::string_view after = "") {
  return summarize(detail::concat(R"(define ptx_kernel void @k(ptr %p) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %q = getelementptr [32 x i8], ptr %p, i32 %t
  call void asm sideeffect ")",
                                  ptx, R"(", "l,r,n,~{memory}"(ptr %q, i32 %t, i32 16)
  )",
                                  after, "\n  ret void\n}"));
}

Verdict on_bytes(const Summary& summary, std::int64_t count) {
  return judge(summary, HeldLaunch({1}, {4}, {dense({count}, Dtype::uint8)})).verdict;
}

/// Expects four threads to need exactly so many bytes.
void expect_need(const Summary& summary, std::int64_t bytes) {
  EXPECT_EQ(on_bytes(summary, bytes), Verdict::safe);
  EXPECT_EQ(on_bytes(summary, bytes - 1), Verdict::wrong);
}

TEST(InlinePtx, KnowsTheKindAndWidthOfEachFamily) {
  using enum Access::Kind;
  for (const auto& [ptx, kind, width] :
       std::initializer_list<std::tuple<const char*, Access::Kind, int>>{
           {"ld.relaxed.gpu.L1::evict_last.v2.u16 {a, b}, [$0];", load, 4},
           {"ldu .global .f64 a, [$0];", load, 8},
           {"st.global.v8.b32 [$0], {a, a, a, a, a, a, a, a};", store, 32},
           {"st.global.b$2 [$0], a;", store, 2},
           {"atom.global.exch.b128 a, [$0], b;", atomic, 16},
           {"red.global.add.noftz.v2.f16x2 [$0], {a, b};", atomic, 8},
           {"st.async.mmio.release.sys.global.u64 [$0], a;", store, 8},
           {"multimem.ld_reduce.global.add.acc::f32.v4.bf16x2 {a, b, c, d}, [$0];", load, 16},
           {"multimem.st.global.v2.f32 [$0], {a, b};", store, 8},
           {"multimem.red.global.add.u32 [$0], 1;", atomic, 4},
           {"cp.async.ca.shared.global [s], [$0], 8;", load, 8},
           {"cp.async.cg.shared.global.L2::cache_hint [s], [$0], $2, policy;", load, 16},
           {"cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [s], [$0], 48, [b];",
            load, 48},
           {"cp.async.bulk.global.shared::cta.bulk_group [$0], [s], 2 * $2;", store, 32},
           {"cp.reduce.async.bulk.global.shared::cta.bulk_group.max.s32 [$0], [s], 64;", atomic,
            64}}) {
    SCOPED_TRACE(ptx);
    const Summary summary = with_ptx(ptx);
    ASSERT_EQ(summary.accesses.size(), 1);
    EXPECT_EQ(summary.accesses[0].kind, kind);
    expect_need(summary, 96 + width);
  }
}

TEST(InlinePtx, ReadsAnAddressHoweverItIsSpelt) {
  for (const char* ptx : {
           "st.b8 [$0+16], 0",
           "st.b8 [ ${0} + 0x10U ], 0;",
           "st.b8 [$0+020], 0;",
           "st.b8 [$0+$2], 0;",
           "st.b8 [$0 + 3 * $2 + -32], 0;",
           R"(st.b8\0A[$0\0A+\0A16],\0A0;)",
           R"(// st.b8 [$0+99], 0;\0Ast.b8 [$0 /* ; + 50 */ + 16], 0;)",
           "ld_done: $$L${:uid}: st.b8 [$0+16], 0;",
           R"(.pragma \22a;b\22; st.b8 [$0+16], 0;)",
           "prefetch.global.L2 [$0+4096]; st.b8 [$0+16], 0;",
           "{ .reg .b64 a<2>; add.s64 a0, $0, 9; cvta.to.global.u64 a1, a0; st.b8 [a1+7], 0; }",
           ("{ .reg .b64 a; .reg .b32 i; mov.u32 i, %tid.x; mad.wide.s32 a, i, 5, $0; st.b8 [a+1], "
            "0; }"),
           ("{ .reg .b64 a; .reg .pred q; mov.b64 a, $0; setp.eq.u32 q, $1, 3; @q add.u64 a, a, "
            "16; "
            "st.b8 [a], 0; }"),
       }) {
    SCOPED_TRACE(ptx);
    expect_need(with_ptx(ptx), 96 + 16 + 1);
  }
}

TEST(InlinePtx, FollowsPredicatesAndForwardBranches) {
  // In each, thread 1 is the last to store.
  for (const char* ptx : {
           R"(setp.lt.s32 q, $1, 2; @q\0Ast.b8 [$0], 0;)",
           "setp.hs.u32 q, $1, 2; @!q st.b8 [$0], 0;",
           "setp.ne.b32 r, $1, 2; setp.le.and.u32 q, $1, 2, r; @q st.b8 [$0], 0;",
           "shr.u32 i, $1, 1; setp.eq.u32 q, i, 0; @q st.b8 [$0], 0;",
           "setp.gt.u32 q, $1, 1; @q bra.uni over; st.b8 [$0], 0; over:",
           "setp.lt.u32 q, $1, 2; @q bra in; bra out; in: st.b8 [$0], 0; out:",
           "setp.gt.u32 q, $1, 1; @q exit; st.b8 [$0], 0;",
       }) {
    SCOPED_TRACE(ptx);
    expect_need(with_ptx(detail::concat("{ .reg .pred q, r; .reg .b32 i; ", ptx, " }")), 33);
  }
  expect_need(with_ptx("{ .reg .pred q; setp.gt.u32 q, $1, 1; @q bra on; on: st.b8 [$0], 0; }"),
              97);
}

TEST(InlinePtx, AThreadThatExitsMakesNoLaterAccess) {
  const char* store = "store i8 0, ptr %q";
  expect_need(with_ptx("{ .reg .pred q; setp.gt.u32 q, $1, 2; @q trap; }", store), 65);
  EXPECT_EQ(on_bytes(with_ptx("exit;", store), 1), Verdict::safe);
  EXPECT_EQ(on_bytes(with_ptx("@elsewhere exit;", store), 1), Verdict::undecided);
}

TEST(InlinePtx, ABulkCopyMayHaveAVariableSize) {
  expect_need(with_ptx("{ .reg .b32 n; shl.b32 n, $1, 4; "
                       "cp.async.bulk.global.shared::cta.bulk_group [$0], [s], n; }"),
              96 + 48);
  EXPECT_EQ(on_bytes(with_ptx("cp.async.bulk.global.shared::cta.bulk_group [$0+8], [s], 16;"), 999),
            Verdict::wrong);
}

TEST(InlinePtx, AGuardThatIsNotKnownProvesNoFault) {
  for (const char* ptx : {
           "{ .reg .pred q; setp.lt.f32 q, a, b; @q st.b8 [$0], 0; }",
           "{ .reg .pred q; setp.lt.u32 q, $1, 9; vote.sync.all.pred q, r, -1; @q st.b8 [$0], 0; }",
           "{ .reg .pred q; setp.lt.u32 q, $1, 9; @r setp.lt.u32 q, $1, 0; @q st.b8 [$0], 0; }",
           "{ .reg .pred q; mov.pred q, 0; { .reg .pred q; mov.pred q, 1; } @q st.b8 [$0], 0; }",
           "setp.eq.u32 r, $1, 0; @r mov.pred of_other_ptx, 1; @of_other_ptx st.b8 [$0], 0;",
           "{ .reg .pred q; mov.pred q, 0; again: @q st.b8 [$0], 0; not.pred q, q; @q bra again; }",
       }) {
    SCOPED_TRACE(ptx);
    EXPECT_EQ(on_bytes(with_ptx(ptx), 97), Verdict::safe);
    EXPECT_EQ(on_bytes(with_ptx(ptx), 96), Verdict::undecided);
  }
}

TEST(InlinePtx, APointerThatGoesOutOfSightEscapes) {
  for (const char* ptx : {
           "discard.global.L2 [$0], 128;",
           "st.b8 [$0 + (1 << 20)], 0;",
           "st.shared.b64 [s], $0;",
           "{ .reg .b64 a; xor.b64 a, $0, 4096; st.b8 [a], 0; }",
           "{ .reg .b64 a; mov.b64 a, $0; again: st.b8 [a], 0; add.u64 a, a, 1; @q bra again; }",
           "{ .reg .b64 a; mov.b64 a, $0; @q ld.shared.b64 a, [s]; st.b8 [a], 0; }",
           "mov.b64 kept_for_later, $0;",
           R"(.file 1 x\0Ast.b8 [$0], 0;)",
       }) {
    SCOPED_TRACE(ptx);
    const Summary summary = with_ptx(ptx);
    EXPECT_NE(summary.parameters[0].escape, "");
    EXPECT_EQ(on_bytes(summary, 1), Verdict::undecided);
  }
}

TEST(InlinePtx, AResultIsFollowedIfItIsKnown) {
  expect_need(with_ptx("", R"(%r = call ptr asm "add.u64 $0, $0, 3;", "=l,0"(ptr %q)
                              store i8 0, ptr %r)"),
              100);
}

TEST(InlinePtx, AnAddressThatIsNoParametersIsHidden) {
  const auto loads_pointers = [](std::string_view body) {
    const Summary summary = summarize(
        detail::concat("define ptx_kernel void @k(i64 %a, ptr byval({ptr}) %s, ptr %p, i1 %c) {\n"
                       "%field = load ptr, ptr %s\n%either = select i1 %c, ptr %p, ptr %field\n",
                       body, "\nret void\n}"));
    EXPECT_EQ(summary.has_hidden_pointers, summary.loads_pointers);
    return summary.loads_pointers;
  };
  for (const char* operand : {"i64 %a", "ptr %field", "ptr %either"}) {
    for (const char* ptx : {"st.b8 [$0], 0;", "discard.global.L2 [$0], 128;", "novel.b8 [$0+4];",
                            "{ .reg .b64 a; and.b64 a, $0, -16; st.b8 [a], 0; }"}) {
      EXPECT_TRUE(
          loads_pointers(detail::concat("call void asm \"", ptx, "\", \"l\"(", operand, ")")))
          << ptx << operand;
    }
    for (const char* ptx :
         {"prefetch.global.L2 [$0];", "mbarrier.inval.b64 [$0];", "st.shared.b8 [$0], 0;"}) {
      EXPECT_FALSE(
          loads_pointers(detail::concat("call void asm \"", ptx, "\", \"l\"(", operand, ")")))
          << ptx << operand;
    }
  }
  EXPECT_TRUE(
      loads_pointers("%g = addrspacecast ptr %field to ptr addrspace(1)\n"
                     "call void @llvm.nvvm.cp.async.ca.shared.global.4(ptr addrspace(3) null, ptr "
                     "addrspace(1) %g)"));
}

}  // namespace
}  // namespace strideguard::ir
