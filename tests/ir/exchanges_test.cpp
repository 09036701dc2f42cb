#include <functional>
#include <random>

#include "written_ir.hpp"

// Pointers and indices that pass from one thread to another. The oracle plays each exchange through
// on an array, and the summary must then give every thread the offset that the array does.

namespace strideguard::ir {
namespace {

using detail::concat;

constexpr int block_threads = 128;
constexpr std::string_view barrier = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";

/// `%a` and `%b` are the pointers that are 12 t and 12 t + 5 bytes into `%p`, as integers.
constexpr std::string_view two_pointers =
    R"(%pa = getelementptr [12 x i8], ptr addrspace(1) %p, i32 %t
  %pb = getelementptr i8, ptr addrspace(1) %pa, i32 5
  %a = ptrtoint ptr addrspace(1) %pa to i64
  %b = ptrtoint ptr addrspace(1) %pb to i64
)";
constexpr std::string_view read_at_got = R"(
  %r = inttoptr i64 %got to ptr addrspace(1)
  %v = load i8, ptr addrspace(1) %r)";

std::string slot(std::string_view name, std::string_view index) {
  return concat(name, " = getelementptr i64, ptr addrspace(3) @global_smem, i32 ", index, "\n");
}

void expect_offsets(Summary summary, const std::function<int(int)>& expected,
                    std::size_t access = 0) {
  EXPECT_EQ(summary.parameters[0].escape, "");
  EXPECT_FALSE(summary.has_hidden_pointers);
  for (int thread = 0; thread < block_threads; ++thread) {
    ASSERT_EQ(
        value_at(summary.expressions, summary.accesses.at(access).offset, {{thread_x, thread}}),
        expected(thread))
        << "thread " << thread;
  }
}

/// A random map of 8 bits that is one to one, as a swizzled layout is.
struct Swizzle {
  explicit Swizzle(std::mt19937& random) : constant(static_cast<int>(random() % 256)) {
    for (int bit = 0; bit < 8; ++bit) columns[bit] = 1 << bit;
    std::ranges::shuffle(columns, random);
    for (int mixes = static_cast<int>(random() % 4); mixes > 0; --mixes) {
      const std::size_t from = random() % 8;
      columns[(from + 1 + random() % 7) % 8] ^= columns[from];
    }
  }

  int operator()(int index) const {
    int result = constant;
    for (int bit = 0; bit < 8; ++bit) result ^= (index >> bit & 1) * columns[bit];
    return result;
  }

  /// IR that makes `name` the address of the slot for the index `128 * half + t`.
  std::string address(const std::string& name, int half) const {
    std::string text = concat(name, "0 = add i32 0, ", (*this)(block_threads * half), "\n");
    for (int bit = 0; bit < 7; ++bit) {
      text += concat(name, "m", bit, " = and i32 %t, ", 1 << bit, "\n", name, "c", bit,
                     " = icmp eq i32 ", name, "m", bit, ", 0\n", name, "s", bit, " = select i1 ",
                     name, "c", bit, ", i32 0, i32 ", columns[bit], "\n", name, bit + 1,
                     " = xor i32 ", name, bit, ", ", name, "s", bit, "\n");
    }
    return text + slot(name, name + "7");
  }

  std::array<int, 8> columns{};
  int constant;
};

TEST(Exchanges, APointerKeepsItsOffsetThroughAnySwizzle) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Swizzle write(random);
    const Swizzle read(random);
    std::array<int, 256> memory{};
    for (int thread = 0; thread < block_threads; ++thread) {
      memory[write(thread)] = 12 * thread;
      memory[write(block_threads + thread)] = 12 * thread + 5;
    }
    const Summary summary = summarize(triton_ir(
        concat(two_pointers, write.address("%x", 0), write.address("%y", 1), read.address("%z", 0),
               read.address("%w", 1), "store i64 %a, ptr addrspace(3) %x\n",
               R"(call void asm "st.shared.b64 [$0], $1;", "r,l"(ptr addrspace(3) %y, i64 %b))",
               "\n", barrier, "%got = load i64, ptr addrspace(3) %z", read_at_got, R"(
        %second = load ptr addrspace(1), ptr addrspace(3) %w
        store i8 0, ptr addrspace(1) %second)")));
    for (const int half : {0, 1}) {
      expect_offsets(
          summary, [&](int thread) { return memory[read(block_threads * half + thread)]; }, half);
    }
  }
}

TEST(Exchanges, APointerMayBeShuffledInHalves) {
  const auto shuffled = [](const char* mode, int lane, int bounds) {
    std::string body = concat(two_pointers, "%w = bitcast i64 %a to <2 x i32>\n");
    for (const int half : {0, 1}) {
      body += concat("%h", half, " = extractelement <2 x i32> %w, i32 ", half, "\n%s", half,
                     " = call i32 @llvm.nvvm.shfl.sync.", mode, ".i32(i32 -1, i32 %h", half,
                     ", i32 ", lane, ", i32 ", bounds, ")\n");
    }
    return summarize(triton_ir(concat(body, R"(%j0 = insertelement <2 x i32> poison, i32 %s0, i32 0
      %j1 = insertelement <2 x i32> %j0, i32 %s1, i32 1
      %got = bitcast <2 x i32> %j1 to i64)",
                                      read_at_got)));
  };
  expect_offsets(shuffled("bfly", 5, 31), [](int thread) { return 12 * (thread ^ 5); });
  expect_offsets(shuffled("idx", 7, 31), [](int thread) { return 12 * (thread / 32 * 32 + 7); });
  // The bounds 0x181f split a warp into groups of 8 lanes.
  expect_offsets(shuffled("idx", 3, 0x181f), [](int thread) { return 12 * (thread / 8 * 8 + 3); });
  EXPECT_TRUE(shuffled("up", 1, 0).loads_pointers);
}

TEST(Exchanges, AnIndexMayArriveByLdmatrix) {
  // Word w of shared memory holds w. Lane l names the row at word 4 * (31 - l) of its warp's words.
  const Summary summary = summarize(triton_ir(concat(R"(
    %x = getelementptr i32, ptr addrspace(3) @global_smem, i32 %t
    store i32 %t, ptr addrspace(3) %x
    )",
                                                     barrier, R"(%row = and i32 %t, 31
    %back = xor i32 %row, 31
    %y = getelementptr [16 x i8], ptr addrspace(3) @global_smem, i32 %back
    %m = call { i32, i32 } @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x2.b16.p3(ptr addrspace(3) %y)
    %i = extractvalue { i32, i32 } %m, 1
    %r = getelementptr i8, ptr addrspace(1) %p, i32 %i
    %v = load i8, ptr addrspace(1) %r)")));
  expect_offsets(summary, [](int thread) { return 4 * (31 - (8 + thread % 32 / 4)) + thread % 4; });
}

/// Each thread stores `%a` in its slot, and after `between` loads the slot `t ^ flip`.
Summary swapped(std::string_view between, int flip = 64, std::string_view after = "") {
  return summarize(triton_ir(concat(two_pointers, slot("%x", "%t"), "%u = xor i32 %t, ", flip, "\n",
                                    slot("%y", "%u"), slot("%anywhere", "%n"),
                                    "store i64 %a, ptr addrspace(3) %x\n", between,
                                    "%got = load i64, ptr addrspace(3) %y", read_at_got, after)));
}

TEST(Exchanges, TheLatestStoreCounts) {
  Summary summary = swapped(concat("store i64 %b, ptr addrspace(3) %x\n", barrier));
  EXPECT_EQ(value_at(summary.expressions, summary.accesses.at(0).offset, {{thread_x, 1}}),
            12 * 65 + 5);
}

TEST(Exchanges, WhatMayHaveBeenOverwrittenIsNotFollowed) {
  const std::string warp_barrier = "call void @llvm.nvvm.bar.warp.sync(i32 -1)\n";
  expect_offsets(swapped(warp_barrier, 3), [](int thread) { return 12 * (thread ^ 3); });
  for (const std::string& between :
       {std::string(), warp_barrier, concat("store i64 0, ptr addrspace(3) %anywhere\n", barrier),
        concat("store i16 0, ptr addrspace(3) %x\n", barrier),
        concat("%old = atomicrmw add ptr addrspace(3) %x, i64 8 monotonic\n", barrier),
        concat(R"(call void asm "novel.shared [$0];", "r"(ptr addrspace(3) %x))", "\n", barrier)}) {
    SCOPED_TRACE(between);
    const Summary summary = swapped(between);
    EXPECT_TRUE(summary.loads_pointers);
    EXPECT_NE(summary.parameters[0].escape, "");
  }
}

TEST(Exchanges, APointerThatIsAlsoLoadedForAnotherUseEscapes) {
  for (const char* place : {"%x", "%anywhere"}) {
    const Summary summary = swapped(barrier, 64,
                                    concat("\n%again = load i64, ptr addrspace(3) ", place,
                                           "\nstore i64 %again, ptr addrspace(1) %profile"));
    EXPECT_NE(summary.parameters[0].escape, "") << place;
  }
}

}  // namespace
}  // namespace strideguard::ir
