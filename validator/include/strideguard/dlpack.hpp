#pragma once

// Any DLPack header from 0.6 on will do. Include yours first if it is not <dlpack/dlpack.h>.
#ifndef DLPACK_DLPACK_H_
#include <dlpack/dlpack.h>
#endif

#include <strideguard/detail/exchange.hpp>
#include <strideguard/view.hpp>

namespace strideguard {

/// The producer still owns the memory. A dtype that is not known becomes the opaque_dtype() of its
/// size. Throws InvalidArgument if there is none, or for a device other than the host and CUDA's.
/// DLPack tells neither the size of the storage nor PyTorch's conj and neg bits.
inline View view(const DLTensor& tensor) { return detail::view_of_dltensor(tensor); }

inline View view(const DLManagedTensor& tensor) { return view(tensor.dl_tensor); }

#ifdef DLPACK_MAJOR_VERSION
inline View view(const DLManagedTensorVersioned& tensor) {
  return detail::view_of_versioned(tensor);
}
#endif

}  // namespace strideguard
