#include <set>
#include <string>

#include <strideguard/detail/text.hpp>

#include "common/executors.hpp"
#include "common/walk.hpp"
#include "copy/gpu/boxes.hpp"
#include "copy/gpu/gather.hpp"
#include "copy/gpu/planes.hpp"
#include "copy/gpu/tiles.hpp"
#include "copy_boxes.hpp"
#include "copy_cases.hpp"

// The GPU's plans, under tunings so small that little inputs reach every path. On the host, loops
// stand in for the threads, and run the same index arithmetic.

namespace strideguard::testing {
namespace {

using detail::BoxPlan;
using detail::concat;
using detail::CopyPlan;
using detail::GatherPlan;
using detail::PlanesPlan;
using detail::TilePlan;
using detail::WordsPlan;
using Tuning = detail::tuning::Copy;

Tuning random_tuning(Random& random) {
  Tuning tuning;
  tuning.min_planned_bytes = 0;
  if (random.one_in(3)) return tuning;
  tuning.boxes = random_box_tuning(random);
  if (random.one_in(4)) tuning.max_words = random.between(500, 5000);
  tuning.min_gathered_bytes = tuning.min_narrow_gathered_bytes = random.pick({1, 64, 1 << 30});
  tuning.min_staged_bytes = random.pick({1, 4096});
  tuning.min_joined_pitch = random.pick({1, 1, 64});
  tuning.min_tile_words = random.pick({1, 256, 1 << 30});
  tuning.min_tile_side_bytes = tuning.min_column_bytes = random.pick({1, 64});
  tuning.coarse_axis_bytes = {0, random.pick({0, 1 << 30, 1 << 30})};
  tuning.min_sectored_bytes = random.pick({1, 128, 1024});
  tuning.sector_bytes = random.pick({16, 32, 64});
  if (random.one_in(2)) {
    tuning.aligned_tiles.fill(
        {random.pick({16, 64, 512}), random.pick({16, 64, 512}), random.pick({1, 16, 256})});
    tuning.other_tiles = tuning.aligned_tiles;
  }
  tuning.strip_bytes = tuning.short_strip_bytes = tuning.joined_strip_bytes =
      random.pick({256, 16384});
  return tuning;
}

/// One name for each kernel.
std::string kind_of(const WordsPlan& plan) {
  return concat(plan.repeats ? "repeated " : "", "words of ", plan.word_bytes);
}
std::string kind_of(const GatherPlan& plan) {
  return concat(plan.shifts ? "shifting " : "", "gather of ", plan.word_bytes);
}
std::string kind_of(const PlanesPlan& plan) {
  return concat(plan.joins ? "joined" : "split", " planes of ", plan.word_bytes);
}
std::string kind_of(const BoxPlan& plan) {
  return concat(plan.gathering.is_even() ? "even" : "tabled", " boxes of ", plan.word_bytes);
}
std::string kind_of(const TilePlan& plan) {
  constexpr std::array kinds{"aligned", "skewed", "strided"};
  return concat(kinds.at(static_cast<std::size_t>(plan.kind)), " tiles of ", plan.word_bytes);
}

void run_on_host(const WordsPlan& plan) {
  detail::with_word_type(plan.word_bytes, [&]<class Word>(Word) {
    for_each_position(plan.axes, [&](const auto& at) {
      const auto word = detail::load<Word>(plan.source + at[CopyPlan::from]);
      std::byte* const target = plan.destination + at[CopyPlan::to];
      plan.repeats ? detail::store(target, detail::Repeated{}(word)) : detail::store(target, word);
    });
  });
}

void run_on_host(const GatherPlan& plan) {
  with_gather(plan, [](const auto& gather) {
    for (detail::NarrowIndex block = 0; block < gather.blocks(); ++block) {
      for (int thread = 0; thread < detail::tuning::block_threads; ++thread) gather(block, thread);
    }
  });
}

void run_on_host(const PlanesPlan& plan) {
  ASSERT_LE(plan.shared_bytes(), 48 << 10) << "more than every GPU gives a block";
  with_plane_copy(plan, [&](const auto& copy) {
    for (detail::NarrowIndex block = 0; block < count_positions(plan.strips); ++block) {
      std::vector<std::byte> shared(plan.shared_bytes(), std::byte{0xA5});
      const auto strip = copy.locate(block, shared.data());
      for (int i = 0; i < detail::tuning::block_threads; ++i) copy.read(strip, i);
      for (int i = 0; i < detail::tuning::block_threads; ++i) copy.write(strip, i);
    }
  });
}

void run_on_host(const BoxPlan& plan) {
  with_box_copy(plan, [&](const auto& copy) { run_boxes_on_host(plan, copy); });
}

void run_on_host(const TilePlan& plan) {
  ASSERT_LE(plan.shared_bytes(), 48 << 10) << "more than every GPU gives a block";
  const int threads = plan.threads;
  with_tile_copy(plan, [&](const auto& copy) {
    for (detail::NarrowIndex block = 0; block < count_positions(plan.tiles); ++block) {
      std::vector<std::byte> shared(plan.shared_bytes(), std::byte{0xA5});
      const auto tile = copy.locate(block, shared.data());
      bool is_near_an_end = false;
      for (int i = 0; i < threads; ++i) is_near_an_end |= copy.list_lines(tile, i, threads);
      for (int i = 0; i < threads; ++i) copy.read(tile, i, is_near_an_end);
      for (int i = 0; i < threads; ++i) copy.write(tile, i);
    }
  });
}

Dims shape_for_any_strategy(Random& random) {
  const auto side = [&](std::int64_t step) { return step * random.between(1, 300 / step); };
  switch (random.between(0, 8)) {
    case 0:
    case 1:
      return {side(1), side(1)};
    case 2:
      return {side(16), side(16)};
    case 3:
      return {random.between(1, 3),
              random.pick({1, 16}) * random.between(1, 3000 / 16) + random.pick({0, 0, 5}),
              random.between(2, 7)};
    case 4:
      return {random.between(2, 40), random.between(2, 30), random.between(2, 30)};
    default:
      return random_shape(random, random.pick({1, 2, 2, 3, 3, 4, 5, 9}), 30'000);
  }
}

/// Dense but for its axes' order, which random_placement() seldom is.
Placement permuted(Random& random, const Dims& shape) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  Placement placement{shape, shape, random.pick({0, 0, 0, 1, 3, 4})};
  std::int64_t stride = 1;
  for (const std::size_t axis : order) {
    placement.strides[axis] = std::exchange(stride, stride * shape[axis]);
  }
  placement.storage = placement.offset + stride;
  return placement;
}

/// Two batch axes of dense matrices, by rows or by columns, with gaps along either axis or neither.
Placement batch_of_matrices(Random& random, const Dims& shape, bool by_columns) {
  const std::int64_t inner = shape[2] * shape[3] + (random.one_in(8) ? random.between(1, 5) : 0);
  const std::int64_t outer = shape[1] * inner + random.pick({0, 0, 7});
  const std::int64_t offset = random.between(0, 40);
  return {shape,
          {outer, inner, by_columns ? 1 : shape[3], by_columns ? shape[2] : 1},
          offset,
          offset + shape[0] * outer};
}

class CopyPlans : public BackendTest {
 protected:
  void expect_right(Random& random, const Placement& to, const Placement& from) {
    const Tuning tuning = random_tuning(random);
    const auto run = [&](const View& destination, const View& source) {
      const CopyPlan plan = detail::plan_copy(destination, source);
      if (suits_memcpy(plan, tuning)) return copy(destination, source);
      for_each_launch(plan, tuning, [&](const auto& launch) {
        reached_.insert(kind_of(launch));
        if (device() == Device::host()) run_on_host(launch);
      });
      if (device() != Device::host()) copy_on_gpu(plan, nullptr, tuning);
    };
    expect_like_a_loop(random, device(), random_element(random), to, from, run);
  }

  /// How many kernels have run whose names hold this word.
  std::int64_t reached(std::string_view word) const {
    return std::ranges::count_if(
        reached_, [&](const std::string& kind) { return kind.find(word) != std::string::npos; });
  }

 private:
  std::set<std::string> reached_;
};
STRIDEGUARD_ON_BOTH_BACKENDS(CopyPlans);

TEST_P(CopyPlans, EqualANaiveLoopOnEveryPath) {
  for (int seed = 0; seed < (is_thorough() ? 50'000 : 5000) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Dims shape = shape_for_any_strategy(random);
    const auto place = [&](bool writable) {
      return random.one_in(3) ? random_placement(random, shape, writable) : permuted(random, shape);
    };
    const Placement to = place(true);
    Placement from = place(false);
    if (random.one_in(8)) from.strides[random.between(0, std::ssize(shape) - 1)] = 0;
    expect_right(random, to, from);
  }
  // Of the five sizes of word, the largest is never repeated or gathered. Two shift, and the
  // smallest is gathered only so. Only the largest two have strided tiles.
  EXPECT_EQ(reached("words"), 5 + 4);
  EXPECT_EQ(reached("gather"), 3 + 2);
  EXPECT_EQ(reached("planes"), 2 * 5);
  EXPECT_EQ(reached("aligned tiles"), 5);
  EXPECT_EQ(reached("skewed tiles"), 5);
  EXPECT_EQ(reached("strided tiles"), 2);
  EXPECT_EQ(reached("boxes"), 2 * 5);
}

TEST_P(CopyPlans, EqualANaiveLoopOnBatchesOfMatrices) {
  for (int seed = 0; seed < (is_thorough() ? 20'000 : 1000) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto side = [&] { return random.between(2, random.pick({6, 20, 60, 220})); };
    const std::int64_t rows = side();
    const std::int64_t columns = side();
    const Dims shape{random.between(1, 3), random.between(1, 2 + 30'000 / (rows * columns)), rows,
                     columns};
    const Placement to = batch_of_matrices(random, shape, false);
    expect_right(random, to, batch_of_matrices(random, shape, true));
  }
  EXPECT_EQ(reached("tabled boxes"), 5);
}

struct Layout {
  const char* kind;
  Dtype dtype;
  Dims shape;
  Dims strides;             ///< The source's. The destination is contiguous.
  std::int64_t offset = 0;  ///< Of both, in elements.

  std::set<std::string> kinds() const {
    const std::uintptr_t start = offset * info(dtype).size;
    const CopyPlan plan =
        detail::plan_copy(paper(shape, contiguous_strides(shape), dtype, (1L << 40) + start),
                          paper(shape, strides, dtype, (1L << 50) + start));
    std::set<std::string> all;
    for_each_launch(plan, {}, [&](const auto& launch) { all.insert(kind_of(launch)); });
    return all;
  }
};

void PrintTo(const Layout& layout, std::ostream* out) { *out << layout.kind; }

TEST(CopyPlan, GivesEachKindOfLayoutItsStrategy) {
  for (const Layout& layout :
       {Layout{"aligned tiles of 4", Dtype::float32, {4000, 5000}, {1, 4000}},
        {"aligned tiles of 4",
         Dtype::float32,
         {4, 6, 10, 10, 6, 40},
         {1, 4, 24, 240, 2400, 14'400}},
        {"even boxes of 4", Dtype::float32, {4001, 4999}, {1, 4001}},
        {"skewed tiles of 4", Dtype::float32, {4001, 99, 65}, {1, 4001, 396'099}},
        {"strided tiles of 8", Dtype::float64, {4000, 5000}, {2, 8000}},
        {"even boxes of 2", Dtype::float16, {4000, 5000}, {2, 8000}},
        {"tabled boxes of 1", Dtype::uint8, {9, 50'000, 3}, {150'000, 1, 50'000}},
        {"joined planes of 2", Dtype::float16, {9, 2048, 49}, {100'352, 1, 2048}},
        {"split planes of 1", Dtype::uint8, {9, 3, 50'000}, {150'000, 1, 3}},
        {"even boxes of 1", Dtype::uint8, {9, 3, 50'001}, {150'003, 1, 3}},
        {"tabled boxes of 4", Dtype::float32, {900, 200, 3}, {700, 1, 200}},
        {"tabled boxes of 2", Dtype::float16, {9000, 33, 33}, {1089, 1, 33}},
        {"tabled boxes of 1", Dtype::uint8, {9000, 7, 7}, {49, 1, 7}},
        {"tabled boxes of 1", Dtype::uint8, {1000, 1000, 3}, {3, 3000, 1}},
        {"joined planes of 2", Dtype::float16, {900, 64, 49}, {3136, 1, 64}},
        {"even boxes of 1", Dtype::uint8, {9, 64, 5001}, {320'064, 1, 64}},
        {"even boxes of 1", Dtype::uint8, {1 << 20}, {2}},
        {"gather of 4", Dtype::float32, {1 << 20}, {2}},
        {"shifting gather of 2", Dtype::float16, {999, 999}, {3000, 1}},
        {"words of 16", Dtype::float16, {999, 1000}, {3000, 1}},
        {"repeated words of 4", Dtype::float32, {1 << 20, 12}, {1, 0}},
        {"words of 4", Dtype::float32, {1000, 8}, {1, 1000}}}) {
    EXPECT_EQ(layout.kinds(), std::set<std::string>{layout.kind});
  }
}

/// Offsets and sizes are as odd as each strategy allows.
const std::array long_layouts{
    Layout{"words of 16", Dtype::uint8, {46'349, 46'352}, {46'384, 1}, 48},
    Layout{"repeated words of 1", Dtype::uint8, {44'739'277, 48}, {1, 0}, 48},
    Layout{"tabled boxes of 1", Dtype::uint8, {715'827'899, 3}, {5, 1}, 1},
    Layout{"shifting gather of 1", Dtype::uint8, {46'349, 46'351}, {46'354, 1}, 3},
    Layout{"joined planes of 1", Dtype::uint8, {26'512'151, 81}, {1, 26'512'160}, 16},
    Layout{"split planes of 1", Dtype::uint8, {3, 715'827'904}, {1, 3}, 48},
    Layout{"tabled boxes of 1", Dtype::uint8, {859'339, 49, 51}, {2499, 1, 49}, 11},
    Layout{"aligned tiles of 1", Dtype::uint8, {46'352, 46'384}, {1, 46'352}, 48},
    Layout{"skewed tiles of 1", Dtype::uint8, {46'349, 459, 101}, {1, 46'349, 21'274'191}, 7},
    Layout{"even boxes of 1", Dtype::uint8, {46'349, 46'351}, {1, 46'349}, 7},
    Layout{"even boxes of 1", Dtype::uint8, {46'349, 46'351}, {2, 92'699}, 9}};

TEST(CopyPlan, LeavesABlockToMemcpyUnlessAKernelIsFaster) {
  const auto suits = [](std::int64_t bytes, std::uintptr_t skew, bool crosses_devices) {
    CopyPlan plan = detail::plan_copy(paper({bytes}, {1}, Dtype::uint8, (1L << 40) + 3),
                                      paper({bytes}, {1}, Dtype::uint8, (1L << 41) + skew));
    plan.crosses_devices = crosses_devices;
    return suits_memcpy(plan, {});
  };
  EXPECT_FALSE(suits(1 << 24, 4, false));
  EXPECT_TRUE(suits(1 << 24, 19, false));
  EXPECT_TRUE(suits(1 << 24, 4, true));
  EXPECT_TRUE(suits(1000, 4, false));
}

TEST(CopyPlan, KeepsItsStrategyPastTwoToThe31) {
  for (const Layout& layout : long_layouts) {
    EXPECT_GT(paper(layout.shape).count(), 1L << 31);
    EXPECT_EQ(layout.kinds(), std::set<std::string>{layout.kind});
  }
}

class GpuLongCopy : public GpuTest, public ::testing::WithParamInterface<Layout> {};
INSTANTIATE_TEST_SUITE_P(, GpuLongCopy, ::testing::ValuesIn(long_layouts));

TEST_P(GpuLongCopy, EqualsANaiveLoopPastTwoToThe31) {
  const Layout& layout = GetParam();
  const bool is_batch = layout.shape.size() == 3;
  const auto of_matrix = [&](const Dims& dims) {
    return std::pair(dims[is_batch ? 1 : 0], dims[is_batch ? 2 : 1]);
  };
  const auto [rows, columns] = of_matrix(layout.shape);
  const auto [row_stride, column_stride] = of_matrix(layout.strides);
  const std::int64_t matrices = is_batch ? layout.shape[0] : 1;

  Bytes bytes(layout.offset + paper(layout.shape, layout.strides, Dtype::uint8).byte_range().end);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = byte_at(i);
  const Memory source(bytes, current_gpu());
  constexpr std::uint8_t untouched = 0xA5;
  bytes.assign(matrices * rows * columns + 2 * layout.offset, untouched);
  const Memory destination(bytes, current_gpu());
  bytes = Bytes();
  copy(destination.view(layout.shape, contiguous_strides(layout.shape), layout.offset),
       source.view(layout.shape, layout.strides, layout.offset));

  bytes = destination.read();
  const std::uint8_t* next = &bytes[layout.offset];
  std::int64_t wrong = 0;
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t start = layout.offset + matrix * layout.strides[0] + row * row_stride;
      for (std::int64_t column = 0; column < columns; ++column) {
        wrong += *next++ == byte_at(start + column * column_stride) ? 0 : 1;
      }
    }
  }
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(std::count(bytes.begin(), bytes.begin() + layout.offset, untouched), layout.offset);
  EXPECT_EQ(std::count(bytes.end() - layout.offset, bytes.end(), untouched), layout.offset);
}

}  // namespace
}  // namespace strideguard::testing
