#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <strideguard/dlpack.hpp>

namespace strideguard::python {
namespace {

template <class T>
const T* contents(nb::handle capsule, const char* name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<const T*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

/// Nothing if its type has no DLPack exchange API.
std::optional<HeldView> exchanged_view(nb::handle array) {
  const DLPackExchangeAPI* api = exchange_api(array.type());
  if (api == nullptr) return std::nullopt;
  DLManagedTensorVersioned* lent = nullptr;
  if (api->managed_tensor_from_py_object_no_sync(array.ptr(), &lent) != 0) throw nb::python_error();
  const nb::capsule owner(lent, [](void* held) noexcept {
    auto* tensor = static_cast<DLManagedTensorVersioned*>(held);
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  });
  return HeldView{view(*lent), owner};
}

/// The capsule is left unconsumed, so that its own destructor releases the tensor.
HeldView capsule_view(nb::handle capsule) {
  if (const auto* lent = contents<DLManagedTensorVersioned>(capsule, "dltensor_versioned")) {
    return {view(*lent), nb::borrow(capsule)};
  }
  if (const auto* tensor = contents<DLTensor>(capsule, "dltensor")) {
    return {view(*tensor), nb::borrow(capsule)};
  }
  throw InvalidArgument("__dlpack__() returned no DLPack capsule");
}

nb::ndarray<nb::array_api> to_dlpack(nb::handle held) {
  const View& view = nb::cast<const HeldView&>(held).view;
  const DtypeInfo& type = info(view.dtype());
  const int lanes = detail::dlpack_lanes(view.dtype());
  const std::vector<std::size_t> shape(view.shape().begin(), view.shape().end());
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(type.dlpack_code),
                                static_cast<std::uint8_t>(8 * type.size / lanes),
                                static_cast<std::uint16_t>(lanes)};
  const int place =
      view.device() == Device::host() ? nb::device::cpu::value : nb::device::cuda::value;
  return {view.data(), shape.size(), shape.data(),       held, view.strides().begin(),
          dtype,       place,        view.device().index};
}

}  // namespace

const DLPackExchangeAPI* exchange_api(nb::handle type) {
  const auto* api = contents<DLPackExchangeAPIHeader>(
      nb::getattr(type, "__dlpack_c_exchange_api__", nb::none()), "dlpack_exchange_api");
  while (api != nullptr && api->version.major != 1) api = api->prev_api;
  return reinterpret_cast<const DLPackExchangeAPI*>(api);
}

void bind_dlpack(nb::module_& module) {
  module.def("exchanged_view", exchanged_view);
  module.def("capsule_view", capsule_view);
  module.def("to_dlpack", to_dlpack);
}

}  // namespace strideguard::python
