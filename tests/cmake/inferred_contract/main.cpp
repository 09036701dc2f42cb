#include <array>
#include <iostream>

#include <strideguard/contract_file.hpp>
#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

namespace {

/// The kernel's twin on the host, for two rows.
void copy_rows(const float* x, float* out, int pitch, int cols) {
  for (int i = 0; i < 2 * cols; ++i) out[i] = x[i / cols * pitch + i % cols];
}

}  // namespace

int main() try {
  const sg::Kernel kernel{sg::host(copy_rows), sg::read_contract("copy_rows.json")};
  std::array<float, 6> x{0, 1, 2, 3, 4, 5};
  std::array<float, 6> out{};
  const sg::View transposed = sg::View(x.data(), {3, 2}, sg::Device::host()).transposed();
  kernel[{.policy = sg::Policy::copy}](transposed, sg::View(out.data(), {2, 3}, sg::Device::host()),
                                       1, 3);
  return out == std::array<float, 6>{0, 2, 4, 1, 3, 5} ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
