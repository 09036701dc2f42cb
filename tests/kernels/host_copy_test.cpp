#include <gtest/gtest.h>

#include <new>
#include <vector>

#include <strideguard/copy.hpp>

#include "common/parallel.hpp"
#include "copy/host/copy.hpp"
#include "support/layouts.hpp"

namespace strideguard::testing {
namespace {

using Bytes = std::vector<std::uint8_t>;
using detail::HostCopyOptions;

constexpr std::array one_of_each_size{Dtype::int8, Dtype::float16, Dtype::float32, Dtype::int64,
                                      Dtype::complex128};

/// At an odd offset, with `order` listing the axes from the slowest, and a gap after each row.
Placement laid_out(const Dims& shape, const std::vector<int>& order, std::int64_t gap = 0) {
  Placement place{shape, shape, 3};
  std::int64_t stride = 1;
  for (const int axis : std::views::reverse(order)) {
    place.strides[axis] = stride;
    stride = stride * shape[axis] + (axis == order.back() ? gap : 0);
  }
  place.storage = stride + place.offset;
  return place;
}

/// A copy, and what a naive loop leaves in the destination's storage and the bytes around it.
class Case {
 public:
  Case(Dtype dtype, const Placement& to, const Placement& from, std::int64_t skew = 0)
      : dtype_(dtype), to_(to), from_(from), skew_(skew) {
    Random random(to.storage);
    source_ = random.bytes(from.storage * size() + skew);
    before_ = random.bytes(to.storage * size() + 2 * guard_bytes);
    expected_ = before_;
    const std::vector<std::int64_t> targets = to.positions();
    const std::vector<std::int64_t> origins = from.positions();
    for (std::size_t i = 0; i < targets.size(); ++i) {
      std::copy_n(&source_[origins[i] * size() + skew], size(),
                  &expected_[guard_bytes + targets[i] * size()]);
    }
  }

  template <class Copy>
  void check(const Copy& copy_views, const char* how) const {
    Bytes actual = before_;
    const View destination(&actual[guard_bytes + to_.offset * size()], dtype_, to_.shape,
                           to_.strides, Device::host());
    const View source(&source_[from_.offset * size() + skew_], dtype_, from_.shape, from_.strides,
                      Device::host());
    copy_views(destination, source);
    EXPECT_TRUE(actual == expected_)
        << to_string(destination) << " from " << to_string(source) << ", " << how;
  }

  void check_each_instruction_set(HostCopyOptions options = {}) const {
    for (const detail::CopyKernels& kernels : detail::copy_kernels()) {
      options.kernels = &kernels;
      check(
          [&](const View& destination, const View& source) {
            detail::copy_on_host(detail::plan_copy(destination, source), options);
          },
          kernels.instruction_set);
    }
  }

 private:
  static constexpr std::int64_t guard_bytes = 256;
  std::int64_t size() const { return info(dtype_).size; }

  Dtype dtype_;
  Placement to_;
  Placement from_;
  std::int64_t skew_;
  Bytes source_;
  Bytes before_;
  Bytes expected_;
};

TEST(HostCopy, TransposesSmallMatricesOfEveryShape) {
  const std::array sizes{2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 67};
  for (const Dtype dtype : one_of_each_size) {
    for (const int rows : sizes) {
      for (const int columns : sizes) {
        for (const int gap : {0, 1}) {
          const Dims shape{2, rows, columns};
          Case(dtype, laid_out(shape, {0, 1, 2}, gap), laid_out(shape, {0, 2, 1}, gap))
              .check_each_instruction_set();
        }
      }
    }
  }
}

TEST(HostCopy, MovesDenseRowsOfEveryLength) {
  for (int length = 2; length < 140; ++length) {
    const Dims shape{9, 3, length};
    Case(Dtype::int8, laid_out(shape, {0, 1, 2}, 1), laid_out(shape, {1, 0, 2}))
        .check_each_instruction_set();
  }
}

TEST(HostCopy, StreamsRowsThatStartAndEndAnywhereInALine) {
  for (int columns = 60; columns < 200; columns += 7) {
    const Dims shape{601, columns};
    Case(Dtype::int8, laid_out(shape, {0, 1}, 1 + columns % 2), laid_out(shape, {1, 0}))
        .check_each_instruction_set({.min_streamed_bytes = 0});
  }
}

TEST(HostCopy, PermutesAxesInEveryOrder) {
  for (const Dtype dtype : one_of_each_size) {
    for (const Dims& shape : {Dims{3, 37, 5, 71}, Dims{19, 2, 301, 3}}) {
      std::vector order{0, 1, 2, 3};
      const Placement to = laid_out(shape, order);
      do {
        const Case permutation(dtype, to, laid_out(shape, order));
        permutation.check_each_instruction_set();
        permutation.check_each_instruction_set(
            {.threads = 3, .bytes_per_thread = 1, .tile_bytes = 5000, .min_streamed_bytes = 0});
      } while (std::ranges::next_permutation(order).found);
    }
  }
}

TEST(HostCopy, EqualsANaiveLoopOnRandomLayoutsInTilesOfAnySize) {
  for (int seed = 0; seed < (is_thorough() ? 20'000 : 1000) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Dims shape = random_shape(random, random.pick({1, 2, 2, 3, 3, 4, 5, 9}), 40'000);
    const Dtype dtype = one_of_each_size[seed % one_of_each_size.size()];
    const Placement to = random_placement(random, shape, true);
    const Placement from = random_placement(random, shape, false);
    Case(dtype, to, from, random.pick({0, 0, 0, 0, 1, 2}))
        .check_each_instruction_set({.threads = random.pick({1, 1, 2, 5}),
                                     .bytes_per_thread = 100,
                                     .tile_bytes = random.pick({16, 300, 4096, 30'000, 1 << 18}),
                                     .min_streamed_bytes = random.pick({0, 1 << 30})});
  }
}

TEST(HostCopy, IsRightAtSizesThatAreThreadedAndStreamedByDefault) {
  const Dims shape{1023, 2055};
  ASSERT_GE(paper(shape).count() * 8, HostCopyOptions().min_streamed_bytes);
  for (const std::vector<int>& order : {std::vector{0, 1}, {1, 0}}) {
    Case(Dtype::int64, laid_out(shape, {0, 1}), laid_out(shape, order))
        .check([](const View& destination, const View& source) { copy(destination, source); },
               "by default");
  }
}

TEST(HostThreads, HandAnExceptionToTheCaller) {
  const auto fail = [](std::int64_t, std::int64_t) { throw std::bad_alloc(); };
  EXPECT_THROW(detail::in_parallel(4, 100, fail), std::bad_alloc);
}

}  // namespace
}  // namespace strideguard::testing
