#include "walk.hpp"

#include <gmock/gmock.h>

namespace strideguard::oracle {
namespace {

using ::testing::ElementsAre;

constexpr std::int64_t a = 1 << 20;
constexpr std::int64_t b = 1 << 24;

/// Runs the body of a kernel (ptr a, ptr b, i32 n), which has %t and %c for tid.x and ctaid.x.
Walk run(const std::string& body, const WalkedLaunch& launch) {
  const std::string head = R"(
    define ptx_kernel void @kernel(ptr %a, ptr %b, i32 %n) {
    entry:
      %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
      %c = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  )";
  return Walker(head + body + "\nret void\n}").walk(launch);
}

/// Each as "load b+8 width/align".
std::vector<std::string> described(const Walk& walk) {
  EXPECT_TRUE(walk.is_complete()) << walk.gave_up;
  constexpr std::array kinds{"load ", "store ", "atomic "};
  std::vector<std::string> lines;
  lines.reserve(walk.touches.size());
  for (const Touch& touch : walk.touches) {
    lines.push_back(std::string(kinds[static_cast<int>(touch.kind)]) + "ab"[touch.pointer] +
                    (touch.offset < 0 ? "" : "+") + std::to_string(touch.offset) + " " +
                    std::to_string(touch.width) + "/" + std::to_string(touch.align));
  }
  return lines;
}

TEST(Walk, RunsEachThreadThroughALoop) {
  const std::string body = R"(
      %base = shl i32 %c, 1
      %first = add i32 %base, %t
      br label %loop
    loop:
      %i = phi i32 [ %first, %entry ], [ %next, %loop ]
      %p = getelementptr float, ptr %b, i32 %i
      store float 0.0, ptr %p, align 4
      %next = add i32 %i, 4
      %again = icmp slt i32 %next, %n
      br i1 %again, label %loop, label %done
    done:
  )";
  const Walk walk = run(body, {.grid = {2, 1, 1}, .block = {2, 1, 1}, .arguments = {a, b, 5}});
  ASSERT_THAT(described(walk), ElementsAre("store b+0 4/4", "store b+16 4/4", "store b+4 4/4",
                                           "store b+8 4/4", "store b+12 4/4"));
  EXPECT_THAT(walk.touches[2].thread, ElementsAre(1, 0, 0));
  EXPECT_THAT(walk.touches[3].block, ElementsAre(1, 0, 0));
}

TEST(Walk, WrapsWhateverTheFlagsPromise) {
  const std::string body = R"(
      %sum = add nsw i32 %n, 3
      %p = getelementptr i8, ptr %a, i32 %sum
      store i8 0, ptr %p
      %low = trunc i32 %n to i8
      %half = sdiv i8 %low, 2
      %unsigned = udiv i8 %low, 2
      %least = call i8 @llvm.smin.i8(i8 %low, i8 %half)
      %q = getelementptr [3 x i8], ptr %a, i8 %unsigned, i8 %least
      store i8 0, ptr %q
  )";
  const Walk walk = run(body, {.arguments = {a, b, 0x7FFFFFFF}});
  EXPECT_THAT(described(walk), ElementsAre("store a-2147483646 1/1", "store a+380 1/1"));
}

TEST(Walk, ReadsPhisBeforeItWritesAny) {
  const std::string body = R"(
      br label %loop
    loop:
      %p = phi ptr [ %a, %entry ], [ %q, %loop ]
      %q = phi ptr [ %b, %entry ], [ %p, %loop ]
      %i = phi i32 [ 0, %entry ], [ %next, %loop ]
      store i8 0, ptr %q
      %next = add i32 %i, 1
      switch i32 %next, label %loop [ i32 3, label %done ]
    done:
  )";
  const Walk walk = run(body, {.arguments = {a, b}});
  EXPECT_THAT(described(walk), ElementsAre("store b+0 1/1", "store a+0 1/1", "store b+0 1/1"));
}

TEST(Walk, FollowsVectorsFieldsCopiesAndAtomics) {
  const std::string body = R"(
      %pair = load <2 x i32>, ptr %a, align 8
      %swapped = shufflevector <2 x i32> %pair, <2 x i32> poison, <2 x i32> <i32 1, i32 0>
      %scaled = mul <2 x i32> %swapped, <i32 2, i32 100>
      %i = extractelement <2 x i32> %scaled, i32 0
      %p = getelementptr { i16, i32, i32 }, ptr %b, i32 %i, i32 2
      call void @llvm.memcpy.p0.p0.i64(ptr align 4 %p, ptr align 2 %a, i64 28, i1 false)
      %old = atomicrmw add ptr %p, i16 1 monotonic
  )";
  const Walk walk = run(body, {.arguments = {a, b}, .memory = [](auto, std::int64_t offset, auto) {
                                 return offset + 1;
                               }});
  EXPECT_THAT(described(walk),
              ElementsAre("load a+0 8/8", "load a+0 28/2", "store b+128 28/4", "atomic b+128 2/2"));
}

TEST(Walk, HonoursTheMasksOfInlinePtx) {
  const std::string body = R"(
      %on = icmp eq i32 %t, 1
      %size = select i1 %on, i32 0, i32 16
      %got = call { i32, i32 } asm sideeffect
          "mov.u32 $0, $2;\0A\09mov.u32 $1, 0x9;\0A\09@$4 ld.global.v2.b32 { $0, $1 }, [ $3 + 8 ];",
          "=r,=r,r,l,b"(i32 0, ptr %a, i1 %on)
      %i = extractvalue { i32, i32 } %got, 1
      %p = getelementptr i16, ptr %b, i32 %i
      call void asm sideeffect "st.global.b16 [ $1 + 0 ], { $0 };", "h,l"(i16 0, ptr %p)
      call void asm sideeffect "cp.async.cg.shared.global [ $0 + 0 ], [ $1 + 0 ], 0x10, $2;",
          "r,l,r"(i32 0, ptr %b, i32 %size)
      %old = call i32 asm sideeffect "@$3 atom.global.gpu.add.noftz.f16x2 $0, [ $1 + 0 ], $2;",
          "=r,l,r,b"(ptr %a, i32 0, i1 %on)
  )";
  const Walk walk = run(body, {.block = {2, 1, 1},
                               .arguments = {a, b},
                               .memory = [](auto, std::int64_t offset, auto) { return offset; }});
  EXPECT_THAT(described(walk), ElementsAre("store b+18 2/2", "load b+0 16/16", "load a+8 8/8",
                                           "store b+24 2/2", "atomic a+0 4/4"));
}

TEST(Walk, BroadcastsFromTheFirstLaneOfEachWarp) {
  const std::string body = R"(
      %first = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %t, i32 0, i32 31)
      %p = getelementptr i8, ptr %a, i32 %first
      store i8 0, ptr %p
  )";
  const Walk walk = run(body, {.block = {64, 1, 1}, .arguments = {a, b}});
  ASSERT_EQ(walk.touches.size(), 64U);
  for (const Touch& touch : walk.touches) EXPECT_EQ(touch.offset, touch.thread[0] / 32 * 32);
}

TEST(Walk, SaysWhatItCouldNotFollow) {
  const WalkedLaunch launch{.arguments = {a, b, 0}, .step_limit = 1000};
  EXPECT_EQ(run("br label %loop\nloop:\nbr label %loop\nnever:", launch).gave_up, "too many steps");
  EXPECT_EQ(run("%q = udiv i32 1, %n", launch).gave_up, "a division by zero");
  const std::string body = R"(
      %i = load i32, ptr addrspace(3) null
      %p = getelementptr i8, ptr %a, i32 %i
      store i8 0, ptr %p
  )";
  const Walk walk = run(body, launch);
  EXPECT_EQ(walk.untracked, 1);
  EXPECT_FALSE(walk.is_complete());
}

}  // namespace
}  // namespace strideguard::oracle
