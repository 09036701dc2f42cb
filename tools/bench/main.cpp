#include <cstdio>
#include <exception>

#include <strideguard/gpu.hpp>

#include "timing.hpp"

int main() try {
#ifdef STRIDEGUARD_HAS_CUDA
  if (strideguard::has_gpu()) strideguard::bench::bench_bandwidth();
#endif
  if (!strideguard::has_gpu()) {
    std::puts("No GPU can be used: skipped the copies, the reductions and the CUDA launch.");
  }
  strideguard::bench::bench_launch();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
