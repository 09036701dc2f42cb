#pragma once

#include <optional>

#include "binding.hpp"

namespace strideguard::python {

/// Whether it is of a type that read_torch() was told needs no care: not a fake tensor, say.
bool is_plain_torch_tensor(nb::handle object);

/// A tensor of PyTorch's, with its lazy bits and its storage. Nothing if DLPack cannot describe it.
std::optional<View> torch_view(nb::handle tensor);

}  // namespace strideguard::python
