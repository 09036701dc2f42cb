// Bounds that are settled by the indices that a launch loads. Each oracle is a plain loop.

#include <cstring>
#include <random>

#include "launches.hpp"

namespace strideguard::ir {
namespace {

using testing::HasSubstr;

template <class Integer>
View holding(const std::vector<Integer>& values) {
  return {values.data(), {std::ssize(values)}, Device::host()};
}

std::vector<std::byte> bytes_in(const View& view) {
  const auto* first = static_cast<const std::byte*>(view.data());
  return {first, first + view.byte_range().size()};
}

Judgement replayed(const std::string& name, std::int64_t blocks, std::int64_t threads,
                   std::initializer_list<Given> arguments) {
  HeldLaunch launch({blocks}, {threads}, arguments);
  launch.read = bytes_in;
  return judge(kernel(name), launch);
}

TEST(Replay, ALabelMustStayInItsRow) {
  const auto with = [](std::int64_t second, std::int64_t ignored) {
    const std::vector<std::int64_t> labels{0, second, 499};
    return replayed("pick_label", 3, 1,
                    {dense({3, 500}), holding(labels), dense({3}), 500, ignored});
  };
  EXPECT_EQ(text_of(with(-100, -100)), "safe safe safe");
  EXPECT_TRUE(with(7, -100).depends_on_values);
  EXPECT_EQ(text_of(with(500, -100)), "wrong safe safe");
  const Ruling ruling = with(-100, -1).rulings[0];
  EXPECT_EQ(ruling.verdict, Verdict::wrong);
  EXPECT_THAT(ruling.reason, HasSubstr("of block 1 reads 4 bytes at byte 1600"));
  EXPECT_THAT(ruling.reason, HasSubstr("labels[1] = -100"));
}

TEST(Replay, WithoutValuesOrWithValuesThatChangeItIsUndecided) {
  const std::vector<int> ids{1, 0};
  EXPECT_EQ(verdicts("take_rows", {2}, {32}, {dense({2, 8}), holding(ids), dense({2, 8}), 8}),
            "undecided safe safe");
  EXPECT_EQ(text_of(replayed("next_in_place", 2, 1, {holding(ids)})), "undecided");
}

TEST(Replay, OneBadTokenAmongManyIsFound) {
  std::vector<int> ids(100'000);
  std::minstd_rand random;
  for (int& each : ids) each = static_cast<int>(random() % 5000);
  const auto verdict = [&] {
    return replayed("take_rows", std::ssize(ids), 128,
                    {dense({5000, 700}), holding(ids), dense({std::ssize(ids), 700}), 700})
        .rulings[0];
  };
  EXPECT_EQ(verdict().verdict, Verdict::safe);
  ids[77'777] = 5000;
  EXPECT_THAT(verdict().reason, HasSubstr("ids[77777] = 5000"));
}

TEST(Replay, ALoopBetweenLoadedLimitsReadsOnlyItsOwnIndices) {
  std::minstd_rand random;
  int wrong = 0;
  for (int round = 0; round < 300; ++round) {
    std::vector<int> order(40);
    std::vector<int> starts(5);
    for (int& each : order) each = random() % 25 == 0 ? -1 : static_cast<int>(random() % 9);
    for (int& each : starts) each = static_cast<int>(random() % 41);
    bool is_wrong = false;
    for (std::size_t segment = 0; segment < 4; ++segment) {
      for (int i = starts[segment]; i < starts[segment + 1]; ++i) is_wrong |= order[i] < 0;
    }
    wrong += int{is_wrong};
    ASSERT_EQ(text_of(replayed("sum_segments", 4, 1,
                               {dense({9}), holding(order), holding(starts), dense({4})})),
              is_wrong ? "wrong safe safe safe" : "safe safe safe safe");
  }
  EXPECT_THAT(wrong, testing::AllOf(testing::Gt(50), testing::Lt(250)));
}

/// A byte is loaded at a random expression of the ids and of loaded integers, under a random mask.
class RandomAccess {
 public:
  explicit RandomAccess(unsigned seed) : random_(seed) {
    for (std::int16_t& each : table_) each = static_cast<std::int16_t>(number());
    summary_.parameters.assign(2, {.name = "", .kind = Formal::Kind::pointer, .is_read = true});
    const Id offset = built_.binary(Op::add, loaded(), expression(3));
    const Id condition =
        built_.binary(pick({Op::less, Op::signed_less, Op::equal}), expression(2), expression(2));
    summary_.accesses.push_back(
        {.width = 1,
         .offset = built_.resized(Op::sign_extend, offset, 64),
         .condition = random_() % 2 == 0 ? condition : built_.negation(condition)});
  }

  Verdict verdict() const {
    const View bytes = dense({size}, Dtype::uint8);
    const View table = holding(table_);
    HeldLaunch launch({blocks}, {threads}, {bytes, table});
    launch.read = bytes_in;
    return judge(summary_, launch).rulings[0].verdict;
  }

  bool leaves_the_view() const {
    bool leaves = false;
    for (std::int64_t point = 0; point < blocks * threads; ++point) {
      const std::int64_t offset = value(summary_.accesses[0].offset, point);
      leaves |= value(summary_.accesses[0].condition, point) != 0 && (offset < 0 || offset >= size);
    }
    return leaves;
  }

 private:
  static constexpr std::int64_t blocks = 8;
  static constexpr std::int64_t threads = 16;
  static constexpr std::int64_t size = 120;

  Op pick(std::initializer_list<Op> ops) { return ops.begin()[random_() % ops.size()]; }
  std::int64_t number() {
    return static_cast<std::int64_t>(random_() % 24) - (random_() % 16 == 0 ? 30 : 0);
  }

  Id loaded() {
    const Id index =
        built_.resized(Op::zero_extend, built_.leaf(pick({Op::block, Op::thread}), 32, 0), 64);
    const Id address = built_.binary(Op::add, built_.leaf(Op::pointer, 64, 1),
                                     built_.binary(Op::add, index, index));
    const Id leaf = built_.fresh(Op::loaded, 16);
    built_.define(leaf, built_.read(1, address, 16));
    return leaf;
  }

  Id expression(int depth) {
    const auto choice = random_() % (depth == 0 ? 3 : 9);
    if (choice == 0) return built_.constant(16, number());
    if (choice == 1)
      return built_.resized(Op::zero_extend, built_.leaf(pick({Op::block, Op::thread}), 32, 0), 16);
    if (choice == 2) return loaded();
    const Id left = expression(depth - 1);
    if (choice == 3)
      return built_.resized(pick({Op::zero_extend, Op::sign_extend}),
                            built_.resized(Op::truncate, left, 4), 16);
    if (choice < 6) {
      return built_.binary(
          pick({Op::shift_left, Op::shift_right, Op::signed_shift_right, Op::divide,
                Op::signed_divide, Op::remainder, Op::signed_remainder}),
          left, built_.constant(16, 1 + static_cast<std::int64_t>(random_() % 13)));
    }
    return built_.binary(pick({Op::add, Op::subtract, Op::multiply, Op::bit_and, Op::bit_or,
                               Op::bit_xor, Op::min, Op::signed_min, Op::max, Op::signed_max}),
                         left, expression(depth - 1));
  }

  std::int64_t value(Id id, std::int64_t point) const {
    const Node& node = built_[id];
    if (node.op == Op::constant) return node.value;
    if (node.op == Op::pointer) return 0;
    if (node.op == Op::block) return point / threads;
    if (node.op == Op::thread) return point % threads;
    if (node.op == Op::loaded) return value(*built_.meaning_of(id), point);
    const std::int64_t left = value(node.operands[0], point);
    if (node.op == Op::read) return table_[left / 2];
    return built_
        .apply(node, left, operand_count(node.op) == 2 ? value(node.operands[1], point) : 0)
        .value();
  }

  std::mt19937 random_;
  std::vector<std::int16_t> table_ = std::vector<std::int16_t>(threads);
  Summary summary_;
  Expressions& built_ = summary_.expressions;
};

TEST(RandomReplay, TheVerdictIsThatOfEveryThread) {
  int wrong = 0;
  constexpr int rounds = 20'000;
  for (unsigned seed = 0; seed < rounds; ++seed) {
    const RandomAccess access(seed);
    const bool leaves = access.leaves_the_view();
    wrong += int{leaves};
    ASSERT_EQ(access.verdict(), leaves ? Verdict::wrong : Verdict::safe) << "seed " << seed;
  }
  EXPECT_THAT(wrong, testing::AllOf(testing::Gt(rounds / 5), testing::Lt(4 * rounds / 5)));
}

}  // namespace
}  // namespace strideguard::ir
