// A kernel with a declared contract, given one slice of a fused QKV projection.

#include <cmath>
#include <iostream>
#include <vector>

#include <strideguard/strideguard.hpp>

namespace sg = strideguard;

/// One warp for each row.
__global__ void rms_norm(const float* x, const float* w, float* out, std::int64_t pitch, int cols) {
  const float* row = x + blockIdx.x * pitch;
  const int lane = static_cast<int>(threadIdx.x);
  float squares = 0;
  for (int i = lane; i < cols; i += 32) squares += row[i] * row[i];
  for (int step = 16; step > 0; step /= 2) squares += __shfl_xor_sync(~0U, squares, step);
  const float scale = rsqrtf(squares / static_cast<float>(cols));
  for (int i = lane; i < cols; i += 32) {
    out[std::int64_t{blockIdx.x} * cols + i] = row[i] * scale * w[i];
  }
}

int main() try {
  if (!sg::has_gpu()) {
    std::cout << "This example needs a GPU.\n";
    return 77;
  }
  const sg::Kernel norm{"rms_norm",
                        rms_norm,
                        sg::in("x").shape("rows", "cols").unit_stride().align(16),
                        sg::in("w").shape("cols"),
                        sg::out("out").shape("rows", "cols").overwrites(),
                        sg::stride_of("x", 0),
                        sg::size_of("x", 1)};

  constexpr std::int64_t rows = 4;
  constexpr std::int64_t cols = 64;
  // Every q is 1, every k is -3 and every v is 5, so k normalises to -1.
  std::vector<float> values(rows * 3 * cols);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::array{1.F, -3.F, 5.F}[i / cols % 3];
  }
  const sg::Buffer qkv_memory(rows * 3 * cols * sizeof(float), sg::current_gpu());
  const sg::Buffer out_memory(rows * cols * sizeof(float), sg::current_gpu());
  const sg::View qkv = qkv_memory.view(sg::Dtype::float32, {rows, 3 * cols});
  const sg::View out = out_memory.view(sg::Dtype::float32, {rows, cols});
  sg::copy(qkv, sg::view(values.data(), {rows, 3 * cols}));

  const sg::View k = qkv.sliced(1, cols, 2 * cols);  // Padded rows: the kernel takes their pitch.
  const sg::View w = qkv.as_strided({cols}, {0});    // One weight, broadcast: this needs a copy.
  norm[{.grid = rows, .block = 32, .policy = sg::Policy::copy}](k, w, out);

  const sg::Bounded total = sg::sum(out);
  std::cout << "The outputs sum to " << total.value << ", after "
            << sg::copy_stats().at("rms_norm").direct.copies << " copy.\n";
  return std::abs(total.value + rows * cols) < 1e-3 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
