// An extension that has the launcher compiled in.

#include <ATen/ops/empty.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

#include <strideguard/torch.hpp>

void launch_linked(const strideguard::View& x, const strideguard::View& out);

namespace {

at::Tensor twice(const at::Tensor& x) {
  at::Tensor out = at::empty(x.sizes(), x.options());
  launch_linked(strideguard::view(x), strideguard::view(out));
  return out;
}

}  // namespace

PYBIND11_MODULE(linked, module) { module.def("twice", twice); }

TORCH_LIBRARY(linked, library) { library.def("twice(Tensor x) -> Tensor", twice); }
