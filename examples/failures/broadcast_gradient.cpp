// The gradient of a sum has strides (1, 0), and a flat kernel reads past its one value a row.

#include <iostream>
#include <vector>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

void add(const float* x, const float* y, float* out, int n) {
  for (int i = 0; i < n; ++i) out[i] = x[i] + y[i];
}

int main() try {
  const std::vector<float> per_row{10, 20};
  const std::vector<float> addend{1, 2, 3, 4, 5, 6};
  std::vector<float> sums(6);
  const sg::View grad = sg::view(per_row.data(), {2, 1}).expanded({2, 3}).named("grad");
  const sg::View y = sg::view(addend.data(), {2, 3});
  const sg::View out = sg::view(sums.data(), {2, 3});

  std::cout << sg::render(sg::check(sg::host(add), {}, grad, y, out, 6)) << '\n';
  sg::launch(sg::host(add, "add"), {.policy = sg::Policy::copy}, grad, y, out, 6);
  return sums == std::vector<float>{11, 12, 13, 24, 25, 26} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
