#include <c10/core/DeviceGuard.h>

#include <strideguard/torch.hpp>

#include "add_rows.cuh"
#include "operator.hpp"

void add_rows_in_place(const at::Tensor& x, const at::Tensor& y, std::optional<bool> repair) {
  const c10::DeviceGuard on_its_device(x.device());
  launch_add_rows(sg::view(x), sg::view(y), repair, sg::current_stream(x), sg::torch_allocator());
}
