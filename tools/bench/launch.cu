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
    return memory.view(Dtype::float32, {3 * rows, columns}).sliced(0, i * rows, (i + 1) * rows);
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

void print_row(const char* work, const Timing& added) {
  std::printf("%-58s %7.1f  %6.1f to %-6.1f  <= %.0f %s\n", work, added.median * 1e9,
              added.low * 1e9, added.high * 1e9, target_nanoseconds,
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
  const auto seconds = take_turns(
      2001, {burst([&] { empty_add<<<64, 256>>>(x, y, sums, rows); }),
             burst([&] { launch(empty_add, {.grid = 64, .block = 256}, t.x, t.y, t.out, rows); }),
             burst([&] { kernel[{.grid = 64, .block = 256}](t.x, t.y, t.out); })});

  const auto over_raw = [&](std::size_t trial) {
    std::vector<double> differences = seconds[trial];
    for (std::size_t i = 0; i < differences.size(); ++i) differences[i] -= seconds[0][i];
    return summarise(differences);
  };
  print_row("sg::launch, less the raw launch before it", over_raw(1));
  print_row("Kernel with shapes and a size, less the raw launch", over_raw(2));
  const Timing raw = summarise(seconds[0]);
  std::printf("%-58s %7.1f  %6.1f to %.1f\n", "(a raw <<<>>> launch)", raw.median * 1e9,
              raw.low * 1e9, raw.high * 1e9);
}

#endif

}  // namespace

void bench_launch() {
  std::printf("\n%-58s %7s  %-16s  %s\n",
              has_gpu() ? "A valid launch of three tensors"
                        : "A valid launch of three tensors, on the host backend",
              "ns", "quartiles", "target");
  time_without_launch(has_gpu() ? detail::cuda_backend() : detail::host_backend());
#ifdef __CUDACC__
  if (has_gpu()) time_beside_raw_launch();
#endif
}

}  // namespace strideguard::bench
