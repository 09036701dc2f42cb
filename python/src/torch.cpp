#include "torch.hpp"

#include <algorithm>
#include <array>
#include <span>

#include <strideguard/detail/exchange.hpp>

// DLPack leaves out a tensor's lazy bits and its storage, and asking Python for them would cost
// more than the rest of a guarded launch. So they come from the libtorch that the process has
// loaded. If that is not as expected here, nothing is read, and _arrays/libraries/torch.py asks
// Python.

namespace strideguard::python {
namespace {

/// How a torch.Tensor begins. What follows the head is an at::Tensor, which is one pointer.
struct TensorObject {
  PyObject head;
  const void* tensor;
};

/// at::toDLPackNonOwning. Only later versions of PyTorch look at its last parameter.
using Describe = void (*)(const void* tensor, DLTensor* out, bool read_only);
using ReadBit = bool (*)(const void* tensor);
using ReadInteger = std::int32_t (*)(const void* tensor, std::int64_t* out);  ///< 0 if it did.
using FindGrad = const void* (*)(const void* implementation);  ///< It gives an at::Tensor.
using ReadFlag = std::int32_t (*)(const void* tensor, bool* out);
using ReadAddress = std::int32_t (*)(const void* tensor, void** out);
using ReadCode = std::int32_t (*)(const void* tensor, std::int32_t* out);
using Release = std::int32_t (*)(void* tensor);

struct Torch {
  std::array<nb::handle, 2> plain_types;
  int first_gpu = 0;  ///< The number of the GPU that PyTorch calls cuda:0.
  const DLPackExchangeAPI* api = nullptr;
  Describe describe = nullptr;  ///< What `api` calls, if it is found. That saves 60 ns a tensor.
  ReadBit is_neg = nullptr;
  ReadBit is_conj = nullptr;
  ReadInteger storage_offset = nullptr;
  ReadInteger storage_bytes = nullptr;
  FindGrad grad = nullptr;
  ReadFlag is_defined = nullptr;
  ReadAddress data = nullptr;
  ReadCode dtype = nullptr;
  ReadAddress hold = nullptr;
  Release release = nullptr;
  bool is_layout_proved = false;
};

std::optional<Torch> torch;

/// From now on, objects of just these types are read without any Python code, if they can be.
void read_torch(nb::handle tensor_type, nb::handle parameter_type, int first_gpu) {
  Torch found{.plain_types = {tensor_type.inc_ref(), parameter_type.inc_ref()},
              .first_gpu = first_gpu,
              .api = exchange_api(tensor_type)};
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (found.api != nullptr && found.api->dltensor_from_py_object_no_sync != nullptr &&
      library != nullptr && look_up(library, "_ZN2at6native6is_negERKNS_6TensorE", found.is_neg) &&
      look_up(library, "_ZN2at6native7is_conjERKNS_6TensorE", found.is_conj) &&
      look_up(library, "aoti_torch_get_storage_offset", found.storage_offset) &&
      look_up(library, "_ZN3c1010TensorImpl12mutable_gradEv", found.grad) &&
      look_up(library, "aoti_torch_get_data_ptr", found.data) &&
      look_up(library, "aoti_torch_get_dtype", found.dtype) &&
      look_up(library, "aoti_torch_new_tensor_handle", found.hold) &&
      look_up(library, "aoti_torch_delete_tensor_object", found.release) &&
      look_up(library, "aoti_torch_is_defined", found.is_defined) &&
      look_up(library, "aoti_torch_get_storage_size", found.storage_bytes)) {
    const std::string describe = "_ZN2at17toDLPackNonOwningERKNS_6TensorEP8DLTensor";
    if (!look_up(library, describe.c_str(), found.describe))
      look_up(library, (describe + 'b').c_str(), found.describe);
    torch = found;
  }
}

/// The address of a tensor's at::Tensor, or null. The first tensor proves where it is.
const void* at_tensor(nb::handle object) {
  const auto& inner = reinterpret_cast<const TensorObject*>(object.ptr())->tensor;
  if (!torch->is_layout_proved) {
    if (inner != PyLong_AsVoidPtr(nb::getattr(object, "_cdata").ptr())) return nullptr;
    torch->is_layout_proved = true;
  }
  return static_cast<const void*>(&inner);
}

/// False if DLPack cannot describe the tensor. PyTorch's error holds a C++ stack trace, so it is
/// dropped, and the caller's slower way names the cause. `tensor` may be null.
bool describe(nb::handle tensor, const void* inner, DLTensor& described) try {
  if (torch->describe != nullptr) {
    torch->describe(inner, &described, false);
    return true;
  }
  if (!tensor.is_valid()) return false;
  if (torch->api->dltensor_from_py_object_no_sync(tensor.ptr(), &described) == 0) return true;
  PyErr_Clear();
  return false;
} catch (const std::exception&) {
  return false;
}

/// PyTorch tells DLPack that its integers of 1 to 7 bits are int8 or uint8. They are made opaque.
void mark_narrow_integers(const void* inner, DLDataType& dtype) {
  constexpr std::int32_t last_plain_byte = 1;  // PyTorch's codes for uint8 and int8 are 0 and 1.
  if (dtype.bits > 8 || (dtype.code != kDLInt && dtype.code != kDLUInt)) return;
  std::int32_t own = 0;
  if (torch->dtype(inner, &own) != 0 || own > last_plain_byte) dtype = {kDLOpaqueHandle, 8, 1};
}

/// Whether it is a wrapper of torch.func.functionalize, which has a plain type and a storage with
/// no memory. An empty tensor has no address either, whatever its storage.
bool is_functional(const TorchTensor& tensor) {
  if (tensor.storage().begin != nullptr || tensor.storage_bytes == 0) return false;
  return std::ranges::count(std::span(tensor.described.shape, tensor.described.ndim), 0) == 0;
}

/// It has one result and fills that in place, since copying it would stall on the fresh stores.
std::optional<TorchTensor> read_inner(nb::handle tensor, const void* inner) {
  std::optional<TorchTensor> read(std::in_place);
  if (inner == nullptr || !describe(tensor, inner, read->described) ||
      torch->storage_offset(inner, &read->storage_offset) != 0 ||
      torch->storage_bytes(inner, &read->storage_bytes) != 0) {
    read.reset();
    return read;
  }
  mark_narrow_integers(inner, read->described.dtype);
  DLDevice& device = read->described.device;
  if (device.device_type == kDLCUDA || device.device_type == kDLROCM)
    device = {kDLCUDA, torch->first_gpu + device.device_id};
  read->is_neg = torch->is_neg(inner);
  read->is_conj = torch->is_conj(inner);
  return read;
}

}  // namespace

bool is_plain_torch_tensor(nb::handle object) {
  const auto is_its_type = [&](nb::handle type) { return type.is(object.type()); };
  return torch && std::ranges::any_of(torch->plain_types, is_its_type);
}

std::optional<TorchTensor> read_tensor(nb::handle tensor) {
  std::optional<TorchTensor> read = torch ? read_inner(tensor, at_tensor(tensor)) : std::nullopt;
  if (read) {
    const auto [code, bits, lanes] = read->described.dtype;
    if (is_functional(*read) || !detail::known_dlpack_dtype(code, bits, lanes)) read.reset();
  }
  return read;
}

[[gnu::hot]] const void* at_tensor_of(nb::handle object) {
  return is_plain_torch_tensor(object) ? at_tensor(object) : nullptr;
}

const void* inner_of(nb::handle tensor) {
  return static_cast<const void*>(&reinterpret_cast<const TensorObject*>(tensor.ptr())->tensor);
}

const void* implementation_of(nb::handle tensor) {
  return reinterpret_cast<const TensorObject*>(tensor.ptr())->tensor;
}

void* data_of(nb::handle tensor) {
  void* data = nullptr;
  torch->data(inner_of(tensor), &data);
  return data;
}

std::int32_t dtype_code_of(nb::handle tensor) {
  std::int32_t dtype = 0;
  torch->dtype(inner_of(tensor), &dtype);
  return dtype;
}

std::optional<TorchPointer> read_pointer(nb::handle object) {
  const void* const inner = at_tensor_of(object);
  void* data = nullptr;
  std::int32_t dtype = 0;
  if (inner == nullptr || torch->data(inner, &data) != 0 || torch->dtype(inner, &dtype) != 0)
    return std::nullopt;
  return TorchPointer{reinterpret_cast<std::uintptr_t>(data), dtype};
}

bool has_grad(nb::handle tensor) {
  bool is_defined = false;
  return torch->is_defined(torch->grad(implementation_of(tensor)), &is_defined) != 0 || is_defined;
}

bool is_parameter(nb::handle tensor) { return torch->plain_types[1].is(tensor.type()); }

[[gnu::hot, gnu::flatten]] std::optional<TorchTensor> read_at_tensor(const void* tensor) {
  return torch ? read_inner({}, tensor) : std::nullopt;
}

[[gnu::hot]] HeldTensor hold_tensor(const void* tensor) {
  void* held = nullptr;
  bool is_defined = false;
  if (torch && torch->is_defined(tensor, &is_defined) == 0 && is_defined)
    torch->hold(tensor, &held);
  return {held, held != nullptr ? torch->release : nullptr};
}

void read_view(const void* tensor, std::optional<View>& view) try {
  view.reset();
  if (const auto read = read_at_tensor(tensor)) view.emplace(*read);
} catch (const Error&) {
  view.reset();
}

TorchTensor::operator View() const {
  if (!is_neg && !is_conj) return detail::view_of_dltensor(described, storage());
  const View view = detail::view_of_dltensor(described, storage());
  const View signed_view = is_neg ? view.negated() : view;
  return is_conj ? signed_view.conjugated() : signed_view;
}

void bind_torch(nb::module_& module) {
  module.def("read_torch", read_torch);
  module.def("torch_view", [](nb::handle tensor) -> std::optional<HeldView> {
    if (const std::optional<TorchTensor> read = read_tensor(tensor)) return HeldView{View(*read)};
    return std::nullopt;
  });
}

}  // namespace strideguard::python
