#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

#include <strideguard/detail/exchange.hpp>

namespace strideguard::python {
namespace {

using DlTensor = nb::dlpack::dltensor;

// The parts of DLPack 1's ABI that nanobind does not declare.

struct DlVersion {
  std::uint32_t major;
  std::uint32_t minor;
};

struct DlVersionedTensor {
  static constexpr std::uint64_t read_only_or_copied = 3;

  DlVersion version;
  void* context;
  void (*release)(DlVersionedTensor*);
  std::uint64_t flags;
  DlTensor tensor;
};

struct DlExchangeApi {
  DlVersion version;
  const DlExchangeApi* older;
  void* allocate;
  int (*lend)(void* object, DlVersionedTensor** out);
  void* adopt;
  int (*describe)(void* object, DlTensor* out);  ///< May be null.
  void* current_stream;
};

View view_of(const DlTensor& tensor) {
  return detail::dlpack_view({.data = tensor.data,
                              .device_type = tensor.device.device_type,
                              .device_id = tensor.device.device_id,
                              .rank = tensor.ndim,
                              .code = tensor.dtype.code,
                              .bits = tensor.dtype.bits,
                              .lanes = tensor.dtype.lanes,
                              .shape = tensor.shape,
                              .strides = tensor.strides,
                              .byte_offset = tensor.byte_offset});
}

View view_of(const DlVersionedTensor& lent) {
  detail::require_dlpack_version(lent.version.major);
  const View view = view_of(lent.tensor);
  return (lent.flags & DlVersionedTensor::read_only_or_copied) != 0 ? view.as_read_only() : view;
}

template <class T>
const T* contents(nb::handle capsule, const char* name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<const T*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

/// Null if the type has none of version 1.
const DlExchangeApi* exchange_api(nb::handle type) {
  const auto* api = contents<DlExchangeApi>(
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none()), "dlpack_exchange_api");
  while (api != nullptr && api->version.major != 1) api = api->older;
  return api;
}

std::optional<HeldView> exchanged_view(nb::handle array) {
  const DlExchangeApi* api = exchange_api(array.type());
  if (api == nullptr) return std::nullopt;
  DlVersionedTensor* lent = nullptr;
  if (api->lend(array.ptr(), &lent) != 0) throw nb::python_error();
  const nb::capsule owner(lent, [](void* held) noexcept {
    auto* tensor = static_cast<DlVersionedTensor*>(held);
    if (tensor->release != nullptr) tensor->release(tensor);
  });
  return HeldView{view_of(*lent), owner};
}

/// The capsule is left unconsumed, so that its own destructor releases the tensor.
HeldView capsule_view(nb::handle capsule) {
  if (const auto* lent = contents<DlVersionedTensor>(capsule, "dltensor_versioned")) {
    return {view_of(*lent), nb::borrow(capsule)};
  }
  if (const auto* tensor = contents<DlTensor>(capsule, "dltensor")) {
    return {view_of(*tensor), nb::borrow(capsule)};
  }
  throw InvalidArgument("__dlpack__() returned no DLPack capsule");
}

nb::ndarray<nb::array_api> to_dlpack(nb::handle held) {
  const View& view = nb::cast<const HeldView&>(held).view;
  const DtypeInfo& type = info(view.dtype());
  const int lanes = view.dtype() == Dtype::float4_e2m1fn_x2 ? 2 : 1;
  const std::vector<std::size_t> shape(view.shape().begin(), view.shape().end());
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(type.dlpack_code),
                                static_cast<std::uint8_t>(8 * type.size / lanes),
                                static_cast<std::uint16_t>(lanes)};
  const int place =
      view.device() == Device::host() ? nb::device::cpu::value : nb::device::cuda::value;
  return {view.data(), shape.size(), shape.data(),       held, view.strides().begin(),
          dtype,       place,        view.device().index};
}

/// A method without arguments. Its name is made once, and never released.
class Getter {
 public:
  explicit Getter(const char* name) : name_(PyUnicode_InternFromString(name)) {}

  nb::object operator()(nb::handle self) const {
    PyObject* result = PyObject_CallMethodNoArgs(self.ptr(), name_);
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }

 private:
  PyObject* name_;
};

struct Torch {
  const DlExchangeApi* api;
  std::array<nb::handle, 2> plain_types;
  Getter is_neg{"is_neg"};
  Getter is_conj{"is_conj"};
  Getter storage{"untyped_storage"};
  Getter storage_offset{"storage_offset"};
  Getter nbytes{"nbytes"};
};

std::optional<Torch> torch;

void read_torch(nb::handle tensor_type, nb::handle parameter_type) {
  const DlExchangeApi* api = exchange_api(tensor_type);
  if (api == nullptr || api->describe == nullptr) return;
  torch.emplace(Torch{api, {tensor_type.inc_ref(), parameter_type.inc_ref()}});
}

}  // namespace

bool is_plain_torch_tensor(nb::handle object) {
  const auto is_its_type = [&](nb::handle type) { return type.is(object.type()); };
  return torch && std::ranges::any_of(torch->plain_types, is_its_type);
}

std::optional<View> torch_view(nb::handle tensor) {
  if (!torch) return std::nullopt;
  DlTensor described;
  if (torch->api->describe(tensor.ptr(), &described) != 0) {
    PyErr_Clear();  // It holds a C++ stack trace. The caller's slower way names the cause.
    return std::nullopt;
  }
  View view = view_of(described);
  if (torch->is_neg(tensor).is(Py_True)) view = view.negated();
  if (info(view.dtype()).kind == DtypeKind::complex && torch->is_conj(tensor).is(Py_True)) {
    view = view.conjugated();
  }
  const auto offset = nb::cast<std::int64_t>(torch->storage_offset(tensor));
  const auto bytes = nb::cast<std::int64_t>(torch->nbytes(torch->storage(tensor)));
  const std::uintptr_t begin = view.address() - offset * view.element_size();
  return std::move(view).within({reinterpret_cast<void*>(begin), bytes});
}

void bind_dlpack(nb::module_& module) {
  module.def("read_torch", read_torch);
  module.def("torch_view", [](nb::handle tensor) -> std::optional<HeldView> {
    if (std::optional<View> view = torch_view(tensor)) return HeldView{std::move(*view)};
    return std::nullopt;
  });
  module.def("exchanged_view", exchanged_view);
  module.def("capsule_view", capsule_view);
  module.def("to_dlpack", to_dlpack);
}

}  // namespace strideguard::python
