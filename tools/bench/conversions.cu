// Conversions beside a device memcpy.

#include <cuda_bf16.h>

#include "gpu_table.cuh"

namespace strideguard::bench {

void bench_conversions() {
  const GpuTable table("conversions");
  const Buffer from(elements * 4, current_gpu());
  const Buffer to(elements * 4, current_gpu());
  // The peer moves as many bytes in all.
  const auto row = [&](const char* work, const View& source, Dtype dtype) {
    const View destination = to.view(dtype, source.shape());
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

  const View halves = filled<__nv_bfloat16>(from, 1);
  row("convert 2^28 bfloat16 to float32", halves, Dtype::float32);
  row("convert 2^28 bfloat16 to float8_e4m3fn", halves, Dtype::float8_e4m3fn);
}

}  // namespace strideguard::bench
