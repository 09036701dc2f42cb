#pragma once

// For PyTorch extensions that use at::Tensor. Nothing else in strideguard includes this, or links
// PyTorch.

#include <ATen/core/Tensor.h>

#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include <strideguard/allocator.hpp>
#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/pybind11.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/detail/torch_common.hpp>

// Only a PyTorch that was built for CUDA has this header.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#define STRIDEGUARD_TORCH_CUDA
#endif

namespace strideguard {
namespace detail {

inline Dtype dtype_of_tensor(const at::Tensor& tensor) {
  static const auto dtypes = [] {
    std::array<std::optional<Dtype>, static_cast<std::size_t>(c10::ScalarType::Undefined)> all;
    for (std::size_t i = 0; i < all.size(); ++i) {
      all[i] = dtype_of_scalar_type(c10::toString(static_cast<c10::ScalarType>(i)));
    }
    return all;
  }();
  if (const auto dtype = dtypes.at(static_cast<std::size_t>(tensor.scalar_type()))) return *dtype;
  return opaque_torch_dtype(tensor.element_size());
}

}  // namespace detail

/// A tensor with its conj and neg bits and the extent of its storage. It must outlive the view.
/// A dtype that strideguard does not know becomes opaque bits of the same size.
/// Throws InvalidArgument for a tensor that is undefined, sparse, nested or on another device type.
inline View view(const at::Tensor& tensor) {
  if (!tensor.defined()) throw InvalidArgument(detail::undefined_tensor);
  if (tensor.layout() != c10::kStrided || tensor.is_nested() || !tensor.has_storage()) {
    throw InvalidArgument(detail::tensor_without_strides);
  }
  if (!tensor.is_cuda() && !tensor.is_cpu()) {
    throw InvalidArgument(detail::concat("the tensor is on ", tensor.device().str(),
                                         ", neither the host nor a CUDA device"));
  }
  const Dtype dtype = detail::dtype_of_tensor(tensor);
  // The storage first: data_ptr() throws for one that has been freed, as FSDP frees them.
  const c10::Storage& storage = tensor.storage();
  void* const data = storage.nbytes() == 0 ? nullptr : tensor.data_ptr();
  View result = View(data, dtype, tensor.sizes(), tensor.strides(),
                     tensor.is_cuda() ? Device::cuda(tensor.device().index()) : Device::host())
                    .within({storage.data(), static_cast<std::int64_t>(storage.nbytes())});
  return detail::with_lazy_bits(std::move(result), tensor.is_conj(), tensor.is_neg());
}

/// For a parameter that is optional: nothing if the tensor is absent or undefined.
inline std::optional<View> optional_view(const c10::optional<at::Tensor>& tensor) {
  if (!tensor || !tensor->defined()) return std::nullopt;
  return view(*tensor);
}

/// The stream on which PyTorch now queues the work of this tensor's device.
inline Stream current_stream(const at::Tensor& tensor) {
  if (!tensor.is_cuda()) return nullptr;
#ifdef STRIDEGUARD_TORCH_CUDA
  return c10::cuda::getCurrentCUDAStream(tensor.device().index()).stream();
#else
  throw Error(
      "the stream of a GPU tensor is not known, since this file was compiled without the CUDA "
      "headers; build it as a CUDAExtension");
#endif
}

/// Takes GPU memory from PyTorch's caching allocator, so that no second pool holds any back.
/// It is safe under torch.cuda.graph, which gives each capture a private pool.
inline Allocator& torch_allocator() {
#ifdef STRIDEGUARD_TORCH_CUDA
  class Caching final : public Allocator {
   public:
    void* allocate(std::int64_t bytes, Device device, Stream stream) override {
      if (device == Device::host()) return default_allocator().allocate(bytes, device, stream);
      return c10::cuda::CUDACachingAllocator::raw_alloc_with_stream(bytes, stream);
    }
    void deallocate(void* data, std::int64_t bytes, Device device,
                    Stream stream) noexcept override {
      if (device == Device::host())
        return default_allocator().deallocate(data, bytes, device, stream);
      c10::cuda::CUDACachingAllocator::raw_delete(data);
    }
    bool is_capture_safe() const override { return true; }
  };
  static Allocator& allocator = *new Caching;  // Static destructors may still need it.
  return allocator;
#else
  return default_allocator();
#endif
}

}  // namespace strideguard
