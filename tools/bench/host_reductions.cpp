// Reductions on the host, beside a plain loop that is free to reorder and vectorise.

#include <array>
#include <numeric>
#include <random>
#include <thread>

#include <strideguard/detail/text.hpp>
#include <strideguard/reduce.hpp>

#include "timing.hpp"

namespace strideguard::bench {
namespace {

using detail::concat;

constexpr std::int64_t terms = std::int64_t{1} << 26;

template <class T>
std::vector<T> normal_values(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<T> normal;
  std::vector<T> values(terms);
  for (T& value : values) value = normal(random);
  return values;
}

template <class T>
T plain_dot(const T* x, const T* y, std::int64_t count) {
  std::array<T, 16> sums{};
  for (std::int64_t first = 0; first + std::ssize(sums) <= count; first += std::ssize(sums)) {
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += x[first + i] * y[first + i];
  }
  return std::accumulate(sums.begin(), sums.end(), T{0});
}

template <class T>
void rows_for(int threads) {
  std::vector<T> x = normal_values<T>(1);
  std::vector<T> y = normal_values<T>(2);
  std::vector<T> results(terms / 8);
  const auto plain = [&] {
    const std::int64_t share = terms / threads;
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (int i = 0; i < threads; ++i) {
      team.emplace_back([&, i] { results[i] = plain_dot(&x[i * share], &y[i * share], share); });
    }
  };
  const auto row = [&](const std::string& remark, const Dims& shape, int axis) {
    const View xs(x.data(), shape, Device::host());
    const View ys(y.data(), shape, Device::host());
    const View values(results.data(), {shape[1 - axis]}, Device::host());
    const auto exact = [&] { dot_into({values}, xs, ys, axis, {.threads = threads}); };
    print_bandwidth_row(
        {"host reductions", concat("exact dot, ", xs.dtype(), remark), "loop", 2 * xs.bytes(), 7},
        [&] { return seconds_per_call(1, exact); }, [&] { return seconds_per_call(1, plain); });
  };
  row(", 2^26", {1, terms}, 1);
  row(" [16384, 4096] axis 0", {16384, 4096}, 0);
  row(" [8388608, 8] axis 1", {terms / 8, 8}, 1);
  for (std::int64_t i = 0; i < terms / 2; ++i) {
    x[terms - 1 - i] = -x[i];
    y[terms - 1 - i] = y[i];
  }
  row(", 2^26 that cancel", {1, terms}, 1);
}

}  // namespace

void bench_host_reductions() {
  const int threads = std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
  print_bandwidth_heading(concat("The host, on ", threads, " threads"));
  rows_for<float>(threads);
  rows_for<double>(threads);
}

}  // namespace strideguard::bench
