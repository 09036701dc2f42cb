// The host backend: the same checks and repairs, around an ordinary function.

#include <array>
#include <iostream>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

void scale(float* values, int count, float factor) {
  for (int i = 0; i < count; ++i) values[i] *= factor;
}

int main() try {
  std::array<float, 6> matrix{1, 2, 3, 4, 5, 6};
  const sg::View column = sg::view(matrix.data(), {3, 2}).sliced(1, 1, 2).named("column");

  const std::vector<sg::Finding> findings = sg::check(sg::host(scale), {}, column, 3, 10.0F);
  std::cout << sg::render(findings) << '\n';

  sg::launch(sg::host(scale, "scale"), {.policy = sg::Policy::copy}, column, 3, 10.0F);
  return findings.size() == 1 && matrix == std::array<float, 6>{1, 20, 3, 40, 5, 60} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
