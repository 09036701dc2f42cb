#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <strideguard/view.hpp>

// What dlpack.hpp, torch.hpp and the Python package share. It needs no header of those libraries.

namespace strideguard::detail {

/// What dlpack_view() takes: the fields of a DLTensor, and its storage if that is known.
struct DlpackFields {
  void* data;
  int device_type;
  int device_id;
  int rank;
  int code;
  int bits;
  int lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;
  std::uint64_t byte_offset;
  std::optional<Storage> storage;
};

/// How many of DLPack's values one element holds.
constexpr int dlpack_lanes(Dtype dtype) { return dtype == Dtype::float4_e2m1fn_x2 ? 2 : 1; }

/// From anyone's declaration of DLTensor.
template <class Tensor>
View view_of_dltensor(const Tensor& tensor, std::optional<Storage> storage = {}) {
  return dlpack_view({.data = tensor.data,
                      .device_type = static_cast<int>(tensor.device.device_type),
                      .device_id = tensor.device.device_id,
                      .rank = tensor.ndim,
                      .code = tensor.dtype.code,
                      .bits = tensor.dtype.bits,
                      .lanes = tensor.dtype.lanes,
                      .shape = tensor.shape,
                      .strides = tensor.strides,
                      .byte_offset = tensor.byte_offset,
                      .storage = storage});
}

/// Throws InvalidArgument unless it is 1.
void require_dlpack_version(std::uint32_t major);

/// From anyone's declaration of DLManagedTensorVersioned.
template <class Versioned>
View view_of_versioned(const Versioned& tensor) {
  require_dlpack_version(tensor.version.major);  // Under another, the fields have moved.
  const View plain = view_of_dltensor(tensor.dl_tensor);
  // What is written to the producer's own copy would be lost.
  constexpr std::uint64_t read_only = 1;
  constexpr std::uint64_t is_copied = 2;
  return (tensor.flags & (read_only | is_copied)) != 0 ? plain.as_read_only() : plain;
}

/// From c10::toString(ScalarType): "Float", "BFloat16", "Float8_e5m2".
std::optional<Dtype> dtype_of_scalar_type(std::string_view name);

}  // namespace strideguard::detail
