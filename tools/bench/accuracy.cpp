// Each method's error and bound as a dot product gets harder. accuracy.gnuplot draws this table.

#include <array>
#include <cmath>

#include <strideguard/accumulator.hpp>
#include <strideguard/ill_conditioned.hpp>

#include "timing.hpp"

namespace strideguard::bench {
namespace {

constexpr std::int64_t term_count = 10'000;
constexpr int seeds = 9;
constexpr std::array methods{Method::pairwise, Method::kahan, Method::exact};

double loop_dot(const View& x, const View& y) {
  double sum = 0;
  for (std::int64_t i = 0; i < term_count; ++i) {
    sum += static_cast<const double*>(x.data())[i] * static_cast<const double*>(y.data())[i];
  }
  return sum;
}

/// The subtraction is exact, so even the error of a correctly rounded value shows.
double error_of(double value, Accumulator truth) {
  double negative = -value;
  truth.add(View(&negative, {}, Device::host()));
  return std::abs(truth.value(Dtype::float64));
}

/// The loop's error, then each method's error and bound, all relative to the true sum.
std::vector<double> measure(double condition, std::uint64_t seed) {
  const matchers::IllConditioned hard = matchers::ill_conditioned_dot(
      {.count = term_count, .condition = condition, .dtype = Dtype::float64, .seed = seed});
  Accumulator truth;
  truth.add(hard.x, hard.y);
  std::vector<double> columns{error_of(loop_dot(hard.x, hard.y), truth)};
  for (const Method method : methods) {
    const auto [value, bound] = dot(hard.x, hard.y, {.method = method});
    columns.insert(columns.end(), {error_of(value, truth), bound});
  }
  for (double& column : columns) column /= truth.value(Dtype::float64);
  return columns;
}

}  // namespace

void bench_accuracy() {
  std::printf("\n# Relative error of a float64 dot of %ld terms: the worst of %d seeds\n",
              term_count, seeds);
  std::puts("# condition      loop  pairwise     bound     kahan     bound     exact     bound");
  std::uint64_t seed = 0;
  for (int exponent = 0; exponent <= 40; exponent += 2) {
    const double condition = std::pow(10.0, exponent);
    std::vector<double> worst(1 + 2 * methods.size());
    for (int i = 0; i < seeds; ++i) {
      std::ranges::transform(measure(condition, seed++), worst, worst.begin(), std::ranges::max);
    }
    std::printf("%11.0e", condition);
    for (const double column : worst) std::printf("%10.1e", column);
    std::puts("");
  }
}

}  // namespace strideguard::bench
