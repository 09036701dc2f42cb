#pragma once

// Any DLPack header from 0.6 on will do. Include yours first if it is not <dlpack/dlpack.h>.
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <cstdint>

#include <strideguard/detail/exchange.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// The producer still owns the memory. Throws InvalidArgument for a dtype or device that has no
/// counterpart. DLPack tells neither the size of the storage nor PyTorch's conj and neg bits.
inline View view(const DLTensor& tensor) {
  return detail::dlpack_view({.data = tensor.data,
                              .device_type = static_cast<int>(tensor.device.device_type),
                              .device_id = tensor.device.device_id,
                              .rank = tensor.ndim,
                              .code = tensor.dtype.code,
                              .bits = tensor.dtype.bits,
                              .lanes = tensor.dtype.lanes,
                              .shape = tensor.shape,
                              .strides = tensor.strides,
                              .byte_offset = tensor.byte_offset});
}

inline View view(const DLManagedTensor& tensor) { return view(tensor.dl_tensor); }

#ifdef DLPACK_MAJOR_VERSION
inline View view(const DLManagedTensorVersioned& tensor) {
  detail::require_dlpack_version(tensor.version.major);  // Under another, the fields have moved.
  const View plain = view(tensor.dl_tensor);
  // What is written to the producer's own copy would be lost.
  constexpr std::uint64_t read_only = 1;
  constexpr std::uint64_t is_copied = 2;
  return (tensor.flags & (read_only | is_copied)) != 0 ? plain.as_read_only() : plain;
}
#endif

}  // namespace strideguard
