// Conversions beside a device memcpy, and a few copies that need no PyTorch. beside_torch.py has
// the rest.

#include <cuda_bf16.h>

#include "gpu_table.cuh"

namespace strideguard::bench {

void bench_copies() {
  const GpuTable table("copies from C++");
  const Buffer from(elements * 4, current_gpu());
  const Buffer to(elements * 4, current_gpu());
  // The peer moves as many bytes in all.
  const auto row = [&](const char* work, const View& source, std::optional<Dtype> converted = {}) {
    const View destination = to.view(converted.value_or(source.dtype()), source.shape());
    const std::int64_t bytes = source.bytes() + destination.bytes();
    table.row(
        work, "memcpy", bytes,
        [&] { detail::copy_on(source.device(), destination, source, nullptr); },
        [&] {
          detail::check_cuda(
              cudaMemcpyAsync(to.data(), from.data(), bytes / 2, cudaMemcpyDeviceToDevice),
              "copying");
        });
  };

  const View floats = filled<float>(from, 1);
  row("transpose float32 8192 x 8192", floats.as_strided({8192, 8192}, {1, 8192}));
  row("transpose float32 8191 x 8193", floats.as_strided({8191, 8193}, {1, 8191}));
  const View halves = filled<__nv_bfloat16>(from, 1);
  row("transpose bfloat16 16384 x 8192", halves.as_strided({16384, 8192}, {1, 16384}));
  row("4096 of 12288 columns, bfloat16", halves.as_strided({16384, 4096}, {12288, 1}));
  row("convert 2^28 bfloat16 to float32", halves, Dtype::float32);
  row("convert 2^28 bfloat16 to float8_e4m3fn", halves, Dtype::float8_e4m3fn);
}

}  // namespace strideguard::bench
