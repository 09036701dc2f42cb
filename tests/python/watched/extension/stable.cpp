// An operator that uses only PyTorch's stable ABI.

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/tensor.h>

#include "kernels.hpp"
#include "stream.hpp"

namespace {

using torch::stable::Tensor;

void flat_into(const Tensor& x, const Tensor& out) {
  launch_flat(static_cast<float*>(x.data_ptr()), static_cast<float*>(out.data_ptr()),
              static_cast<int>(x.size(0)), static_cast<int>(x.size(1)),
              current_stream(x.is_cuda()));
}

}  // namespace

STABLE_TORCH_LIBRARY(stable, library) { library.def("flat_into(Tensor x, Tensor(a!) out) -> ()"); }

STABLE_TORCH_LIBRARY_IMPL(stable, CompositeExplicitAutograd, library) {
  library.impl("flat_into", TORCH_BOX(&flat_into));
}
