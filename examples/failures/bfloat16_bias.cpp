// A lookup table lacked bfloat16, so an epilogue could not take a [1024, 1] bias of that dtype.
// Here the kernel takes float32 alone, and any other number type is converted on the way in.

#include <cstdint>
#include <iostream>
#include <vector>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

void add_bias(float* x, const float* bias, int rows, int columns, int row_step, int column_step) {
  for (int row = 0; row < rows; ++row) {
    for (int i = 0; i < columns; ++i)
      x[row * columns + i] += bias[row * row_step + i * column_step];
  }
}

int main() try {
  const sg::Kernel epilogue{"add_bias",
                            sg::host(add_bias),
                            sg::inout("x").shape("rows", "columns"),
                            sg::in("bias").shape("rows", "columns").broadcast().strided().convert(),
                            sg::size_of("x", 0),
                            sg::size_of("x", 1),
                            sg::stride_of("bias", 0),
                            sg::stride_of("bias", 1)};

  std::vector<float> x(std::size_t{1024} * 16, 1);
  const std::vector<std::uint16_t> two_and_a_half(1024, 0x4020);
  const sg::View bias(two_and_a_half.data(), sg::Dtype::bfloat16, {1024, 1}, {1, 1},
                      sg::Device::host());
  epilogue[{.policy = sg::Policy::copy}](sg::view(x.data(), {1024, 16}), bias);

  std::cout << "1 + 2.5 = " << x.back() << '\n';
  return x == std::vector<float>(x.size(), 3.5F) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
