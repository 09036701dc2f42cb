#include <regex>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;

/// nvcc unrolls loops, which clang is told not to. In PTX a loop's proof may then be out of reach,
/// and this takes `undecided` for `safe`.
std::string in_loop(const std::string& verdicts) {
  return kernels_ptx() ? std::regex_replace(verdicts, std::regex("undecided"), "safe") : verdicts;
}

TEST(Judge, FlatAdd) {
  const View plain = dense({2048, 8});
  const View gradient = dense({2048, 1}).expanded({2048, 8});
  EXPECT_EQ(verdicts("add", {64}, {256}, {plain, plain, plain, 16384}), "safe safe safe");
  EXPECT_EQ(verdicts("add", {64}, {256}, {gradient, plain, plain, 16384}), "wrong safe safe");
  EXPECT_EQ(verdicts("add", {64}, {256}, {plain, transposed(2048, 8), plain, 16384}),
            "safe suspect safe");
}

TEST(Judge, ShowsAThreadAndItsAddress) {
  const View plain = dense({1000});
  const Ruling ruling = judged("add", {4}, {256}, {dense({999}), plain, plain, 1000}).rulings[0];
  ASSERT_TRUE(ruling.witness);
  EXPECT_EQ(ruling.witness->block, (Triple{3, 0, 0}));
  EXPECT_EQ(ruling.witness->thread, (Triple{231, 0, 0}));
  EXPECT_EQ(ruling.witness->offset, 3996);
  EXPECT_EQ(ruling.rule, Rule::out_of_bounds);
  EXPECT_THAT(ruling.line, testing::StartsWith("kernels.cu:"));
  const Finding finding =
      to_finding(ruling, HeldLaunch({4}, {256}, {dense({999})}), "x", Addresses::real);
  EXPECT_THAT(finding.message, HasSubstr("thread 231 of block 3 reads 4 bytes at byte 3996"));
  EXPECT_THAT(finding.message, HasSubstr("0x10000000f9c"));
}

TEST(Judge, AFlatWalkOfATransposeIsSuspectAtAnySize) {
  for (const std::int64_t rows : {2, 7, 32, 64, 256}) {
    for (const std::int64_t cols : {2, 9, 32, 64, 256}) {
      for (const std::int64_t block : {2, 32, 64, 96}) {
        const std::int64_t n = rows * cols;
        const View plain = dense({rows, cols});
        const Triple grid{(n + block - 1) / block};
        SCOPED_TRACE(testing::Message() << rows << " x " << cols << " by " << block);
        EXPECT_EQ(verdicts("add", grid, {block}, {transposed(rows, cols), plain, dense({n}), n}),
                  "suspect safe safe");
        if (n % block != 0) continue;
        EXPECT_EQ(verdicts("unmasked_copy", grid, {block}, {transposed(rows, cols), plain}),
                  "suspect safe");
      }
    }
  }
}

TEST(Judge, OperandsInOneOtherOrderSuitOnlyAnElementwiseKernel) {
  const View x = transposed(64, 16);
  EXPECT_EQ(verdicts("add", {4}, {256}, {x, x, x, 1024}), "safe safe safe");
  // An unrolled loop has several stores, and the position decides which of them an element gets.
  EXPECT_EQ(verdicts("grid_stride", {1}, {96}, {x, x, 1024}),
            kernels_ptx() ? "suspect suspect" : "safe safe");
  EXPECT_EQ(verdicts("by_fours", {1}, {256}, {x, x, 1024}), "safe safe");
  EXPECT_EQ(verdicts("scale_by", {4}, {256}, {x, dense({}), x, 1024}), "safe safe safe");

  EXPECT_EQ(verdicts("add_index", {4}, {256}, {x, x, 1024}), "suspect suspect");
  EXPECT_EQ(verdicts("swap_pairs", {2}, {256}, {x, x}), "suspect suspect");
  EXPECT_EQ(verdicts("add", {4}, {256}, {x, x, x, 1000}), "suspect suspect suspect");
  EXPECT_EQ(verdicts("add", {4}, {256}, {x, transposed(16, 64), x, 1024}),
            "suspect suspect suspect");
}

// nvcc unrolls these loops, and threads differ in how often they go round.
TEST(Judge, ALoopWithALiteralStepKeepsToItsRowAtAnyLength) {
  for (const char* kernel : {"rows_by_128", "wide_rows_by_128"}) {
    for (const std::int64_t cols : {50, 129, 511, 513, 600, 1000, 1030, 4095, 50257}) {
      SCOPED_TRACE(testing::Message() << kernel << " on rows of " << cols);
      const View out = dense({8, cols + 1});
      const auto of_x = [&](std::int64_t count) {
        return judged(kernel, {8}, {128}, {third(8, cols), out, stride(0, 0), count}).rulings[0];
      };
      EXPECT_EQ(of_x(cols).verdict, Verdict::safe);
      EXPECT_TRUE(of_x(cols + 1).is_error());
    }
  }
}

TEST(Judge, AKernelThatTakesItsPitch) {
  const View out = dense({50, 96});
  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {third(50, 96), out, stride(0, 0), 96}), "safe safe");
  EXPECT_EQ(
      verdicts("copy_rows", {50}, {64}, {dense({96}).expanded({50, 96}), out, stride(0, 0), 96}),
      "safe safe");
  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {out.reversed(0), out, stride(0, 0), 96}),
            "safe safe");

  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {out, out, 288, 96}), "wrong safe");
  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {out, out, 64, 96}), "suspect safe");
  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {transposed(50, 96), out, stride(0, 0), 96}),
            "suspect safe");
  const Ruling stale = judged("copy_rows", {50}, {64}, {third(50, 96), out, 96, 96}).rulings[0];
  EXPECT_EQ(stale.verdict, Verdict::wrong);
  EXPECT_THAT(stale.reason, HasSubstr("in a gap"));
}

TEST(Judge, AContiguousTensorMayBeTakenForAnotherShape) {
  EXPECT_EQ(verdicts("copy_rows", {200}, {32}, {dense({50, 96}), dense({4800}), 24, 24}),
            "safe safe");
  EXPECT_EQ(verdicts("copy_rows", {5}, {32}, {dense({5, 10, 96}), dense({50, 96}), 960, 960}),
            "safe safe");
}

TEST(Judge, ATwoDimensionalGridWithEveryStride) {
  for (const auto& [rows, cols] : {std::pair(50, 96), {64, 32}, {32, 32}}) {
    const View out = dense({rows, cols});
    for (const View& x : {out, transposed(rows, cols), third(rows, cols), out.reversed(1),
                          dense({rows, 2 * cols}).sliced(1, 0, std::int64_t{2} * cols, 2),
                          dense({rows, 1}).expanded({rows, cols})}) {
      EXPECT_EQ(
          verdicts("tiles", {3, 7}, {32, 10}, {x, out, stride(0, 0), stride(0, 1), rows, cols}),
          "safe safe")
          << to_string(x);
    }
  }
  EXPECT_EQ(verdicts("tiles", {2, 12}, {32, 8}, {dense({96, 50}), dense({96, 50}), 1, 50, 96, 50}),
            "suspect safe");
  EXPECT_EQ(verdicts("tiles", {3, 7}, {32, 8}, {dense({50, 96}), dense({50, 96}), 1, 96, 50, 96}),
            "wrong safe");
}

TEST(Judge, AnIndexPastItsAxisIsFlaggedThoughItLandsInside) {
  const auto with = [](const View& x, int rows) {
    return verdicts("tiles", {1}, {4, 8}, {x, dense({8, 4}), stride(0, 0), stride(0, 1), rows, 4});
  };
  for (const View& x : {transposed(4, 8), dense({8}).expanded({4, 8})}) {
    EXPECT_EQ(with(x, 4), "safe safe");
    EXPECT_EQ(with(x, 5), "suspect safe");
  }
}

TEST(Judge, APitchMayCountVectors) {
  const View x = third(5, 32);
  const View out = dense({5, 32});
  EXPECT_EQ(verdicts("rows_of_fours", {5}, {8}, {x, out, 24}), "undecided safe");
  EXPECT_EQ(verdicts("rows_of_fours", {5}, {8}, {x, out, literal(24)}), "suspect safe");
  EXPECT_EQ(verdicts("rows_of_pairs", {5}, {16}, {x, out, stride(0, 0)}), "safe safe");
  EXPECT_NE(
      verdicts("rows_of_pairs", {5}, {16}, {dense({5, 65}).sliced(1, 0, 32), out, stride(0, 0)}),
      "safe safe");
}

TEST(Judge, ANumberThatWrapsInEveryThreadAlikeIsWrong) {
  const View out = dense({2}, Dtype::int8);
  for (const std::int64_t size : {1025, (1 << 22) + 1}) {
    const View x = dense({2, 1024 * size}, Dtype::int8);
    const char* verdict = size == 1025 ? "safe safe" : "wrong safe";
    EXPECT_EQ(verdicts("narrowed_pitch", {2}, {1}, {x, out, stride(0, 0)}), verdict);
    EXPECT_EQ(verdicts("product_pitch", {2}, {1}, {x, out, 1024, size}), verdict);
  }
}

TEST(Judge, AGridStrideLoopOf64Bits) {
  for (const int blocks : {4, 132, 1000})
    EXPECT_EQ(
        in_loop(verdicts("wide_grid_stride", {blocks}, {256}, {dense({1'000'003}), 1'000'003})),
        "safe");
  EXPECT_EQ(verdicts("wide_grid_stride", {132}, {256}, {dense({1'000'002}), 1'000'003}), "wrong");
}

TEST(Judge, AnIndexThatIsCutTo32BitsIsWrong) {
  for (const std::int64_t n : {std::int64_t{1} << 32, std::int64_t{5} << 30})
    EXPECT_EQ(verdicts("narrowed_index", {n / 256}, {256}, {dense({n}), dense({n})}),
              n >> 30 == 4 ? "safe safe" : "wrong safe");
}

TEST(Judge, ASizeIsNoStrideThoughItEqualsOne) {
  EXPECT_EQ(verdicts("column_major", {2}, {128}, {transposed(256, 64), dense({256}), 256, 64}),
            "suspect safe");
  EXPECT_EQ(verdicts("dense_rows", {64}, {64}, {transposed(64, 64), dense({64, 64}), 64}),
            "suspect safe");
}

TEST(Judge, TheSameNumberIsJudgedByItsOrigin) {
  const View x = third(50, 96);
  const View out = dense({50, 96});
  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {x, out, stride(0, 0), 96}), "safe safe");
  EXPECT_EQ(verdicts("copy_rows", {50}, {64}, {x, out, 288, 96}), "undecided safe");
  const Ruling ruling = judged("copy_rows", {50}, {64}, {x, out, literal(288), 96}).rulings[0];
  EXPECT_EQ(ruling.verdict, Verdict::suspect);
  EXPECT_THAT(ruling.advice, HasSubstr(R"(declare pitch with stride_of("x", 0))"));
  // Ten rows of a contiguous tensor could be taken in steps of three.
  EXPECT_EQ(verdicts("copy_rows", {10}, {64}, {x, out, 288, 96}), "suspect safe");
  EXPECT_EQ(verdicts("copy_rows", {10}, {64}, {x, out, stride(0, 0), 96}), "safe safe");
}

TEST(Judge, APrefixOrOneRowShowsNothing) {
  const View plain = dense({128, 8});
  EXPECT_EQ(verdicts("add", {4}, {256}, {dense({2048, 1}).expanded({2048, 8}), plain, plain, 1024}),
            "suspect safe safe");
  const auto one_row = [](std::int64_t offset) {
    return verdicts("from_offset", {1}, {32},
                    {third(9, 32), dense({32}), literal(0), literal(offset)});
  };
  EXPECT_EQ(one_row(0), "safe safe");
  EXPECT_EQ(one_row(96), "suspect safe");
}

TEST(Judge, AMaskThatDependsOnPositionIsNotIndifferentToOrder) {
  const View x = transposed(250, 8);
  EXPECT_EQ(verdicts("copy_columns", {250}, {8}, {x, x, 0, 8}), "safe safe");
  EXPECT_EQ(verdicts("copy_columns", {250}, {32}, {x, x, 0, 8}), "safe safe");
  EXPECT_EQ(verdicts("copy_columns", {250}, {8}, {x, x, 7, 8}), "suspect suspect");
  EXPECT_EQ(verdicts("copy_columns", {250}, {8}, {x, x, 0, 7}), "suspect suspect");
  EXPECT_EQ(verdicts("copy_columns", {250}, {4}, {x, x, 0, 8}), "suspect suspect");
  EXPECT_EQ(verdicts("copy_columns", {249}, {8}, {x, x, 0, 8}), "suspect suspect");
}

TEST(Judge, ALayoutThatCannotBeJudgedIsSuspect) {
  const Ruling ruling = judged("hands_on", {1}, {32}, {third(4, 8), dense({32})}).rulings[0];
  EXPECT_EQ(ruling.verdict, Verdict::suspect);
  EXPECT_THAT(ruling.reason, HasSubstr("its layout cannot be judged"));
  EXPECT_THAT(ruling.advice, HasSubstr("declare its layout or waive it"));
  // Here the stride is also the number of columns.
  EXPECT_EQ(
      verdicts("dense_rows", {4}, {8}, {dense({8}).expanded({4, 8}), dense({4, 8}), stride(0, 0)}),
      "suspect safe");
}

TEST(Judge, ALoadedIndexThatIsScaledIn32BitsCannotSpanALargeTensor) {
  const View slots = dense({3}, Dtype::int32);
  const auto of_rows = [&](std::int64_t rows) {
    return judged("fill_slots", {3}, {16}, {dense({rows, 1 << 17}), slots, stride(0, 0)})
        .rulings[0];
  };
  EXPECT_EQ(of_rows(1 << 14).verdict, Verdict::undecided);
  EXPECT_EQ(of_rows((1 << 14) + 1).verdict, Verdict::suspect);
  EXPECT_EQ(of_rows((1 << 14) + 1).rule, Rule::index_overflow);
}

TEST(Judge, ARowAtALoadedIndexMustNotRunIntoTheNext) {
  const View slots = dense({3}, Dtype::int32);
  for (const auto& [threads, verdict] :
       {std::pair(60, "undecided"), {64, "suspect"}, {120, "undecided"}}) {
    EXPECT_EQ(verdicts("fill_slots", {3}, {threads}, {dense({10, 60}), slots, literal(60)}),
              std::string(verdict) + " safe");
  }
}

TEST(Judge, DivisionAndRemainder) {
  for (const int cols : {96, 64, 7}) {
    const View out = dense({50, cols});
    EXPECT_EQ(verdicts("div_mod", {40}, {128},
                       {third(50, cols), dense({cols}), out, stride(0, 0), cols, 50 * cols}),
              "safe safe safe");
    EXPECT_EQ(verdicts("div_mod", {40}, {128},
                       {third(49, cols), dense({cols - 1}), out, 3 * cols, cols, 50 * cols}),
              "wrong wrong safe");
  }
}

TEST(Judge, DivisionWithinAGridStrideLoop) {
  for (const auto& [rows, cols] : {std::pair(64, 128), {62, 128}, {50, 70}}) {
    const View x = dense({rows, cols});
    const int n = rows * cols;
    SCOPED_TRACE(to_string(x));
    EXPECT_EQ(
        in_loop(verdicts("pool_pairs", {7}, {256}, {x, dense({n / 4}), cols, cols / 2, n / 4})),
        "safe safe");
    EXPECT_EQ(in_loop(verdicts("join", {7}, {256}, {x, x, dense({2 * n}), cols, 2 * n})),
              "safe safe safe");
    EXPECT_EQ(in_loop(verdicts("double_in_place", {7}, {256},
                               {third(rows, cols), stride(0, 0), cols, n})),
              "safe");
  }
}

TEST(Judge, AStrideThatIsAnotherTensorsOrAxiss) {
  const View row = dense({20}).expanded({9, 20});
  EXPECT_EQ(verdicts("double_with_one_pitch", {9}, {32}, {row, dense({9, 20}), stride(0, 0), 20}),
            "safe suspect");
  EXPECT_EQ(verdicts("copy_rows", {6}, {32},
                     {dense({2, 1, 8}).expanded({2, 3, 8}), dense({48}), stride(0, 1), 8}),
            "suspect safe");
  EXPECT_EQ(verdicts("copy_rows", {6}, {32}, {dense({8}), dense({48}), 0, 8}), "safe safe");
}

TEST(Judge, AKernelNeedsNoStrideOfAnAxisThatItDoesNotWalk) {
  const View x = dense({5, 4, 8}).transposed(0, 1);
  EXPECT_EQ(verdicts("copy_rows", {4}, {32}, {x, dense({4, 8}), stride(0, 0), 8}), "safe safe");
}

TEST(Judge, ALoadedSlotCannotCrossFromOnePageToTheNext) {
  const View slots = dense({3}, Dtype::int32);
  EXPECT_EQ(verdicts("fill_slots", {3}, {16}, {dense({5, 4, 16}), slots, 16}), "undecided safe");
  EXPECT_EQ(verdicts("fill_slots", {3}, {16}, {dense({5, 8, 16}).sliced(1, 0, 4), slots, 16}),
            "suspect safe");
}

TEST(Judge, GridStrideLoopsOfAnyLength) {
  for (const std::int64_t n : {1, 1000, 100'003, 2'000'000'000}) {
    EXPECT_EQ(in_loop(verdicts("grid_stride", {132}, {256}, {dense({n}), dense({n}), n})),
              "safe safe")
        << n;
    EXPECT_EQ(in_loop(verdicts("grid_stride", {132}, {256}, {dense({n}), dense({n - 1}), n})),
              "safe wrong")
        << n;
  }
}

TEST(Judge, ALoopThatWrapsIsNotSafe) {
  constexpr std::int64_t n = (std::int64_t{1} << 32) - 5;
  EXPECT_EQ(verdicts("unsigned_grid_stride", {132}, {256}, {dense({n / 2}), n / 2}), "safe");
  EXPECT_NE(verdicts("unsigned_grid_stride", {132}, {256}, {dense({n}), n}), "safe");
}

TEST(Judge, VectorsWithATail) {
  const View all = dense({2000});
  EXPECT_EQ(verdicts("by_fours", {1}, {256}, {dense({1003}), all.sliced(0, 4, 1007), 1003}),
            "safe safe");
  const Judgement shifted =
      judged("by_fours", {1}, {256}, {all.sliced(0, 1, 1004), dense({1003}), 1003});
  EXPECT_EQ(shifted.verdict, Verdict::wrong);
  EXPECT_EQ(shifted.rulings[0].rule, Rule::alignment);
  EXPECT_EQ(verdicts("by_fours_if_aligned", {1}, {256}, {all.sliced(0, 1, 1025), dense({256})}),
            "safe safe");
}

TEST(Judge, AnOffsetThatWrapsIsWrongEvenIfItLandsInside) {
  constexpr std::int64_t pitch = 1 << 20;
  const auto first_ruling = [](std::int64_t rows) {
    return judged("first_of_rows", {rows}, {1},
                  {dense({rows, pitch}, Dtype::int8), dense({rows}, Dtype::int8), pitch})
        .rulings[0];
  };
  EXPECT_EQ(first_ruling(4096).verdict, Verdict::safe);
  EXPECT_EQ(first_ruling(4097).verdict, Verdict::wrong);
  EXPECT_EQ(first_ruling(4097).rule, Rule::index_overflow);
}

TEST(Judge, LoadedOffsetsLeaveTheBoundsOpenButNotTheLayout) {
  const View starts = dense({4}, Dtype::int32);
  const View out = dense({3, 96});
  EXPECT_EQ(verdicts("packed_rows", {3}, {128}, {dense({50, 96}), starts, out, 96, 96}),
            "undecided safe safe");
  EXPECT_EQ(verdicts("packed_rows", {3}, {128}, {third(50, 96), starts, out, stride(0, 0), 96}),
            "undecided safe safe");
  EXPECT_EQ(verdicts("packed_rows", {3}, {128}, {third(50, 96), starts, out, 96, 96}),
            "suspect safe safe");
  EXPECT_EQ(verdicts("packed_rows", {3}, {128}, {transposed(50, 96), starts, out, 96, 96}),
            "suspect safe safe");
  EXPECT_EQ(verdicts("packed_rows", {4}, {128}, {dense({50, 96}), starts, out, 96, 96}),
            "undecided wrong wrong");
}

TEST(Judge, BlocksThatRewriteOneElement) {
  EXPECT_EQ(verdicts("racy_sum", {1}, {32}, {dense({32}), dense({32})}), "safe safe");
  EXPECT_EQ(verdicts("racy_sum", {4}, {32}, {dense({128}), dense({32})}), "safe suspect");
  EXPECT_EQ(verdicts("atomic_sum", {4}, {32}, {dense({128}), dense({32})}), "safe safe");
  EXPECT_EQ(verdicts("racy_groups", {7}, {1}, {dense({7}), 7}), "safe");
  EXPECT_EQ(verdicts("racy_groups", {8}, {1}, {dense({7}), 7}), "suspect");
  EXPECT_EQ(verdicts("locked_sum", {4}, {1}, {dense({4}), dense({1}), dense({1}, Dtype::int32)}),
            "safe undecided safe");
}

TEST(Judge, NullAndEmptyTensors) {
  EXPECT_EQ(verdicts("optional_bias", {1}, {32}, {Argument(), dense({32})}), "safe safe");
  EXPECT_EQ(judged("optional_bias", {1}, {32}, {dense({32}), Argument()}).rulings[1].rule,
            Rule::null);
  EXPECT_EQ(verdicts("add", {1}, {32}, {dense({0}), dense({0}), dense({0}), 0}), "safe safe safe");
  EXPECT_EQ(verdicts("add", {0}, {32}, {dense({0}), dense({0}), dense({0}), 9}), "safe safe safe");
  EXPECT_EQ(verdicts("add", {1}, {32}, {dense({0}), dense({1}), dense({1}), 1}), "wrong safe safe");
}

TEST(Judge, WhatCannotBeFollowedIsUndecided) {
  const Ruling escaped = judged("hands_on", {1}, {32}, {dense({32}), dense({32})}).rulings[0];
  EXPECT_EQ(escaped.verdict, Verdict::undecided);
  EXPECT_THAT(escaped.reason, HasSubstr(" at kernels.cu:"));
  EXPECT_TRUE(kernel("from_table").has_hidden_pointers);
  EXPECT_EQ(verdicts("add", {1}, {32}, {dense({9}), dense({32}), dense({32}), Argument()}),
            "undecided safe safe");
}

TEST(Judge, TheFieldsOfAStructComeAfterTheParameters) {
  const Summary& summary = kernel("takes_accessors");
  const auto with = [&](const View& x, const View& out) {
    // nvcc also loads the neighbours of the fields that are used.
    std::vector<Argument> values(summary.arity());
    std::vector<Origin> origins(summary.arity());
    std::size_t data = 0;
    for (const Formal& formal : std::span(summary.parameters).subspan(summary.arity())) {
      const View& view = formal.field->position == 0 ? x : out;
      const std::int64_t offset = formal.field->offset;
      const auto axis = static_cast<int>(offset / 4 % 2);
      if (offset == 0) data = values.size();
      values.push_back(offset == 0 ? Argument(view)
                                   : Argument((offset < 16 ? view.shape() : view.strides())[axis]));
      origins.push_back(offset < 16 ? Origin{Origin::Kind::no_stride} : stride(data, axis).origin);
    }
    return text_of(
        judge(summary,
              {.grid = {6, 1, 1}, .block = {32, 1, 1}, .arguments = values, .origins = origins}));
  };
  EXPECT_EQ(with(transposed(6, 20), third(6, 20)), "safe safe");
  EXPECT_EQ(with(dense({5, 20}), dense({6, 20})), "wrong safe");
  EXPECT_EQ(with(dense({6, 20}), transposed(6, 20)), "safe suspect");
}

TEST(Judge, ATileThatIsStoredRowByRowIsFlaggedInATranspose) {
  for (const std::int64_t rows : {128, 256, 384}) {
    const auto with = [&](const View& out) {
      return verdicts("store_tiles", {rows / 128, 3}, {16, 16}, {out, 384});
    };
    EXPECT_EQ(with(dense({rows, 384})), "safe");
    EXPECT_EQ(with(transposed(rows, 384)), "suspect");
  }
}

TEST(Judge, RefusesALaunchThatDoesNotFit) {
  const View x = dense({8});
  EXPECT_THROW(judged("add", {1}, {8}, {x, x, x}), InvalidArgument);
  EXPECT_THROW(judged("add", {1}, {8}, {x, x, 8, 8}), InvalidArgument);
  EXPECT_THROW(judged("add", {1}, {8}, {x, x, x, 0.5}), InvalidArgument);
  EXPECT_THROW(judged("add", {1, 70'000}, {8}, {x, x, x, 8}), InvalidArgument);
}

TEST(Judge, DependsOnlyOnWhatReachesAnAddressOrAPathCondition) {
  std::vector<std::uint64_t> bits;
  for (const Formal& formal : kernel("noisy").parameters) bits.push_back(relevant_bits_of(formal));
  // The alignment of a float, a seed, a factor and a count.
  EXPECT_THAT(bits, testing::ElementsAre(3, 0, 0, UINT64_MAX));
}

}  // namespace
}  // namespace strideguard::ir
