// What the checks add to a valid launch of three tensors.

#include <cstdio>

#include <strideguard/strideguard.hpp>

#include "timing.hpp"

namespace strideguard::bench {
namespace {

constexpr double target_nanoseconds = 150;
constexpr int rows = 2048;
constexpr int columns = 8;

using Add = Target<const float*, const float*, float*, int>;

/// A backend as it is, but for the launch call itself.
class WithoutLaunch final : public detail::Backend {
 public:
  explicit WithoutLaunch(const Backend& real) : real_(real) {}
  Device device() const override { return real_.device(); }
  void run(const detail::Function&, const LaunchConfig&, void**) const override {}
  std::string name_of(const detail::Function&) const override { return "add"; }

 private:
  const Backend& real_;
};

struct Tensors {
  explicit Tensors(Device device)
      : memory(std::int64_t{3} * rows * columns * sizeof(float), device),
        x(part(0)),
        y(part(1)),
        out(part(2)) {}

  View part(std::int64_t i) const {
    return memory.view(Dtype::float32, {std::int64_t{3} * rows, columns})
        .sliced(0, i * rows, (i + 1) * rows);
  }

  Buffer memory;
  View x, y, out;
};

auto declared(const Add& add) {
  return Kernel{"add",
                add,
                in("x").shape("rows", "cols").align(16),
                in("y").shape("rows", "cols").align(16),
                out("out").shape("rows", "cols").align(16),
                size_of("x", 0)};
}

void print_figures(const char* work, const Timing& time) {
  std::printf("%-60s %7.1f  %7.1f to %-7.1f", work, time.median * 1e9, time.low * 1e9,
              time.high * 1e9);
}

void print_row(const char* work, const Timing& added) {
  print_figures(work, added);
  std::printf("  <= %.0f %s\n", target_nanoseconds,
              verdict(added.median * 1e9 <= target_nanoseconds));
}

void time_without_launch(const detail::Backend& real) {
  const WithoutLaunch backend(real);
  const Add add({.backend = &backend});
  const auto kernel = declared(add);
  const Tensors t(backend.device());
  constexpr int calls = 100'000;
  const auto seconds = take_turns(
      31, {[&] {
             return seconds_per_call(
                 calls, [&] { launch(add, {.grid = 64, .block = 256}, t.x, t.y, t.out, rows); });
           },
           [&] {
             return seconds_per_call(calls,
                                     [&] { kernel[{.grid = 64, .block = 256}](t.x, t.y, t.out); });
           }});
  print_row("sg::launch, launch call left out", summarise(seconds[0]));
  print_row("Kernel with shapes and a size, launch call left out", summarise(seconds[1]));
}

#ifdef __CUDACC__

void print_context(const char* work, const Timing& time) {
  print_figures(work, time);
  std::puts("");
}

__global__ void empty_add(const float*, const float*, float*, int) {}

void time_beside_raw_launch() {
  const Tensors t(current_gpu());
  const auto kernel = declared(empty_add);
  const auto* x = static_cast<const float*>(t.x.data());
  const auto* y = static_cast<const float*>(t.y.data());
  auto* sums = static_cast<float*>(t.out.data());
  // Short bursts, so that the queue never fills and the host never waits for the GPU.
  const auto burst = [](auto work) -> Trial {
    return [work] {
      synchronize();
      return seconds_per_call(100, work);
    };
  };
  const Trial raw = burst([&] { empty_add<<<64, 256>>>(x, y, sums, rows); });
  const Trial by_signature =
      burst([&] { launch(empty_add, {.grid = 64, .block = 256}, t.x, t.y, t.out, rows); });
  const Trial by_contract = burst([&] { kernel[{.grid = 64, .block = 256}](t.x, t.y, t.out); });
  const auto seconds = take_turns(3001, {raw, by_signature, raw, by_contract, raw, raw});

  const auto over_the_one_before = [&](std::size_t trial) {
    std::vector<double> differences = seconds[trial];
    for (std::size_t i = 0; i < differences.size(); ++i) differences[i] -= seconds[trial - 1][i];
    return summarise(differences);
  };
  print_row("sg::launch, less a raw launch", over_the_one_before(1));
  print_row("Kernel with shapes and a size, less a raw launch", over_the_one_before(3));
  print_context("(a raw launch less a raw launch: the noise)", over_the_one_before(5));
  print_context("(a raw <<<>>> launch)", summarise(seconds[0]));

  const Trial device_query = [] {
    int ordinal = 0;
    return seconds_per_call(100'000, [&] { cudaGetDevice(&ordinal); });
  };
  print_context("(cudaGetDevice, which is added if several GPUs are visible)",
                summarise(take_turns(31, {device_query})[0]));
}

#endif

}  // namespace

void bench_launch() {
  std::printf("\n%-60s %7s  %-18s  %s\n",
              has_gpu() ? "A valid launch of three tensors"
                        : "A valid launch of three tensors, on the host backend",
              "ns", "quartiles", "target");
  time_without_launch(has_gpu() ? detail::cuda_backend() : detail::host_backend());
#ifdef __CUDACC__
  if (has_gpu()) time_beside_raw_launch();
#endif
}

}  // namespace strideguard::bench
