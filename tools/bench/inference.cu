// What strideguard::inference adds to a launch. It is a program of its own, since linking that
// library changes every launch. The kernels are those of the example engine.

#include <cstdio>

#include "../../examples/engine/launches.cuh"
#include "launch_timing.hpp"

namespace strideguard::bench {
namespace {

void print_judged(const char* work, const Timing& time, double max_seconds) {
  std::printf("%-56s %10.3f  %10.3f to %-10.3f <= %g %s\n", work, time.median * 1e6, time.low * 1e6,
              time.high * 1e6, max_seconds * 1e6, verdict(time.median <= max_seconds));
}

void bench_inference() {
  constexpr std::int64_t max_tokens = 2048;
  constexpr int width = 256;
  const Buffer memory(std::int64_t{4} * max_tokens * width * 2, Device::cuda(0));
  cudaMemset(memory.data(), 0, std::size_t{4} * max_tokens * width * 2);
  const View all = memory.view(Dtype::float16, {4 * max_tokens, width});
  const auto part = [&](std::int64_t number, std::int64_t tokens) {
    return all.sliced(0, number * max_tokens, number * max_tokens + tokens);
  };
  const View weight = part(2, 1).as_strided({width}, {1});
  const auto on_the_gpu = [](auto kernel) { return kernel; };
  const engine::Launches<decltype(on_the_gpu)> run{on_the_gpu};
  const View x = part(0, 8);
  const View out = part(1, 8);
  const Trial raw = burst([&] {
    engine::rms_norm<<<8, engine::norm_threads>>>(
        static_cast<__half*>(x.data()), static_cast<__half*>(weight.data()),
        static_cast<__half*>(out.data()), width, width, 1e-6F);
  });
  raw();  // The driver loads the module.

  std::printf("%-56s %10s  quartiles\n", "The engine's RMSNorm under inference", "us");
  const auto norm = [&] { run.norm(x, weight, out, width); };
  print_judged("its first launch", summarise({seconds_per_call(1, norm)}), 0.1);
  std::int64_t tokens = 8;
  const Trial new_shape = [&] {
    ++tokens;
    const View rows = part(0, tokens);
    const View results = part(1, tokens);
    synchronize();
    return seconds_per_call(1, [&] { run.norm(rows, weight, results, width); });
  };
  print_judged("a launch of a new shape", summarise(take_turns(501, {new_shape})[0]), 200e-6);
  print_judged("a launch that was seen before, less a raw launch",
               time_over(raw, burst(norm), 2001), 250e-9);

  const auto real = [&](std::int64_t number, const Dims& shape) {
    return View(part(number, 1).data(), Dtype::float32, shape, contiguous_strides(shape),
                x.device());
  };
  const View signal = real(0, {2, 4, 64});
  const View filtered = real(1, {2, 4, 64});
  const View taps = real(2, {4, 4});
  const engine::ConvParams params{64,
                                  4,
                                  256,
                                  64,
                                  256,
                                  64,
                                  static_cast<float*>(signal.data()),
                                  static_cast<float*>(taps.data()),
                                  static_cast<float*>(filtered.data())};
  const Trial raw_struct = burst([&] { engine::convolve<<<dim3(2, 4), 128>>>(params); });
  const auto mix = [&] { run.mix(signal, taps, filtered); };
  std::printf("\nIts convolution, which takes a struct\n");
  print_judged("its first launch", summarise({seconds_per_call(1, mix)}), 0.1);
  const Trial new_length = [&, length = std::int64_t{64}]() mutable {
    ++length;
    const View longer = real(0, {2, 4, length});
    const View results = real(1, {2, 4, length});
    synchronize();
    return seconds_per_call(1, [&] { run.mix(longer, taps, results); });
  };
  print_judged("a launch of a new shape", summarise(take_turns(501, {new_length})[0]), 200e-6);
  print_judged("a launch that was seen before, less a raw launch",
               time_over(raw_struct, burst(mix), 2001), 250e-9);
}

}  // namespace
}  // namespace strideguard::bench

int main() try {
  if (strideguard::has_gpu()) {
    strideguard::bench::bench_inference();
  } else {
    std::puts("No GPU can be used: skipped inference.");
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
