#include "written_ir.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// A kernel of `%p`, in which `%q` points 16 bytes on for each thread and `%first` is thread 0.
Summary around(std::string_view body) {
  return summarize(detail::concat(R"(define ptx_kernel void @k(ptr addrspace(1) %p) {
  %t = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %q = getelementptr [16 x i8], ptr addrspace(1) %p, i32 %t
  %first = icmp eq i32 %t, 0
  )",
                                  body, "\n  ret void\n}"));
}

Verdict on_floats(const Summary& summary, std::int64_t count) {
  return judge(summary, HeldLaunch({1}, {2}, {dense({count})})).verdict;
}

TEST(Summary, ReadsInlinePtx) {
  struct Case {
    const char* call;
    Access::Kind kind;
    std::int64_t floats;  ///< The fewest that two threads stay within.
  };
  for (
      const auto& [call, kind, floats] : std::initializer_list<Case>{
          {R"(%v = call i32 asm "mov.u32 $0, 0x0;\0A\09ld.global.b32 { $0 }, [ $1 + 0 ];", "=r,l"(ptr addrspace(1) %q))",
           Access::Kind::load, 5},
          {R"(%v = call i32 asm "ld.global.nc.L2::128B.f32 $0, [$1+8];", "=r,l"(ptr addrspace(1) %q))",
           Access::Kind::load, 7},
          {R"(call void asm "@$2 st.global.v2.b32 [ $0 + 0 ], { $1, $1 };", "l,r,b"(ptr addrspace(1) %q, i32 0, i1 %first))",
           Access::Kind::store, 2},
          {R"(call void asm "@!$2 red.global.add.noftz.bf16x2 [$0], $1;", "l,r,b"(ptr addrspace(1) %q, i32 0, i1 %first))",
           Access::Kind::atomic, 5},
          {R"(%size = select i1 %first, i32 16, i32 0
               call void asm "cp.async.cg.shared.global [ $0 + 0 ], [ $1 + 0 ], 0x10, $2;", "r,l,r"(i32 0, ptr addrspace(1) %q, i32 %size))",
           Access::Kind::load, 4},
          {"%v = atomicrmw add ptr addrspace(1) %q, i64 1 monotonic, align 8", Access::Kind::atomic,
           6},
          {"call void @llvm.memset.p1.i64(ptr addrspace(1) %q, i8 0, i64 12, i1 false)",
           Access::Kind::store, 7}}) {
    SCOPED_TRACE(call);
    const Summary summary = around(call);
    ASSERT_EQ(summary.accesses.size(), 1);
    EXPECT_EQ(summary.accesses[0].kind, kind);
    EXPECT_EQ(on_floats(summary, floats), Verdict::safe);
    EXPECT_EQ(on_floats(summary, floats - 1), Verdict::wrong);
  }
}

TEST(Summary, APointerThatEscapesIsWrittenAndUndecided) {
  for (
      const char* body :
      {R"(call void asm "tensormap.replace.tile.global_address.shared::cta.b1024.b64 [ $0 + 0 ], $1;", "l,l"(i64 0, ptr addrspace(1) %p))",
       "%v = ptrtoint ptr addrspace(1) %p to i64\n%w = inttoptr i64 %v to ptr\nstore i8 0, ptr %w",
       "%v = alloca ptr addrspace(1)\nstore ptr addrspace(1) %p, ptr %v"}) {
    const Summary summary = around(body);
    EXPECT_TRUE(summary.parameters[0].is_written) << body;
    EXPECT_EQ(on_floats(summary, 100), Verdict::undecided) << body;
  }
}

TEST(Summary, ReadsTheFloatsOfALaterLlvm) {
  for (const char* literal :
       {"f0x3FB8AA3B", "3.000000e-01", "-inf", "+qnan", "+nan(0x1)", "0x3FF0000000000000"}) {
    EXPECT_EQ(
        on_floats(around(detail::concat("store float ", literal, ", ptr addrspace(1) %q")), 5),
        Verdict::safe)
        << literal;
  }
}

TEST(Summary, TellsWhatEachParameterIsFor) {
  const std::vector<Formal>& rows = kernel("copy_rows").parameters;
  EXPECT_TRUE(rows[0].is_read && !rows[0].is_written);
  EXPECT_TRUE(rows[1].is_written && !rows[1].is_read);
  EXPECT_TRUE(rows[2].only_addresses);
  EXPECT_FALSE(rows[3].only_addresses);
  EXPECT_TRUE(kernel("packed_rows").parameters[0].is_gathered);
  EXPECT_FALSE(kernel("packed_rows").parameters[1].is_gathered);
}

TEST(Summary, OnlyAnIntegerInWhichAddressesAreLinearMayBeAStride) {
  const auto only_addresses = [](std::string_view steps) {
    return summarize(triton_ir(detail::concat(steps, R"(
      %q = getelementptr i8, ptr addrspace(1) %p, i32 %i
      store i8 0, ptr addrspace(1) %q)")))
        .parameters[1]
        .only_addresses;
  };
  for (const char* linear :
       {"%i = mul i32 %t, %n", "%i = shl i32 %n, %t", "%i = sub i32 %t, %n", "%i = xor i32 %n, -1",
        "%i = udiv i32 %n, 2", "%i = ashr i32 %n, 1", "%j = mul i32 %t, %n\n%i = add i32 %j, %n",
        R"(%i = call i32 asm "mul.lo.s32 $0, $1, 3;", "=r,r"(i32 %n))"})
    EXPECT_TRUE(only_addresses(linear)) << linear;
  for (const char* other :
       {"%i = sdiv i32 %t, %n", "%i = udiv i32 %n, 3", "%i = urem i32 %t, %n",
        "%i = shl i32 %t, %n", "%i = lshr i32 %t, %n", "%i = ashr i32 %n, 5", "%i = and i32 %t, %n",
        "%i = or i32 %t, %n", "%i = xor i32 %t, %n", "%j = add i32 %t, %n\n%i = mul i32 %j, %n",
        "%c = trunc i32 %n to i1\n%i = select i1 %c, i32 %t, i32 0",
        R"(%i = call i32 asm "popc.b32 $0, $1;", "=r,r"(i32 %n))"})
    EXPECT_FALSE(only_addresses(other)) << other;

  // Of the lanes (n, t), the first is multiplied and the second is masked, or the other way round.
  const auto packed = [&](const char* lanes) {
    return only_addresses(
        detail::concat(R"(%v = insertelement <2 x i32> poison, i32 %n, i32 0
      %w = insertelement <2 x i32> %v, i32 %t, i32 1
      %products = mul <2 x i32> %w, <i32 3, i32 3>
      %masked = and <2 x i32> %w, <i32 7, i32 7>
      %terms = shufflevector <2 x i32> %products, <2 x i32> %masked, <2 x i32> )",
                       lanes, "\n%i = call i32 @llvm.vector.reduce.add.v2i32(<2 x i32> %terms)"));
  };
  EXPECT_TRUE(packed("<i32 0, i32 3>"));
  EXPECT_FALSE(packed("<i32 2, i32 1>"));
}

TEST(Summary, FindsAKernelByAnyOfItsNames) {
  EXPECT_EQ(summarize(kernels_ir(), "_Z3addPKfS0_Pfi").kernel, "add");
  EXPECT_EQ(summarize(kernels_ir(), "fill::zeros<double>").accesses[0].width, 8);
  EXPECT_THAT(
      [] { summarize(kernels_ir(), "zeros"); },
      ThrowsMessage<InvalidArgument>(HasSubstr("fill::zeros<float> or fill::zeros<double>")));
  EXPECT_THAT([] { summarize(kernels_ir(), "sub"); },
              ThrowsMessage<InvalidArgument>(HasSubstr("no kernel \"sub\"")));
  EXPECT_THAT([] { summarize(""); },
              ThrowsMessage<InvalidArgument>(HasSubstr("defines no kernel")));
}

TEST(Summary, NamesWhyIrCannotBeRead) {
  const auto fails_with = [](const char* words) {
    return ThrowsMessage<UnreadableIr>(HasSubstr(words));
  };
  EXPECT_THAT([] { around("frobnicate"); }, fails_with("line 5"));
  EXPECT_THAT([] { around("%a = add i32 %b, 1\n%b = add i32 %a, 1"); }, fails_with("dominate"));
  EXPECT_THAT([] { summarize("BC\xC0\xDE"); }, fails_with("bitcode"));
  EXPECT_THAT([] { summarize(std::string(100'000, '[')); }, fails_with("nested"));
  EXPECT_THAT([] { summarize(std::string(max_text_bytes + 1, ' ')); },
              fails_with("larger than 32 MiB"));
}

TEST(Summary, AVeryLongChainIsUndecided) {
  std::string body = "%v0 = add i32 %t, 0\n";
  constexpr int length = 20'000;
  for (int i = 0; i < length; ++i)
    body += detail::concat("%v", i + 1, " = xor i32 %v", i, ", %t\n");
  body += detail::concat("%r = getelementptr i8, ptr addrspace(1) %p, i32 %v", length,
                         "\nstore i8 0, ptr addrspace(1) %r");
  EXPECT_EQ(on_floats(around(body), 100), Verdict::undecided);
}

}  // namespace
}  // namespace strideguard::ir
