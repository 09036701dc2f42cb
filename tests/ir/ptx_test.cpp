#include <strideguard/ir/binary.hpp>

#include "launches.hpp"

// PTX that is written by hand, for what the compiled kernels of the other tests do not have.

namespace strideguard::ir {
namespace {

using testing::HasSubstr;

/// A kernel `k(float* x, int n)`. Its body starts with x in %rd1, n in %r1 and the thread in %r2,
/// and goes on to store to x[%r3].
std::string ptx_around(const std::string& body) {
  return R"(// .entry in a comment {
.version 8.0
.target sm_90
.address_size 64
.file 1 "/home/é/norm.cu"
.visible .entry k(.param .u64 x, .param .u32 n) {
  .reg .pred %p<4>;
  .reg .b32 %r<20>;
  .reg .b64 %rd<9>;
  ld.param.u64 %rd1, [x];
  ld.param.u32 %r1, [n];
  mov.u32 %r2, %tid.x;
  mov.u32 %r3, %r2;
)" + body +
         R"(
  mul.wide.u32 %rd2, %r3, 4;
  add.s64 %rd3, %rd1, %rd2;
  .loc 1 31 5
  st.global.u32 [%rd3], %r1;
done:
  ret;
})";
}

Judgement of_ptx(const std::string& body, std::int64_t elements) {
  return judge(summarize_ptx(ptx_around(body), "k", std::array{Field{0, 0}}),
               HeldLaunch({1}, {100}, {dense({elements}), 20}));
}

/// Expects that the kernel is safe with this many elements, and wrong with one less.
void expect_reach(const std::string& body, std::int64_t elements) {
  EXPECT_EQ(of_ptx(body, elements).verdict, Verdict::safe) << body;
  EXPECT_EQ(of_ptx(body, elements - 1).verdict, Verdict::wrong) << body;
}

TEST(Ptx, LineInformationBecomesTheKernelsLine) {
  EXPECT_EQ(of_ptx("", 99).rulings.at(0).line, "norm.cu:31");
}

TEST(Ptx, PredicatesAndBranchesAreMasks) {
  expect_reach("", 100);
  expect_reach("setp.ge.s32 %p1, %r2, %r1; @%p1 bra done;", 20);
  expect_reach("setp.lt.s32 %p1, %r2, %r1; @!%p1 exit;", 20);
  expect_reach("setp.gt.u32 %p1, %r2, 9; @%p1 mov.u32 %r3, 3;", 10);
  expect_reach("{ .reg .b32 %r3; mov.u32 %r3, 0; }", 100);
}

TEST(Ptx, ALoopMayReadItsStepAnewEachTime) {
  expect_reach(
      "again: mul.wide.u32 %rd4, %r2, 4; add.s64 %rd5, %rd1, %rd4; st.global.u32 [%rd5], 0;"
      "mov.u32 %r4, %ntid.x; add.s32 %r2, %r2, %r4; setp.lt.s32 %p1, %r2, 250; @%p1 bra again;",
      250);
}

TEST(Ptx, ALoopMayCountDownAsNumbasDo) {
  expect_reach(
      "cvt.u64.u32 %rd6, %r1;"
      "again: mul.wide.u32 %rd4, %r2, 4; add.s64 %rd5, %rd1, %rd4; st.global.u32 [%rd5], 0; "
      "add.s32 %r2, %r2, 100;"
      "setp.gt.s64 %p1, %rd6, 0; selp.b64 %rd7, -1, 0, %p1; add.s64 %rd6, %rd6, %rd7;"
      "setp.gt.s64 %p2, %rd6, 0; @%p2 bra again;",
      2000);
}

TEST(Ptx, AMultiplicationThatStandsForADivisionIsOne) {
  expect_reach("mul.hi.u32 %r4, %r2, -1431655765; shr.u32 %r3, %r4, 1;", 34);
  expect_reach("mul.wide.u32 %rd4, %r2, -858993459; shr.u64 %rd5, %rd4, 35; cvt.u32.u64 %r3, %rd5;",
               10);
  // This multiplier is a little too small for a division by 3.
  EXPECT_NE(of_ptx("mul.hi.u32 %r4, %r2, -1431655766; shr.u32 %r3, %r4, 1;", 33).verdict,
            Verdict::wrong);
}

TEST(Ptx, WhatIsNotUnderstoodIsNeverSafe) {
  for (const char* body : {"frobnicate.b32 %r3, %r2;", "add.sideways.s32 %r3, %r2, 0;",
                           "mov.u32 %r3, %clock;", "frobnicate.global.b32 [%rd1], %r2;",
                           "frobnicate.b64 %rd1;", "call.uni elsewhere, (%rd1);"}) {
    EXPECT_EQ(of_ptx(body, 100).verdict, Verdict::undecided) << body;
  }
}

TEST(Ptx, MalformedOrOversizedInputIsRefusedWithItsCause) {
  const std::string whole = ptx_around("");
  const auto replaced = [&](const std::string& part, const std::string& by) {
    return std::string(whole).replace(whole.find(part), part.size(), by);
  };
  for (const auto& [text, cause] : {std::pair(whole.substr(0, whole.size() - 1), "cut off"),
                                    {replaced("size 64", "size 32"), "32 bits"},
                                    {replaced(".u32 n", "n"), "no valid type"},
                                    {ptx_around("bra nowhere;"), "nowhere"},
                                    {ptx_around(std::string(9 << 20, ' ')), "larger than 8"}}) {
    EXPECT_THAT([&] { summarize_ptx(text); },
                testing::ThrowsMessage<UnreadableIr>(HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace strideguard::ir
