#include <numeric>

#include "common/executors.hpp"
#include "exact_on_host.hpp"
#include "exact_strategy.hpp"
#include "reduce_cases.hpp"

// These tests count the outputs that each enclosure of the GPU's first pass leaves to the second.

namespace strideguard::testing {
namespace {

using detail::ExactPlan;

/// Two matrices of normal values, and room for the dots of their rows.
template <class Real>
struct NormalRows {
  NormalRows(std::int64_t count, std::int64_t length)
      : rows(count), columns(length), x(rows * columns), y(x.size()), dots(rows) {
    std::mt19937_64 engine(rows);
    std::normal_distribution<Real> normal;
    for (Real& term : x) term = normal(engine);
    for (Real& term : y) term = normal(engine);
  }

  /// Takes from each row of x its part along that of y, so that only rounding is left of their dot.
  void project() {
    for (std::int64_t start = 0; start < rows * columns; start += columns) {
      const auto along_y = [&](const std::vector<Real>& terms) {
        return std::inner_product(&y[start], &y[start] + columns, &terms[start], 0.0L);
      };
      const long double share = along_y(x) / along_y(y);
      for (std::int64_t i = start; i < start + columns; ++i) {
        x[i] = static_cast<Real>(x[i] - share * y[i]);
      }
    }
  }

  ExactPlan plan(bool is_dot, bool float64_is_slow) {
    const View xs(x.data(), {rows, columns}, Device::host());
    const View ys(y.data(), {rows, columns}, Device::host());
    const View values(dots.data(), {rows}, Device::host());
    return detail::plan_exact(
        detail::check_reduction({&xs, is_dot ? &ys : nullptr, &values}, 1, nullptr),
        {float64_is_slow});
  }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<Real> x, y, dots;
};

std::size_t count_unsettled(const ExactPlan& plan, bool refines) {
  std::vector<std::max_align_t> scratch(plan.scratch.bytes / sizeof(std::max_align_t) + 1);
  return first_pass_on_host(plan, scratch.data(), refines).size();
}

/// The outputs of normal rows of float32 that float pairs do not settle.
std::size_t count_unsettled_by_pairs(std::int64_t rows, std::int64_t columns, bool is_dot) {
  NormalRows<float> terms(rows, columns);
  const ExactPlan plan = terms.plan(is_dot, true);
  EXPECT_TRUE(std::holds_alternative<detail::FloatPair>(plan.enclosure));
  return count_unsettled(plan, false);
}

TEST(FloatPairs, SettleNearlyAllOrdinaryOutputs) {
  EXPECT_LT(count_unsettled_by_pairs(10'000, 8, true), 10);
  EXPECT_LT(count_unsettled_by_pairs(10'000, 4, false), 10) << "of which many are ties";
  EXPECT_LT(count_unsettled_by_pairs(500, 2000, true), 5);
}

template <class Real>
void expect_cancelling_rows_to_need_the_finer_enclosure_only(bool float64_is_slow) {
  for (const auto& [rows, columns] :
       {std::pair{3000, 8}, {3000, 5}, {700, 64}, {600, 101}, {300, 1024}, {30, 4096}}) {
    NormalRows<Real> terms(rows, columns);
    terms.project();
    const ExactPlan plan = terms.plan(true, float64_is_slow);
    if (plan.first.chunks > 1) continue;
    EXPECT_GT(count_unsettled(plan, false), 0) << strategy_of(plan);
    EXPECT_EQ(count_unsettled(plan, true), 0) << strategy_of(plan);
  }
}

TEST(FinerEnclosure, SettlesRowsThatCancel) {
  expect_cancelling_rows_to_need_the_finer_enclosure_only<float>(false);
  expect_cancelling_rows_to_need_the_finer_enclosure_only<float>(true);
  expect_cancelling_rows_to_need_the_finer_enclosure_only<double>(false);
}

TEST(FinerEnclosure, ComesFirstForRowsThatOutgrowTheCaches) {
  NormalRows<float> terms(6, 50'257);
  terms.project();
  EXPECT_EQ(count_unsettled(terms.plan(true, false), false), 0);
}

using GpuFinerEnclosure = GpuTest;

// There are enough blocks for the later ones to start with the finer enclosure. In every 97th
// row, large terms of three sizes and their negatives hide the rest from that one too.
TEST_F(GpuFinerEnclosure, EqualsMpfrOnManyRowsThatCancel) {
  for (const auto& [rows, columns] : {std::pair{1'000'003, 7}, {100'003, 61}, {9001, 512}}) {
    NormalRows<float> terms(rows, columns);
    terms.project();
    std::vector<float> expected(rows);
    for (std::int64_t row = 0, i = 0; row < rows; ++row) {
      for (int k = 0; row % 97 == 0 && k < 3; ++k) {
        const std::int64_t mirrored = i + columns - 1 - k;
        terms.x[i + k] = terms.y[i + k] = terms.y[mirrored] = std::ldexp(1.0F, 120 - 35 * k);
        terms.x[mirrored] = -terms.x[i + k];
      }
      Exact exact;
      for (; i < (row + 1) * columns; ++i) exact.add_product(terms.x[i], terms.y[i]);
      expected[row] = static_cast<float>(exact.rounded(float32));
    }
    const Memory x(terms.x, current_gpu());
    const Memory y(terms.y, current_gpu());
    const Memory dots(terms.dots, current_gpu());
    const Memory<std::int64_t> count({0}, current_gpu());
    const View counter = count.view({});
    dot_into({dots.view({rows})}, x.view({rows, columns}), y.view({rows, columns}), 1,
             {.second_passes = &counter});
    EXPECT_TRUE(dots.read() == expected) << columns;
    EXPECT_EQ(count.read()[0], (rows + 96) / 97) << columns;
  }
}

}  // namespace
}  // namespace strideguard::testing
