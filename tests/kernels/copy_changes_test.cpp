#include <gmock/gmock.h>

#include <bit>
#include <limits>

#include <strideguard/detail/comparison.hpp>
#include <strideguard/detail/copy_changes.hpp>
#include <strideguard/detail/round_trip.hpp>

#include "changes/plan.hpp"
#include "common/executors.hpp"
#include "common/indexer.hpp"
#include "copy_cases.hpp"

namespace strideguard::testing {
namespace {

/// Calls run(destination, source, baseline) with one bit changed in a random share of the elements,
/// and compares the destination's whole storage with a naive loop's.
template <class Run>
void expect_only_changes(Random& random, Device device, Dtype dtype, const Placement& to,
                         const Placement& from, const Run& run) {
  const std::int64_t size = info(dtype).size;
  const auto skew = [&] { return random.one_in(5) ? random.between(0, size - 1) : 0; };
  const std::int64_t to_skew = skew();
  const std::int64_t from_skew = skew();
  const std::vector<std::int64_t> targets = to.positions();
  const std::vector<std::int64_t> origins = from.positions();
  const Bytes before = random.bytes((std::ranges::max(origins) + 1) * size + from_skew);
  Bytes now = before;
  Bytes expected = random.bytes((to.storage + 1) * size);
  const Memory destination(expected, device);

  const int chances = random.pick({1, 2, 2, 50});
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (!random.one_in(chances)) continue;
    std::uint8_t* element = &now[origins[i] * size + from_skew];
    element[random.between(0, size - 1)] ^= static_cast<std::uint8_t>(1 << random.between(0, 7));
    std::copy_n(element, size, &expected[targets[i] * size + to_skew]);
  }
  const Memory source(now, device);
  const Memory baseline(before, device);
  const auto staged = [&](const Memory<std::uint8_t>& memory) {
    return memory.view_as(dtype, from.shape, from.strides, from.offset * size + from_skew);
  };
  const View target = destination.view_as(dtype, to.shape, to.strides, to.offset * size + to_skew);
  run(target, staged(source), staged(baseline));
  EXPECT_TRUE(destination.read() == expected)
      << to_string(target) << " from " << to_string(staged(source));
}

template <class Run>
void expect_only_changes_on_random_layouts(Device device, const Run& run) {
  for (int seed = 0; seed < 600 && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Dims shape = random_shape(random, random.pick({0, 1, 2, 2, 2, 3, 3, 4, 8, 11}), 10'000);
    const Dtype dtype = random_element(random);
    const Placement to = random.one_in(4) ? dense(shape) : random_placement(random, shape, true);
    const Placement from = random.one_in(2) ? dense(shape) : random_placement(random, shape, true);
    expect_only_changes(random, device, dtype, to, from, run);
  }
}

class CopyChanges : public BackendTest {
 protected:
  static void copy_changes(const View& destination, const View& source, const View& baseline) {
    detail::copy_changes_on(device(), destination, source, baseline, nullptr);
  }
};
STRIDEGUARD_ON_BOTH_BACKENDS(CopyChanges);

TEST_P(CopyChanges, EqualsANaiveLoopOnRandomLayouts) {
  expect_only_changes_on_random_layouts(device(), copy_changes);
}

TEST_P(CopyChanges, TakesEveryDtype) {
  Random random(1);
  for (const DtypeInfo& row : dtype_table) {
    expect_only_changes(random, device(), row.dtype, {{5, 6}, {9, 1}, 2, 50}, dense({5, 6}),
                        copy_changes);
  }
}

TEST_P(CopyChanges, TakesEnoughForSeveralThreads) {
  Random random(2);
  expect_only_changes(random, device(), Dtype::complex128, {{731, 733}, {1, 731}, 0, 731L * 733},
                      dense({731, 733}), copy_changes);
}

TEST_P(CopyChanges, ComparesBitsAndNotValues) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const Memory<float> destination({7, 7, 7}, device());
  const Memory<float> source({-0.0F, nan, 1}, device());
  const Memory<float> baseline({0.0F, nan, 1}, device());
  copy_changes(destination.view({3}), source.view({3}), baseline.view({3}));
  const std::vector<float> stored = destination.read();
  EXPECT_THAT(stored, ::testing::ElementsAre(0, 7, 7));
  EXPECT_EQ(std::bit_cast<std::uint32_t>(stored[0]), 0x8000'0000U);
}

TEST_P(CopyChanges, OfNothingChangesNothing) {
  const Memory<int> memory({1, 2, 3}, device());
  const auto nothing_at = [&](int offset) { return memory.view({2, 0}, {1, 1}, offset); };
  copy_changes(nothing_at(0), nothing_at(1), nothing_at(2));
  EXPECT_THAT(memory.read(), ::testing::ElementsAre(1, 2, 3));
}

TEST_P(CopyChanges, AComparisonFindsOneBitAnywhereInItsViews) {
  Random random(3);
  // The last size has more bytes than the most blocks take in one step.
  for (const std::int64_t bytes : {0, 1, 15, 16, 17, 4099, 16384, 16385, 70001, (1 << 24) + 37}) {
    const Bytes before = random.bytes(bytes + 1);
    const Memory baseline(before, device());
    const auto finds_change_at = [&](std::int64_t at) {
      Bytes now = before;
      now[at] ^= static_cast<std::uint8_t>(1 << random.between(0, 7));
      const Memory copy(now, device());
      return detail::Comparison(device(), copy.view({bytes}).data(), baseline.view({bytes}).data(),
                                bytes, nullptr)
          .finds_changes();
    };
    EXPECT_FALSE(finds_change_at(bytes)) << bytes;
    if (bytes == 0) continue;
    for (const std::int64_t at : {std::int64_t{0}, bytes - 1, random.between(0, bytes - 1)})
      EXPECT_TRUE(finds_change_at(at)) << at << " of " << bytes;
  }
}

/// Plans a trip for one tensor, makes it with another, and holds each step to a naive loop.
void expect_round_trip(Random& random, Device device, Dtype dtype, const Placement& placed) {
  const std::int64_t size = info(dtype).size;
  const std::vector<std::int64_t> places = placed.positions();
  const auto bytes = static_cast<std::int64_t>(places.size()) * size;
  const Placement packed = dense(placed.shape);
  const bool has_baseline = !random.one_in(3);
  Bytes expected = random.bytes((placed.storage + 1) * size);
  const Memory model(expected, device);
  const Memory original(expected, device);
  const auto view_of = [&](const Memory<std::uint8_t>& memory) {
    return memory.view_as(dtype, placed.shape, placed.strides, placed.offset * size);
  };
  Bytes values;
  for (const std::int64_t place : places)
    values.insert(values.end(), &expected[place * size], &expected[place * size] + size);

  // Either of the two may lie first.
  const std::array buffers{Memory(random.bytes(bytes), device),
                           Memory(random.bytes(bytes), device)};
  const std::size_t first = random.one_in(2) ? 1 : 0;
  const View copy = buffers[first].view_as(dtype, packed.shape, packed.strides, 0);
  const detail::RoundTrip trip(device, view_of(model), copy, has_baseline);
  const detail::RoundTrip::Memory memory{view_of(original).data(), copy.data(),
                                         buffers[1 - first].view({bytes}).data()};
  trip.copy_in(memory, nullptr);
  EXPECT_TRUE(buffers[first].read() == values);
  if (has_baseline) {
    EXPECT_TRUE(buffers[1 - first].read() == values);
  }

  const auto at = static_cast<std::size_t>(random.between(0, std::ssize(places) - 1));
  expected[places[at] * size] = ++values[at * size];
  const Memory changed(values, device);
  trip.write_back({memory.original, changed.view({bytes}).data(), memory.baseline}, nullptr);
  EXPECT_TRUE(original.read() == expected);
}

TEST_P(CopyChanges, ARoundTripServesAnotherTensorOfItsLayout) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Dims shape = random_shape(random, random.pick({0, 1, 2, 2, 3, 4}), 10'000);
    expect_round_trip(random, device(), random_element(random),
                      random_placement(random, shape, true));
  }
  // These take the planners of larger copies, and the last takes two launches to copy in.
  for (const std::int64_t side : {257, 384, 511, 600}) {
    Random random(static_cast<int>(side));
    for (int i = 0; i < 4; ++i)
      expect_round_trip(random, device(), Dtype::float32,
                        {{side, side}, {1, side}, 0, side * side});
  }
}

TEST(ChangesPlan, ForAGpuEqualsANaiveLoopOnTheHost) {
  expect_only_changes_on_random_layouts(Device::host(), [](const auto&... views) {
    detail::copy_changes_on_host(detail::plan_changes(Device::cuda(0), views...));
  });
}

TEST(ChangesPlan, ReachesPastTwoToThe32) {
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 5;
  const View source = paper({count});
  const detail::ChangesPlan plan =
      detail::plan_changes(Device::cuda(0), paper({count}, {3}), source, source);
  ASSERT_EQ(detail::count_positions(plan.axes), count);
  const detail::Indexer<3, detail::WideIndex> indexer(plan.axes);
  EXPECT_THAT(indexer(count - 1),
              ::testing::ElementsAre(12 * (count - 1), 4 * (count - 1), count - 1));
}

using GpuCopyChanges = GpuTest;

TEST_F(GpuCopyChanges, ReachesPastTwoToThe31) {
  constexpr std::int64_t rows = (std::int64_t{1} << 31) / 3 + 1000;
  const auto repeated = [&](const Bytes& row) {
    Buffer buffer(rows * 3, current_gpu());
    const Memory pattern(row, current_gpu());
    copy(buffer.view(Dtype::uint8, {rows, 3}), pattern.view({rows, 3}, {0, 1}));
    return buffer;
  };
  const Buffer destination = repeated({7, 7, 7});
  const Buffer source = repeated({1, 2, 3});
  const Buffer baseline = repeated({0, 2, 0});
  const auto all = [&](const Buffer& buffer) { return buffer.view(Dtype::uint8, {rows, 3}); };
  detail::copy_changes_on(current_gpu(), all(destination), all(source), all(baseline), nullptr);

  // These rows are from all over it, and the last is among them.
  constexpr std::int64_t step = (rows - 1) / 99;
  const View samples = all(destination).sliced(0, (rows - 1) % step, rows, step);
  const Memory fetched(Bytes(samples.count()), current_gpu());
  copy(fetched.view(samples.shape()), samples);
  Bytes expected;
  for (std::int64_t row = 0; row < samples.shape()[0]; ++row) {
    expected.insert(expected.end(), {1, 7, 3});
  }
  EXPECT_EQ(fetched.read(), expected);
}

}  // namespace
}  // namespace strideguard::testing
