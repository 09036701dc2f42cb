#pragma once

#include <optional>

#include "dlpack.hpp"

namespace strideguard::python {

/// Whether it is of a type that read_torch() was told needs no care: not a fake tensor, say.
bool is_plain_torch_tensor(nb::handle object);

/// A tensor of PyTorch's, with what DLPack leaves out. It is good until the tensor changes.
struct TorchTensor {
  DlTensor described;
  std::int64_t storage_offset = 0;
  std::int64_t storage_bytes = 0;
  bool is_neg = false;
  bool is_conj = false;

  /// A conversion, so that a vector can build the view in place.
  explicit operator View() const;
};

/// Nothing if it cannot be read without Python.
std::optional<TorchTensor> read_tensor(nb::handle tensor);

}  // namespace strideguard::python
