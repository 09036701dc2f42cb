#pragma once

#include <dlfcn.h>

#include <memory>
#include <optional>

#include "dlpack.hpp"

namespace strideguard::python {

/// Finds a function of one of PyTorch's libraries. Returns whether it is there.
template <class Function>
bool look_up(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

/// Whether it is of a type that read_torch() was told needs no care: not a fake tensor, say.
bool is_plain_torch_tensor(nb::handle object);

/// A tensor of PyTorch's, with what DLPack leaves out. It is good until the tensor changes.
struct TorchTensor {
  DLTensor described;
  std::int64_t storage_offset = 0;
  std::int64_t storage_bytes = 0;
  bool is_neg = false;
  bool is_conj = false;

  std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(described.data) + described.byte_offset;
  }
  Storage storage() const {
    const std::int64_t element_size = described.dtype.bits * described.dtype.lanes / 8;
    return {reinterpret_cast<void*>(address() - storage_offset * element_size), storage_bytes};
  }

  /// A conversion, so that a vector can build the view in place.
  explicit operator View() const;
};

/// Whether tensors of this dtype can be read and made without Python. Opaque bits cannot, since
/// only Python knows which of PyTorch's dtypes they stand for.
constexpr bool is_read_natively(Dtype dtype) { return info(dtype).dlpack_code >= 0; }

/// Nothing if it cannot be read without Python.
std::optional<TorchTensor> read_tensor(nb::handle tensor);

/// What Triton reads of a tensor.
struct TorchPointer {
  std::uintptr_t address;  ///< As data_ptr() gives it.
  std::int32_t dtype;      ///< PyTorch's own code, since DLPack gives some dtypes the same one.
};

/// Nothing unless it is a plain tensor with memory.
std::optional<TorchPointer> read_pointer(nb::handle object);

/// As data_ptr() gives it, and PyTorch's code for the dtype. They are for a tensor that has been
/// read.
void* data_of(nb::handle tensor);
std::int32_t dtype_code_of(nb::handle tensor);

/// The address of the at::Tensor inside a plain tensor, or null for any other object.
const void* at_tensor_of(nb::handle object);

/// The same, for a plain tensor that has been read before.
const void* inner_of(nb::handle tensor);
/// The c10::TensorImpl of such a tensor.
const void* implementation_of(nb::handle tensor);

/// Reads an at::Tensor, with no need of Python's lock. It gives nothing if the tensor has no
/// strided memory, or has a dtype that PyTorch cannot describe to DLPack.
std::optional<TorchTensor> read_at_tensor(const void* tensor);
/// The same, as a view that is made in place.
void read_view(const void* tensor, std::optional<View>& view);

/// A new reference to an at::Tensor, which needs no lock either. It is null for an undefined one.
using HeldTensor = std::unique_ptr<void, std::int32_t (*)(void*)>;
HeldTensor hold_tensor(const void* tensor);

/// Whether a plain tensor has a `.grad`. Python's getter would warn for one that is no leaf.
bool has_grad(nb::handle tensor);

/// Whether a plain tensor is a torch.nn.Parameter.
bool is_parameter(nb::handle tensor);

/// PyTorch's current stream. Nothing if the device is not the current one, or if this PyTorch or
/// this build cannot allocate and copy there without Python.
std::optional<Stream> torch_stream(Device device);

/// A new tensor from PyTorch's allocator, on a device that has a torch_stream().
nb::object torch_empty(const Dims& shape, const Dims& strides, Dtype dtype, Device device);

}  // namespace strideguard::python
