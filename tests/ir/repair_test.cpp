#include <deque>

#include <strideguard/ir/repair.hpp>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;

/// Why the tensors that are flagged cannot be copied, or else their names, as in "copies x out".
std::string outcome(const std::string& name, Triple grid, Triple block,
                    std::initializer_list<Given> arguments) {
  const Summary& summary = kernel(name);
  const HeldLaunch launch(grid, block, arguments);
  std::vector<bool> is_copied(arguments.size());
  for (const Ruling& ruling : judge(summary, launch).rulings)
    is_copied[ruling.argument] = ruling.is_error();
  is_copied = tensors_to_copy(summary, launch, is_copied);

  std::string text = "copies";
  std::deque<View> copies;
  std::vector<Argument> repaired = launch.values;
  for (std::size_t i = 0; i < repaired.size(); ++i) {
    if (!is_copied[i] || repaired[i].view->is_contiguous()) continue;
    repaired[i] = copies.emplace_back(dense(repaired[i].view->shape(), repaired[i].view->dtype()));
    text += " " + summary.parameters[i].name;
  }
  for (std::size_t i = 0; i < repaired.size(); ++i) {
    const Origin& origin = launch.origins[i];
    if (origin.kind == Origin::Kind::stride)
      repaired[i] = repaired[origin.tensors[0]].view->strides()[origin.axis];
  }
  const std::optional<RepairObstacle> obstacle = find_repair_obstacle(summary, launch, repaired);
  return obstacle ? obstacle->reason : text;
}

/// A view that shares no memory with those of dense().
View apart(const View& view, int number = 1) {
  return {reinterpret_cast<void*>(view.address() + (std::uintptr_t{1} << 32) * number),
          view.dtype(), view.shape(), view.strides(), view.device()};
}

View stepped(std::int64_t rows, std::int64_t cols, std::int64_t step) {
  return apart(dense({rows, step * cols}).sliced(1, 0, step * cols, step));
}

TEST(Repair, CopiesOnlyWhatIsFlagged) {
  const View plain = dense({64, 8});
  EXPECT_EQ(outcome("add", {2}, {256}, {plain, apart(transposed(64, 8)), plain, 512}), "copies y");
}

TEST(Repair, ReplacesAStrideWhateverElseItEquals) {
  for (const View& x :
       {stepped(32, 32, 2), apart(transposed(32, 32)), apart(dense({}).expanded({32, 32}))}) {
    EXPECT_EQ(outcome("copy_rows", {32}, {32}, {x, dense({32, 32}), stride(0, 0), literal(32)}),
              "copies x")
        << to_string(x);
  }
}

TEST(Repair, IsNotBlockedByARowCountThatEqualsAStride) {
  EXPECT_EQ(
      outcome("dense_rows", {12}, {64}, {apart(transposed(12, 40)), dense({12, 40}), literal(40)}),
      "copies x");
}

TEST(Repair, CopiesTheTensorWhoseStrideAnotherBorrows) {
  const auto with_output = [](const View& out) {
    return outcome("double_with_one_pitch", {9}, {32},
                   {apart(third(9, 20)), out, stride(0, 0), literal(20)});
  };
  EXPECT_EQ(with_output(dense({9, 20})), "copies x");
  EXPECT_THAT(with_output(dense({9, 40})), HasSubstr("also walks out by pitch"));
  EXPECT_THAT(with_output(dense({8, 20})), HasSubstr("out would be wrong"));
}

TEST(Repair, IsRefusedIfAPitchMayBeInMemory) {
  const View x = apart(third(12, 32));
  const View out = dense({12, 32});
  for (const char* name : {"pitch_in_constant", "pitch_in_global"})
    EXPECT_THAT(outcome(name, {12}, {32}, {x, out}), testing::Not(testing::StartsWith("copies")))
        << name;
  EXPECT_THAT(outcome("pitch_in_tensor", {12}, {32}, {x, out, apart(dense({1}, Dtype::int32), 2)}),
              HasSubstr("worked out from the strides"));
}

TEST(Repair, IsRefusedIfAStrideIsCompiledIn) {
  // Three rows fit in the copy, and are the wrong ones.
  EXPECT_THAT(outcome("fixed_pitch", {3}, {32}, {stepped(9, 32, 3), dense({3, 32})}),
              HasSubstr("by 96, which is one of its strides"));
}

TEST(Repair, IsRefusedIfTheKernelMayBeWrittenForTheOrder) {
  const auto refusal = HasSubstr("may be written for the order");
  EXPECT_THAT(outcome("column_major", {2}, {32},
                      {apart(transposed(50, 96)), dense({50}), literal(50), literal(96)}),
              refusal);
  EXPECT_THAT(
      outcome("dense_rows", {64}, {64}, {apart(transposed(64, 64)), dense({4096}), literal(64)}),
      refusal);
  const View pixels = transposed(3, 40);
  EXPECT_THAT(outcome("add_channels", {1}, {120}, {apart(pixels), apart(dense({3}), 2), pixels}),
              refusal);
}

TEST(Repair, IsRefusedIfAnOffsetMayComeFromTheStrides) {
  const auto with_offset = [](const Given& offset) {
    return outcome("from_offset", {3}, {6}, {stepped(9, 6, 2), dense({18}), stride(0, 0), offset});
  };
  EXPECT_EQ(with_offset(literal(0)), "copies x");
  EXPECT_THAT(with_offset({24, {Origin::Kind::layout, {0}}}),
              HasSubstr("offset is worked out from the layout of x"));
  EXPECT_THAT(with_offset(0), HasSubstr("offset is of unknown origin"));
}

TEST(Repair, IsRefusedIfTheKernelReadsBeyondTheViewOnPurpose) {
  EXPECT_THAT(
      outcome("from_offset", {3}, {6}, {apart(third(9, 6)), dense({18}), stride(0, 0), literal(6)}),
      HasSubstr("beyond the view on purpose"));
}

TEST(Repair, NeverStagesWhatIsWrittenAtomically) {
  EXPECT_THAT(
      outcome("atomic_sum", {1}, {32}, {dense({32}), apart(dense({64}).sliced(0, 0, 64, 2))}),
      HasSubstr("total is written atomically"));
}

TEST(Repair, TakesLoadedValuesForIndicesOnlyIfTheirOriginIsKnown) {
  const View index = apart(dense({32}, Dtype::int32), 2);
  const View out = apart(dense({64}).sliced(0, 0, 64, 2));
  EXPECT_EQ(outcome("scatter", {1}, {32}, {dense({32}), {index, {Origin::Kind::no_stride}}, out}),
            "copies out");
  EXPECT_THAT(outcome("scatter", {1}, {32}, {dense({32}), index, out}),
              HasSubstr("index may hold offsets"));
}

TEST(Repair, IsRefusedIfNothingShowsWhatTheKernelNeeds) {
  EXPECT_THAT(outcome("hands_on", {1}, {32}, {apart(third(4, 8)), dense({32})}),
              HasSubstr("nothing shows"));
}

}  // namespace
}  // namespace strideguard::ir
