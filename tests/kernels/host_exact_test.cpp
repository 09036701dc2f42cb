#include <sys/mman.h>

#include <cfenv>
#include <memory>
#include <numeric>
#include <set>

#include "hard_terms.hpp"
#include "reduce/exact/host/block_pass.hpp"
#include "reduce/exact/host/exact.hpp"
#include "support/floats.hpp"

namespace strideguard::testing {
namespace {

using detail::BlockKind;
using detail::HostSummation;

/// The ways in which a matrix of outputs by terms may lie in memory.
enum class Order : std::uint8_t {
  rows,
  padded_rows,
  stepped_rows,
  reversed_rows,
  one_row,  ///< Every output has the same terms.
  columns,
  padded_columns,
  stepped_columns,
  one_column,  ///< All terms of an output are the same.
};
constexpr int kinds_of_order = static_cast<int>(Order::one_column) + 1;

Dims strides_of(Order order, std::int64_t outputs, std::int64_t terms) {
  switch (order) {
    case Order::rows:
      return {terms, 1};
    case Order::padded_rows:
      return {terms + 3, 1};
    case Order::stepped_rows:
      return {2 * terms + 1, 2};
    case Order::reversed_rows:
      return {terms, -1};
    case Order::one_row:
      return {0, 1};
    case Order::columns:
      return {1, outputs};
    case Order::padded_columns:
      return {1, outputs + 5};
    case Order::stepped_columns:
      return {3, 3 * outputs};
    default:
      return {1, 0};
  }
}

/// At an odd offset. The storage ends with the last element, so AddressSanitizer sees a read past
/// that, and the NaN in the gaps spoils a sum that reads those.
Placement place_matrix(Order order, std::int64_t outputs, std::int64_t terms) {
  const Dims strides = strides_of(order, outputs, terms);
  const std::int64_t row_extent = (terms - 1) * std::abs(strides[1]);
  return {{outputs, terms},
          strides,
          3 + (strides[1] < 0 ? row_extent : 0),
          4 + (outputs - 1) * strides[0] + row_extent};
}

detail::Reduction reduction_of(const View& x, const View* y, const View& values,
                               const ReducedAxes& axes) {
  return detail::check_reduction({&x, y, &values}, axes, nullptr);
}

struct Matrices {
  TermFormats formats;
  std::int64_t outputs;
  std::int64_t terms;
  Order x_order = Order::rows;
  Order y_order = x_order;

  Terms draw(int seed, Data data) const {
    Random random(seed);
    TermDrawer drawer(random, formats);
    Terms all;
    for (std::int64_t output = 0; output < outputs; ++output) {
      const Terms row = drawer.draw(data, terms);
      all.x.insert(all.x.end(), row.x.begin(), row.x.end());
      all.y.insert(all.y.end(), row.y.begin(), row.y.end());
    }
    return all;
  }
};

/// The sum or dot of each row of some matrices, or of the whole of them.
class MatrixSums {
 public:
  MatrixSums(const Matrices& matrices, const Terms& terms, bool is_whole = false)
      : formats_(matrices.formats),
        outputs_(is_whole ? 1 : matrices.outputs),
        x_(formats_.x, place_matrix(matrices.x_order, matrices.outputs, matrices.terms), terms.x,
           Device::host()),
        y_(formats_.y, place_matrix(matrices.y_order, matrices.outputs, matrices.terms), terms.y,
           Device::host()),
        values_(formats_.value,
                is_whole ? Placement{{}, {}, 1, 3} : Placement{{outputs_}, {2}, 1, 2 * outputs_},
                {}, Device::host()),
        terms_{x_.values(), y_.values()} {
    const View y = y_.view();
    reduction = reduction_of(x_.view(), formats_.is_dot ? &y : nullptr, values_.view(),
                             is_whole ? all_axes : ReducedAxes(1));
    reduction.second_passes = &second_passes;
  }

  void add_terms(std::int64_t output, Exact& exact) const {
    const std::int64_t count = std::ssize(terms_.x) / outputs_;
    for (std::int64_t i = output * count; i < (output + 1) * count; ++i) {
      exact.add_product(terms_.x[i], terms_.y[i]);
    }
  }

  /// Holds the results of each instruction set to MPFR's, and counts all of their second passes.
  ::testing::AssertionResult are_exact(int threads = 1) {
    std::vector<double> expected;
    for (std::int64_t output = 0; output < outputs_; ++output) {
      Exact exact;
      add_terms(output, exact);
      expected.push_back(exact.rounded(formats_.value));
    }
    for (const detail::TileKernels& kernels : detail::tile_kernels()) {
      const std::int64_t size = formats_.value.bits / 8;
      for (std::int64_t i = 0; i < outputs_; ++i) {
        std::memset(reduction.values + 2 * i * size, 0x55, size);
      }
      detail::exact_on_host(reduction, {.threads = threads, .kernels = &kernels});
      const std::vector<double> results = values();
      const auto [result, wanted] = std::ranges::mismatch(results, expected, same_value);
      if (result != results.end()) {
        return ::testing::AssertionFailure()
               << "with " << kernels.instruction_set << ", output " << result - results.begin()
               << " of " << to_string(x_.view()) << " and " << to_string(y_.view()) << " is "
               << *result << ", not " << *wanted;
      }
    }
    return ::testing::AssertionResult(values_.gaps_are_untouched());
  }

  std::vector<double> values() const { return values_.values(); }

  detail::Reduction reduction;
  std::int64_t second_passes = 0;

 private:
  TermFormats formats_;
  std::int64_t outputs_;
  Floats x_, y_, values_;
  Terms terms_;  ///< As broadcasting left them.
};

TermFormats all_in(const Format& format, bool is_dot = true) {
  return {format, format, format, is_dot};
}

/// Checks the totals of each output, and returns how many of them have lost something.
int check_totals(const MatrixSums& sums, const detail::TileKernels& kernels,
                 HostSummation summation) {
  const detail::Tiling tiling(sums.reduction, kernels.lanes);
  const auto pass = std::make_unique<detail::BlockPass>(sums.reduction, tiling, kernels);
  int inexact = 0;
  std::int64_t output = 0;
  for (std::int64_t index = 0; index < tiling.places(); ++index) {
    const detail::Tiling::Place place = tiling.place(index);
    const auto& [above, below, sum] = pass->totals(place, 0, tiling.steps(), summation).words;
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    for (int i = 0; i < place.width; ++i, ++output) {
      Exact exact;
      sums.add_terms(output, exact);
      exact.add_product(sum[i], -1);
      EXPECT_LE(exact.to_double(MPFR_RNDU), above[i]) << kernels.instruction_set << ", " << i;
      EXPECT_GE(exact.to_double(MPFR_RNDD), -below[i]) << kernels.instruction_set << ", " << i;
      inexact += above[i] > -below[i] ? 1 : 0;
    }
  }
  return inexact;
}

// A wrong end rarely changes a rounded result, so this looks at the sums themselves.
TEST(HostExact, EnclosesTheTrueSums) {
  for (const HostSummation summation : {HostSummation::plain, HostSummation::compensated}) {
    int inexact = 0;
    for (const Format& format : all_formats) {
      const bool is_float64 = format.dtype == Dtype::float64;
      if (is_float64 && summation == HostSummation::plain) continue;
      for (int terms = 1; terms < 100; ++terms) {
        SCOPED_TRACE(::testing::Message() << format.bits << " bits, " << terms << " terms");
        const Matrices matrices{all_in(format, terms % 5 != 0), terms % 4 == 0 ? 1 : 11, terms,
                                terms % 3 == 0 ? Order::columns : Order::rows};
        // Products of float64 with any exponent would overflow.
        const Data wide = is_float64 ? Data::underflowing : Data::any_exponent;
        const MatrixSums sums(matrices,
                              matrices.draw(terms, terms % 7 < 4 ? wide : Data::cancelling));
        for (const detail::TileKernels& kernels : detail::tile_kernels()) {
          inexact += check_totals(sums, kernels, summation);
        }
      }
    }
    EXPECT_GT(inexact, 300);
  }
}

TEST(HostExact, EqualsMpfrOnRowsAndColumnsOfEachShortLength) {
  int seed = 0;
  for (const Format& format : all_formats) {
    for (const Order order : {Order::rows, Order::columns}) {
      for (int length = 1; length <= 73; ++length) {
        for (const auto& [outputs, terms] : {std::pair{19, length}, {length, 19}}) {
          ++seed;
          const Matrices matrices{all_in(format, seed % 5 != 0), outputs, terms, order};
          MatrixSums sums(matrices, matrices.draw(seed, static_cast<Data>(seed % kinds_of_data)));
          ASSERT_TRUE(sums.are_exact()) << "seed " << seed;
        }
      }
    }
  }
}

// The long sides are just past a packed block, a tile of outputs, and the longest run.
TEST(HostExact, EqualsMpfrForEachPairOfOrders) {
  std::set<BlockKind> kinds;
  for (int seed = 0; seed < kinds_of_order * kinds_of_order * (is_thorough() ? 60 : 4); ++seed) {
    Random random(seed);
    const auto pick_format = [&] { return all_formats[random.between(0, 3)]; };
    TermFormats formats = all_in(pick_format(), !random.one_in(5));
    if (formats.is_dot && random.one_in(4)) formats.y = pick_format();
    if (random.one_in(4)) formats.value = pick_format();
    std::int64_t outputs = random.pick({67, 131, 2051, 4099, 8195});
    std::int64_t terms = outputs < 200 ? random.between(1, 140) : random.pick({2, 3, 5, 10});
    if (random.one_in(2)) std::swap(outputs, terms);
    const Matrices matrices{formats, outputs, terms, static_cast<Order>(seed % kinds_of_order),
                            static_cast<Order>(seed / kinds_of_order % kinds_of_order)};
    // Most of the other kinds of data take the second pass, which would hide a wrong first one.
    const auto data =
        random.one_in(2) ? Data::ordinary : static_cast<Data>(random.between(1, kinds_of_data - 1));
    MatrixSums sums(matrices, matrices.draw(seed, data), random.one_in(5));
    ASSERT_TRUE(sums.are_exact()) << "seed " << seed;
    if (data == Data::ordinary) {
      EXPECT_LE(sums.second_passes, 1 + outputs / 100) << "seed " << seed;
    }
    kinds.insert(detail::Tiling(sums.reduction, detail::tile_kernels()[0].lanes).shape().kind);
  }
  EXPECT_EQ(kinds.size(), 3);
}

// Outputs lie along two axes, and so do terms, in any order in memory.
TEST(HostExact, EqualsMpfrOnLayers) {
  std::set<BlockKind> kinds;
  for (int seed = 0; seed < (is_thorough() ? 2000 : 80); ++seed) {
    Random random(seed);
    const Format& format = all_formats[seed % 4];
    std::vector sizes{random.between(2, 9), random.between(5, 30), random.between(9, 60),
                      random.pick({1L, 3L, 11L})};
    random.shuffle(sizes);
    const Dims shape = sizes;
    const Dims kept{shape[0], shape[1]};
    const Matrices matrices{all_in(format), shape[0] * shape[1], shape[2] * shape[3]};
    const Terms terms = matrices.draw(seed, seed % 3 == 0 ? Data::cancelling : Data::ordinary);
    const Placement place = random_placement(random, shape, true);
    const Floats x(format, place, terms.x, Device::host());
    const Floats y(format, random.one_in(4) ? random_placement(random, shape, true) : place,
                   terms.y, Device::host());
    std::vector<double> expected;
    for (std::int64_t first = 0; first < std::ssize(terms.x); first += matrices.terms) {
      Exact exact;
      for (std::int64_t i = first; i < first + matrices.terms; ++i) {
        exact.add_product(terms.x[i], terms.y[i]);
      }
      expected.push_back(exact.rounded(format));
    }
    const View ys = y.view();
    for (const detail::TileKernels& kernels : detail::tile_kernels()) {
      const Floats values(format, random_placement(random, kept, true), {}, Device::host());
      const detail::Reduction reduction = reduction_of(x.view(), &ys, values.view(), {2, 3});
      detail::exact_on_host(reduction, {.kernels = &kernels});
      ASSERT_TRUE(std::ranges::equal(values.values(), expected, same_value))
          << kernels.instruction_set << ", seed " << seed;
      ASSERT_TRUE(values.gaps_are_untouched());
      const detail::Tiling tiling(reduction, kernels.lanes);
      if (tiling.shape().max_layers > 1) kinds.insert(tiling.shape().kind);
    }
  }
  EXPECT_EQ(kinds.size(), 3);
}

TEST(HostExact, EqualsMpfrOnLongRuns) {
  int seed = 0;
  for (const Format& format : all_formats) {
    for (int data = 0; data < kinds_of_data; ++data) {
      for (const int terms : {31, 32, 33, 63, 257, 1001, 8191, 8192, 8193, 20'011}) {
        for (const bool is_dot : {false, true}) {
          const Matrices matrices{all_in(format, is_dot), 1, terms};
          MatrixSums sums(matrices, matrices.draw(++seed, static_cast<Data>(data)));
          ASSERT_TRUE(sums.are_exact()) << "seed " << seed;
        }
      }
    }
  }
}

TEST(HostExact, SettlesLongSumsTiesAndZerosInTheFirstPass) {
  constexpr int count = (1 << 20) + 13;
  const Matrices matrices{all_in(float32), 1, count};
  const std::vector ones(count, 1.0);
  Terms tie{ones, ones};
  tie.x[count / 3] = 0x1p24 + 1 - (count - 1);
  Terms zero{ones, ones};
  zero.x[count / 3] = 1 - count;
  for (const Terms& terms : {tie, zero, matrices.draw(1, Data::ordinary)}) {
    MatrixSums sums(matrices, terms);
    for (const int threads : {1, 3}) EXPECT_TRUE(sums.are_exact(threads));
    EXPECT_EQ(sums.second_passes, 0);
  }
}

// The second half of each row undoes the first, which one double cannot show and two can.
TEST(HostExact, SettlesSumsThatCancelWithoutTheSecondPass) {
  for (const Order order : {Order::rows, Order::columns}) {
    for (const auto& [outputs, length] : {std::pair{1, 600'001}, {13, 50'001}, {1001, 11}}) {
      const Matrices matrices{all_in(float32), outputs, length, order};
      Terms terms = matrices.draw(length, Data::ordinary);
      for (int first = 0; first < outputs * length; first += length) {
        for (int i = 0; i < length / 2; ++i) {
          terms.x[first + length - 1 - i] = -terms.x[first + i];
          terms.y[first + length - 1 - i] = terms.y[first + i];
        }
        terms.x[first + length / 2] *= 0x1p-30;
      }
      MatrixSums sums(matrices, terms);
      const detail::TileKernels& kernels = detail::tile_kernels().front();
      const detail::Tiling tiling(sums.reduction, kernels.lanes);
      ASSERT_FALSE(std::make_unique<detail::BlockPass>(sums.reduction, tiling, kernels)
                       ->settle(tiling.place(0), HostSummation::plain));
      for (const int threads : {1, 2}) EXPECT_TRUE(sums.are_exact(threads));
      EXPECT_EQ(sums.second_passes, 0) << outputs << " x " << length;
    }
  }
}

TEST(HostExact, TakesTheSecondPassWhereItCannotRoundUpwards) {
  const Matrices matrices{all_in(float32), 21, 10, Order::columns};
  MatrixSums sums(matrices, matrices.draw(5, Data::ordinary));
  detail::exact_on_host(sums.reduction, {.may_round_upwards = false});
  EXPECT_EQ(sums.second_passes, matrices.outputs);
  for (std::int64_t output = 0; output < matrices.outputs; ++output) {
    Exact exact;
    sums.add_terms(output, exact);
    EXPECT_EQ(sums.values()[output], exact.rounded(float32));
  }
}

TEST(HostExact, IgnoresAndKeepsTheCallersFloatingPointMode) {
  const Matrices matrices{all_in(float32, false), 1, 1001};
  const MatrixSums sums(matrices, matrices.draw(2, Data::underflowing));
  Exact exact;
  sums.add_terms(0, exact);
  for (const int rounding : {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}) {
    std::fesetround(rounding);
#ifdef __SSE2__
    constexpr unsigned flush_subnormals = 0x8040;
    const unsigned mode = __builtin_ia32_stmxcsr() | flush_subnormals;
    __builtin_ia32_ldmxcsr(mode);
#endif
    detail::exact_on_host(sums.reduction, {});
#ifdef __SSE2__
    EXPECT_EQ(__builtin_ia32_stmxcsr(), mode);
#endif
    EXPECT_EQ(std::fegetround(), rounding);
    std::fesetenv(FE_DFL_ENV);
    EXPECT_PRED2(same_value, sums.values()[0], exact.rounded(float32));
  }
}

constexpr std::int64_t period = 211;

std::vector<float> repeating_values(std::int64_t count) {
  const Terms cycle = Matrices{all_in(float32, false), 1, period}.draw(3, Data::positive);
  std::vector<float> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(cycle.x[i % period]);
  return values;
}

/// How many indices of an axis equal this one, modulo the period.
std::int64_t count_repeats(std::int64_t size, std::int64_t index) {
  return (size + period - 1 - index) / period;
}

/// Sums of overlapping windows on values that repeat, so that a count of each value gives a sum.
struct Windows {
  const char* name;
  Dims shape;  ///< The first two axes are those of the outputs, and the last two are reduced.
  Dims strides;
  BlockKind kind;
};

/// How many terms of an output lie at each distance from its first, modulo the period.
std::vector<std::int64_t> count_distances(const Windows& windows) {
  std::vector<std::int64_t> counts(period);
  for (std::int64_t i = 0; i < period; ++i) {
    for (std::int64_t j = 0; j < period; ++j) {
      const std::int64_t distance = i * windows.strides[2] + j * windows.strides[3];
      counts[distance % period] +=
          count_repeats(windows.shape[2], i) * count_repeats(windows.shape[3], j);
    }
  }
  return counts;
}

class HostExactPast31Bits : public ::testing::TestWithParam<Windows> {};

TEST_P(HostExactPast31Bits, EqualsMpfr) {
  const auto& [name, shape, strides, kind] = GetParam();
  const std::vector<float> storage =
      repeating_values(std::inner_product(shape.begin(), shape.end(), strides.begin(), period));
  const View x(storage.data(), Dtype::float32, shape, strides, Device::host());
  ASSERT_GT(x.count(), 1L << 31);
  std::vector<float> values(shape[0] * shape[1]);
  const detail::Reduction reduction =
      reduction_of(x, nullptr, View(values.data(), {shape[0], shape[1]}, Device::host()), {2, 3});
  const detail::Tiling tiling(reduction, detail::tile_kernels()[0].lanes);
  ASSERT_EQ(tiling.shape().kind, kind);
  ASSERT_TRUE(shape[0] == 1 || tiling.shape().max_layers > 1);
  detail::exact_on_host(reduction, {});

  const std::vector<std::int64_t> counts = count_distances(GetParam());
  std::vector<double> expected;
  for (std::int64_t start = 0; start < period; ++start) {
    Exact exact;
    for (std::int64_t i = 0; i < period; ++i) {
      exact.add_product(storage[(start + i) % period], static_cast<double>(counts[i]));
    }
    expected.push_back(exact.rounded(float32));
  }
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const std::int64_t start = i / shape[1] * strides[0] + i % shape[1] * strides[1];
    ASSERT_EQ(values[i], expected[start % period]) << "output " << i;
  }
}

// The long rows and the wide columns are cut into pieces, of which the last has one element.
INSTANTIATE_TEST_SUITE_P(
    , HostExactPast31Bits,
    ::testing::Values(
        Windows{"ShortRows", {1, 10'800'001, 1, 199}, {0, 2, 0, 1}, BlockKind::rows},
        Windows{"LongRows", {1, 257, 1, 8192 * 1024 + 1}, {0, 3, 0, 1}, BlockKind::rows},
        Windows{"WideColumns", {1, 4096 * 512 + 1, 1, 1025}, {0, 1, 0, 3}, BlockKind::columns},
        Windows{"PackedColumns", {1, 5003, 1, 430'001}, {0, 2, 0, 3}, BlockKind::columns},
        Windows{"BroadcastColumns", {1, 5003, 1, 430'001}, {0, 0, 0, 3}, BlockKind::columns},
        Windows{"LayersOfColumns", {37, 101, 1, 575'001}, {2, 1, 0, 5}, BlockKind::columns},
        Windows{"LayersOfWholeBlocks", {3, 70'001, 53, 199}, {7, 5, 2, 1}, BlockKind::whole}),
    [](const auto& test) { return test.param.name; });

TEST(HostExact, ReadsATransposedInputPast31Bits) {
  constexpr std::int64_t side = 46'349;
  constexpr std::int64_t pitch = 37;
  const std::vector<float> storage = repeating_values(side * (pitch + 1));
  const View x(storage.data(), Dtype::float32, {side, side}, {pitch, 1}, Device::host());
  const View y(storage.data(), Dtype::float32, {side, side}, {1, pitch}, Device::host());
  ASSERT_GT(x.count(), 1L << 31);
  Exact exact;
  for (std::int64_t i = 0; i < period; ++i) {
    for (std::int64_t j = 0; j < period; ++j) {
      const auto repeats = static_cast<double>(count_repeats(side, i) * count_repeats(side, j));
      exact.add_product(storage[i * pitch + j] * repeats, storage[i + j * pitch]);
    }
  }
  EXPECT_EQ(dot(x, y, {.dtype = Dtype::float64}).value, exact.rounded(float64));
}

// Only the pages that hold elements are ever touched.
TEST(HostExact, ReadsLinesThatLiePast32Bits) {
  constexpr std::int64_t lines = 9;
  constexpr std::int64_t run = 21;
  constexpr std::int64_t pitch = (1L << 31) + 5;
  constexpr std::size_t bytes = lines * pitch * sizeof(float);
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) GTEST_SKIP() << "this process may not reserve that many addresses";
  const Terms terms = Matrices{all_in(float32), lines, run}.draw(4, Data::ordinary);
  for (const std::int64_t step : {1, 2}) {
    for (std::int64_t i = 0; i < lines * run; ++i) {
      static_cast<float*>(memory)[i / run * pitch + i % run * step] =
          static_cast<float>(terms.x[i]);
    }
    const View x(memory, Dtype::float32, {lines, run}, {pitch, step}, Device::host());
    for (const int axis : {0, 1}) {
      std::vector<Exact> exact(axis == 0 ? run : lines);
      for (std::int64_t i = 0; i < lines * run; ++i) {
        exact[axis == 0 ? i % run : i / run].add_product(terms.x[i], terms.x[i]);
      }
      for (const detail::TileKernels& kernels : detail::tile_kernels()) {
        std::vector<float> values(exact.size());
        const View results(values.data(), {std::ssize(values)}, Device::host());
        detail::exact_on_host(reduction_of(x, &x, results, axis), {.kernels = &kernels});
        for (std::size_t i = 0; i < values.size(); ++i) {
          EXPECT_EQ(values[i], exact[i].rounded(float32)) << kernels.instruction_set;
        }
      }
    }
  }
  munmap(memory, bytes);
}

}  // namespace
}  // namespace strideguard::testing
