#pragma once

// For PyTorch extensions on the stable ABI. It has the functions of torch.hpp for a
// torch::stable::Tensor, and a file may include both. TORCH_TARGET_VERSION may be 2.9 or later.

#include <torch/csrc/stable/tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <strideguard/allocator.hpp>
#include <strideguard/detail/pybind11.hpp>
#include <strideguard/detail/torch_common.hpp>
#include <strideguard/detail/torch_shim.hpp>

namespace strideguard {

/// A tensor with its conj and neg bits and the extent of its storage. It must outlive the view.
/// A dtype that the targeted ABI does not name becomes opaque bits of the same size.
/// Throws InvalidArgument for a tensor that is undefined, sparse, nested or on another device type.
inline View view(const torch::stable::Tensor& tensor) {
  using detail::shim::has_lazy_bit;
  using detail::shim::LazyBit;
  using detail::shim::strided_property;
  const AtenTensorHandle handle = tensor.get();
  if (handle == nullptr || !tensor.defined()) throw InvalidArgument(detail::undefined_tensor);
  const bool is_cuda = tensor.is_cuda();
  if (!is_cuda && !tensor.is_cpu()) {
    throw InvalidArgument("the tensor is on neither the host nor a CUDA device");
  }
  const std::int64_t storage_bytes = strided_property(aoti_torch_get_storage_size, handle);
  const auto rank = static_cast<std::size_t>(tensor.dim());
  const std::span shape(strided_property(aoti_torch_get_sizes, handle), rank);
  const std::span strides(strided_property(aoti_torch_get_strides, handle), rank);
  // PyTorch gives no pointer into a storage that has been freed, as FSDP frees them.
  void* const data =
      storage_bytes == 0 ? nullptr : strided_property(aoti_torch_get_data_ptr, handle);
  View result(data, detail::shim::dtype_of_handle(handle), shape, strides,
              is_cuda ? Device::cuda(tensor.get_device_index()) : Device::host());
  if (data == nullptr) return result;  // It has no values, and so none that are lazy.

  const std::int64_t offset = strided_property(aoti_torch_get_storage_offset, handle);
  const Storage storage{static_cast<char*>(data) - offset * result.element_size(), storage_bytes};
  const DtypeKind kind = info(result.dtype()).kind;
  const bool may_be_complex = kind == DtypeKind::complex || kind == DtypeKind::bits;
  return detail::with_lazy_bits(std::move(result).within(storage),
                                may_be_complex && has_lazy_bit(handle, LazyBit::conj),
                                has_lazy_bit(handle, LazyBit::neg));
}

/// For a parameter that is optional: nothing if the tensor is absent or undefined.
inline std::optional<View> optional_view(const std::optional<torch::stable::Tensor>& tensor) {
  if (!tensor || tensor->get() == nullptr || !tensor->defined()) return std::nullopt;
  return view(*tensor);
}

/// The stream on which PyTorch now queues the work of this tensor's device.
inline Stream current_stream(const torch::stable::Tensor& tensor) {
  return tensor.is_cuda() ? detail::shim::current_stream_of(tensor.get_device_index()) : nullptr;
}

/// Takes GPU memory from PyTorch's caching allocator, so that no second pool holds any back.
/// It is safe under torch.cuda.graph, which gives each capture a private pool.
/// It is a template so that it can stand beside the function in torch.hpp, which a call prefers.
template <class = void>
Allocator& torch_allocator() {
  // It is never destroyed, since static destructors may still need it.
  static Allocator& allocator = *new detail::shim::TensorAllocator;
  return allocator;
}

}  // namespace strideguard
