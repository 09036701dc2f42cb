// Two kernels disagree on sum(x*y), since one fuses each multiply with its add. Is either wrong?

#include <cmath>
#include <cstdio>
#include <vector>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

int main() try {
  const std::vector<double> x{-0.5, 0.9, -0.7, -0.1, -0.6, 0.6};
  const std::vector<double> y{0.8, 0.8, 0.7, 0.4, 0.2, 0.8};
  double fused = 0;
  double unfused = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const volatile double product = x[i] * y[i];
    unfused += product;
    fused = std::fma(x[i], y[i], fused);
  }

  const sg::View xs = sg::view(std::span(x));
  const sg::View ys = sg::view(std::span(y));
  const sg::Bounded best = sg::dot(xs, ys, {.method = sg::Method::kahan});
  const sg::Bounded plain = sg::dot(xs, ys, {.method = sg::Method::pairwise});
  std::printf("true     %.17g +/- %.1e\n", best.value, best.bound);
  std::printf("fused    %.17g\nunfused  %.17g\n", fused, unfused);
  std::printf("They differ by %.1e, and rounding in a plain sum can cost %.1e.\n",
              std::abs(fused - unfused), plain.bound);
  return fused != unfused && std::abs(fused - unfused) <= plain.bound ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
