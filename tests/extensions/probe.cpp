// Operators that tell Python what strideguard makes of a tensor. With TORCH_TARGET_VERSION, only
// the stable ABI is used. Without it, torch.hpp is included beside torch_stable.hpp.

#include <torch/csrc/stable/library.h>

#include <string>

#include <strideguard/torch_stable.hpp>
#ifdef TORCH_TARGET_VERSION
#define PROBE old_probe
#else
#include <strideguard/torch.hpp>
#define PROBE probe
#endif

namespace {

namespace sg = strideguard;
using sg::detail::concat;
using torch::stable::Tensor;

static_assert(sg::dtype_of<c10::Half> == sg::Dtype::float16);

std::string as_json(const std::optional<sg::View>& view) {
  if (!view) return "null";
  const sg::Storage storage = view->storage().value_or(sg::Storage{});
  return concat(R"({"dtype": ")", view->dtype(), R"(", "device": ")", view->device(),
                R"(", "shape": )", sg::detail::shape_text(view->shape()), R"(, "strides": )",
                sg::detail::shape_text(view->strides()), R"(, "data": )", view->address(),
                R"(, "storage": [)", reinterpret_cast<std::uintptr_t>(storage.begin), ", ",
                storage.bytes, R"(], "conj": )", int{view->is_conj()}, R"(, "neg": )",
                int{view->is_neg()}, "}");
}

std::string describe(const std::optional<Tensor>& tensor, [[maybe_unused]] bool stable) {
#ifndef TORCH_TARGET_VERSION
  if (!stable) {  // A handle of the stable ABI is the address of an at::Tensor.
    return as_json(sg::optional_view(tensor ? *reinterpret_cast<const at::Tensor*>(tensor->get())
                                            : at::Tensor()));
  }
#endif
  return as_json(sg::optional_view(tensor));
}

std::string describe_undefined(bool optional) {
  return as_json(optional ? sg::optional_view(Tensor()) : sg::view(Tensor()));
}

std::int64_t stream_of(const Tensor& tensor) {
  return reinterpret_cast<std::int64_t>(sg::current_stream(tensor));
}

/// Takes a block on a stream of GPU 0, gives it back, and returns its address.
std::int64_t take_and_give_back(std::int64_t bytes, std::int64_t stream) {
  sg::Allocator& allocator = sg::torch_allocator<>();
  const auto on = reinterpret_cast<sg::Stream>(stream);
  void* const data = allocator.allocate(bytes, sg::Device::cuda(0), on);
  allocator.deallocate(data, bytes, sg::Device::cuda(0), on);
  return reinterpret_cast<std::int64_t>(data);
}

bool has_cuda_function(const std::string& name) {
  return sg::detail::shim::cuda_function<>(name.c_str()) != nullptr;
}

}  // namespace

STABLE_TORCH_LIBRARY(PROBE, library) {
  library.def("describe(Tensor? tensor, bool stable) -> str");
  library.def("describe_undefined(bool optional) -> str");
  library.def("stream_of(Tensor tensor) -> int");
  library.def("take_and_give_back(int bytes, int stream) -> int");
  library.def("has_cuda_function(str name) -> bool");
}

STABLE_TORCH_LIBRARY_IMPL(PROBE, CompositeImplicitAutograd, library) {
  library.impl("describe", TORCH_BOX(&describe));
  library.impl("describe_undefined", TORCH_BOX(&describe_undefined));
  library.impl("stream_of", TORCH_BOX(&stream_of));
  library.impl("take_and_give_back", TORCH_BOX(&take_and_give_back));
  library.impl("has_cuda_function", TORCH_BOX(&has_cuda_function));
}
