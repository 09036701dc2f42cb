#include <c10/core/DeviceGuard.h>

#include <strideguard/strideguard.hpp>
#include <strideguard/torch.hpp>

#include "add_rows.hpp"

namespace sg = strideguard;

namespace {

/// One block for each row.
__global__ void add_rows(float* x, const float* y, std::int64_t x_pitch, std::int64_t y_pitch,
                         int columns) {
  for (int i = static_cast<int>(threadIdx.x); i < columns; i += static_cast<int>(blockDim.x)) {
    x[blockIdx.x * x_pitch + i] += y[blockIdx.x * y_pitch + i];
  }
}

}  // namespace

void add_rows_in_place(const at::Tensor& x, const at::Tensor& y, bool repair) {
  static const sg::Kernel kernel{"add_rows",
                                 add_rows,
                                 sg::inout("x").shape("rows", "columns").rows().may_alias("y"),
                                 sg::in("y").shape("rows", "columns").rows().broadcast().convert(),
                                 sg::stride_of("x", 0),
                                 sg::stride_of("y", 0),
                                 sg::size_of("x", 1)};
  const c10::DeviceGuard on_its_device(x.device());
  kernel[{.grid = x.size(0),
          .block = 256,
          .stream = sg::current_stream(x),
          .policy = repair ? sg::Policy::copy : sg::Policy::refuse,
          .allocator = &sg::torch_allocator()}](sg::view(x), sg::view(y));
}
