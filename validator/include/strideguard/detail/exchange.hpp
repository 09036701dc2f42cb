#pragma once

#include <cstdint>
#include <optional>
#include <string>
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

/// The dtype that has this DLDataType, if there is one.
std::optional<Dtype> known_dlpack_dtype(int code, int bits, int lanes);

/// The Python package checks tensors on AMD's GPUs too. It numbers those GPUs from here on, so that
/// none is ever equal to one of CUDA's, and one process can have both kinds.
inline constexpr int first_amd_gpu = 1 << 16;

constexpr bool is_amd_gpu(Device device) { return device.index >= first_amd_gpu; }

/// As to_string(), but "rocm:1" for one of AMD's GPUs.
std::string device_text(Device device);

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
  auto described = tensor.dl_tensor;
  constexpr std::uint64_t is_padded = 4;  // A value of under 8 bits has a byte to itself.
  if ((tensor.flags & is_padded) != 0 && described.dtype.bits < 8) {
    described.dtype.code = 3;  // kDLOpaqueHandle
    described.dtype.bits = 8;
  }
  const View plain = view_of_dltensor(described);
  // What is written to the producer's own copy would be lost.
  constexpr std::uint64_t read_only = 1;
  constexpr std::uint64_t is_copied = 2;
  return (tensor.flags & (read_only | is_copied)) != 0 ? plain.as_read_only() : plain;
}

/// From c10::toString(ScalarType): "Float", "BFloat16", "Float8_e5m2".
std::optional<Dtype> dtype_of_scalar_type(std::string_view name);

}  // namespace strideguard::detail
