#pragma once

#include <cstdint>

#include "binding.hpp"

// Calls straight into the libtorch that the process has loaded: of autograd, the dispatcher and the
// allocator. Through Python each would take a tenth as long as a launch. torch.hpp reads tensors,
// and those that are passed here must be ones for which its at_tensor_of() has answered.

namespace strideguard::python {

/// False proves that no tracer, dispatch mode or forward-mode derivative follows operations. It
/// also proves that this PyTorch has what the other functions here need.
bool may_torch_be_recording();

bool requires_grad(nb::handle tensor);
bool is_inference(nb::handle tensor);
bool is_inference_mode();

/// How many writes PyTorch has counted. An inference tensor has no count, and gives 0.
std::int64_t version_of(nb::handle tensor);
/// Counts a write that PyTorch has not seen.
void count_write(nb::handle tensor);

/// A tensor with the memory of `values`, whose gradient flows to the original. It does what
/// torch_stage.linked() does, for two tensors of one shape and dtype.
nb::object linked(nb::handle original, nb::handle values);

/// A new tensor on the current GPU, given PyTorch's code for its dtype. It is null if that fails or
/// cannot be done from here, and Python should then try, since it can word the error.
nb::object empty_on_gpu(const Dims& shape, const Dims& strides, std::int32_t dtype_code);

/// PyTorch's current stream on a GPU, or nothing if only Python can tell.
std::optional<Stream> current_stream(int ordinal);

/// Whether it is the `ctx` of an autograd.Function.
bool is_function_context(nb::handle value);

}  // namespace strideguard::python
