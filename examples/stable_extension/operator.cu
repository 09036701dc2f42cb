#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>

#include <optional>

#include <strideguard/torch_stable.hpp>

#include "../torch_extension/add_rows.cuh"

namespace {

using torch::stable::Tensor;

/// x += y
void add_rows_in_place(const Tensor& x, const Tensor& y, std::optional<bool> repair) {
  std::optional<torch::stable::accelerator::DeviceGuard> on_its_device;
  if (x.is_cuda()) on_its_device.emplace(x.get_device_index());
  launch_add_rows(sg::view(x), sg::view(y), repair, sg::current_stream(x), sg::torch_allocator());
}

}  // namespace

STABLE_TORCH_LIBRARY(guarded_stable, library) {
  library.def("add_rows_(Tensor(a!) x, Tensor y, bool? repair=None) -> ()");
}

STABLE_TORCH_LIBRARY_IMPL(guarded_stable, CompositeExplicitAutograd, library) {
  library.impl("add_rows_", TORCH_BOX(&add_rows_in_place));
}
