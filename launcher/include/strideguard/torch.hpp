#pragma once

// For PyTorch extensions. Nothing else in strideguard includes this, or links PyTorch.

#include <ATen/core/Tensor.h>

#include <array>
#include <cstddef>
#include <optional>

#include <strideguard/allocator.hpp>
#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/pybind11.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/dtype_of.hpp>

// Only a PyTorch that was built for CUDA has this header.
#if __has_include(<c10/cuda/impl/cuda_cmake_macros.h>) && __has_include(<cuda_runtime_api.h>)
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#define STRIDEGUARD_TORCH_CUDA
#endif

// Declared here, since an older PyTorch lacks some of their headers.
// NOLINTBEGIN(readability-identifier-naming)
namespace c10 {
struct Float8_e4m3fn;
struct Float8_e4m3fnuz;
struct Float8_e5m2;
struct Float8_e5m2fnuz;
struct Float8_e8m0fnu;
}  // namespace c10
// NOLINTEND(readability-identifier-naming)

namespace strideguard {

// clang-format off
template <> inline constexpr std::optional<Dtype> dtype_of<c10::Float8_e4m3fn> = Dtype::float8_e4m3fn;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::Float8_e4m3fnuz> = Dtype::float8_e4m3fnuz;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::Float8_e5m2> = Dtype::float8_e5m2;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::Float8_e5m2fnuz> = Dtype::float8_e5m2fnuz;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::Float8_e8m0fnu> = Dtype::float8_e8m0fnu;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::Half> = Dtype::float16;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::BFloat16> = Dtype::bfloat16;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::complex<c10::Half>> = Dtype::complex32;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::complex<float>> = Dtype::complex64;
template <> inline constexpr std::optional<Dtype> dtype_of<c10::complex<double>> = Dtype::complex128;
// clang-format on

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
  throw InvalidArgument(concat("no dtype matches PyTorch's ", c10::toString(tensor.scalar_type())));
}

}  // namespace detail

/// A tensor with its conj and neg bits and the extent of its storage. It must outlive the view.
/// Throws InvalidArgument for one that is undefined, sparse, nested, or on another kind of device.
inline View view(const at::Tensor& tensor) {
  if (!tensor.defined()) throw InvalidArgument("the tensor is undefined");
  if (tensor.layout() != c10::kStrided || tensor.is_nested() || !tensor.has_storage()) {
    throw InvalidArgument("the tensor is sparse, nested or a wrapper, and has no strided storage");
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
  if (tensor.is_conj()) result = result.conjugated();
  if (tensor.is_neg()) result = result.negated();
  return result;
}

/// For a parameter that is optional: nothing if the tensor is absent or undefined.
inline std::optional<View> optional_view(const c10::optional<at::Tensor>& tensor) {
  if (!tensor || !tensor->defined()) return std::nullopt;
  return view(*tensor);
}

/// The stream on which PyTorch now queues the work of this tensor's device.
inline Stream current_stream([[maybe_unused]] const at::Tensor& tensor) {
#ifdef STRIDEGUARD_TORCH_CUDA
  if (tensor.is_cuda()) return c10::cuda::getCurrentCUDAStream(tensor.device().index()).stream();
#endif
  return nullptr;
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
