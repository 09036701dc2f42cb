#include "dlpack.hpp"

#include <nanobind/ndarray.h>

#include <strideguard/detail/text.hpp>
#include <strideguard/dlpack.hpp>

namespace strideguard::python {
namespace {

template <class T>
const T* contents(nb::handle capsule, const char* name) {
  if (!capsule.is_valid() || PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  return static_cast<const T*>(PyCapsule_GetPointer(capsule.ptr(), name));
}

constexpr const char* versioned_name = "dltensor_versioned";
constexpr const char* plain_name = "dltensor";

/// The same, with one of AMD's GPUs numbered as this package numbers it.
DLTensor renumbered(DLTensor tensor) {
  if (tensor.device.device_type == kDLROCM)
    tensor.device = {kDLCUDA, detail::first_amd_gpu + tensor.device.device_id};
  return tensor;
}

/// The capsule is left unconsumed, so that its own destructor releases the tensor.
HeldView capsule_view(nb::handle capsule) {
  if (const auto* lent = contents<DLManagedTensorVersioned>(capsule, versioned_name)) {
    detail::require_dlpack_version(lent->version.major);
    DLManagedTensorVersioned own = *lent;
    own.dl_tensor = renumbered(own.dl_tensor);
    return {view(own), nb::borrow(capsule)};
  }
  if (const auto* tensor = contents<DLTensor>(capsule, plain_name)) {
    return {view(renumbered(*tensor)), nb::borrow(capsule)};
  }
  throw InvalidArgument("__dlpack__() returned no DLPack capsule");
}

/// Nothing if its type has no DLPack exchange API.
std::optional<HeldView> exchanged_view(nb::handle array) {
  const DLPackExchangeAPI* api = exchange_api(array.type());
  if (api == nullptr) return std::nullopt;
  DLManagedTensorVersioned* lent = nullptr;
  if (api->managed_tensor_from_py_object_no_sync(array.ptr(), &lent) != 0) throw nb::python_error();
  return capsule_view(nb::capsule(lent, versioned_name, [](void* held) noexcept {
    auto* tensor = static_cast<DLManagedTensorVersioned*>(held);
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }));
}

/// The type that its producer gave a view from capsule_view(), or else that of the view's dtype.
DLDataType dlpack_type_of(const HeldView& held) {
  const DtypeInfo& type = info(held.view.dtype());
  const DLTensor* lent = contents<DLTensor>(held.owner, plain_name);
  if (const auto* versioned = contents<DLManagedTensorVersioned>(held.owner, versioned_name))
    lent = &versioned->dl_tensor;
  if (lent != nullptr && std::int64_t{lent->dtype.bits} * lent->dtype.lanes == 8 * type.size)
    return lent->dtype;
  if (lent != nullptr) {
    throw InvalidArgument(detail::concat("strideguard cannot hand DLPack values of ",
                                         int{lent->dtype.bits}, " bits that are padded to bytes"));
  }
  if (type.dlpack_code < 0) throw InvalidArgument(detail::concat("DLPack has no ", type.name));
  const int lanes = detail::dlpack_lanes(type.dtype);
  return {static_cast<std::uint8_t>(type.dlpack_code),
          static_cast<std::uint8_t>(8 * type.size / lanes), static_cast<std::uint16_t>(lanes)};
}

DLDevice dlpack_device_of(Device device) {
  if (detail::is_amd_gpu(device)) return {kDLROCM, device.index - detail::first_amd_gpu};
  return {device == Device::host() ? kDLCPU : kDLCUDA, device.index};
}

/// With a model, the array has the model's type, which opaque bits do not tell.
nb::ndarray<nb::array_api> to_dlpack(nb::handle held, const HeldView* model) {
  const auto& own = nb::cast<const HeldView&>(held);
  const View& view = own.view;
  const std::vector<std::size_t> shape(view.shape().begin(), view.shape().end());
  const auto [code, bits, lanes] = dlpack_type_of(model != nullptr ? *model : own);
  const auto [place, ordinal] = dlpack_device_of(view.device());
  return {view.data(),         shape.size(), shape.data(), held, view.strides().begin(),
          {code, bits, lanes}, place,        ordinal};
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
  module.def("to_dlpack", to_dlpack, nb::arg("view"), nb::arg("model").none() = nb::none());
}

}  // namespace strideguard::python
