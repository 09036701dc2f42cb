#pragma once

// How torch_stable.hpp reads a tensor and allocates, with the C functions of PyTorch's stable ABI.
// All of them are in PyTorch 2.9, but for those under a test of TORCH_FEATURE_VERSION.

#include <dlfcn.h>
#include <torch/csrc/stable/tensor.h>
#include <torch/headeronly/core/ScalarType.h>

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>

#include <strideguard/allocator.hpp>
#include <strideguard/detail/exchange.hpp>
#include <strideguard/detail/process_state.hpp>
#include <strideguard/detail/text.hpp>
#include <strideguard/detail/torch_common.hpp>

namespace strideguard::detail::shim {

/// A C function gives only a code when it fails. PyTorch itself logs the reason.
inline void check(AOTITorchError code, const char* failed_to) {
  if (code != AOTI_TORCH_SUCCESS) throw Error(concat("PyTorch failed to ", failed_to));
}

struct DeleteHandle {
  void operator()(AtenTensorHandle tensor) const { aoti_torch_delete_tensor_object(tensor); }
};
using OwnedHandle = std::unique_ptr<AtenTensorOpaque, DeleteHandle>;

/// A property that only a tensor with strided storage has. Throws InvalidArgument for any other.
template <class Value>
Value strided_property(AOTITorchError (*get)(AtenTensorHandle, Value*), AtenTensorHandle tensor) {
  Value value{};
  if (get(tensor, &value) != AOTI_TORCH_SUCCESS) throw InvalidArgument(tensor_without_strides);
  return value;
}

/// Not from Tensor::scalar_type(), which throws for a dtype that the stable ABI does not name.
inline Dtype dtype_of_handle(AtenTensorHandle tensor) {
  static const auto known = std::to_array<std::pair<std::int32_t, Dtype>>({
      {aoti_torch_dtype_float32(), Dtype::float32},
      {aoti_torch_dtype_bfloat16(), Dtype::bfloat16},
      {aoti_torch_dtype_float16(), Dtype::float16},
      {aoti_torch_dtype_float64(), Dtype::float64},
      {aoti_torch_dtype_int8(), Dtype::int8},
      {aoti_torch_dtype_int16(), Dtype::int16},
      {aoti_torch_dtype_int32(), Dtype::int32},
      {aoti_torch_dtype_int64(), Dtype::int64},
      {aoti_torch_dtype_uint8(), Dtype::uint8},
      {aoti_torch_dtype_uint16(), Dtype::uint16},
      {aoti_torch_dtype_uint32(), Dtype::uint32},
      {aoti_torch_dtype_uint64(), Dtype::uint64},
      {aoti_torch_dtype_bool(), Dtype::boolean},
      {aoti_torch_dtype_complex32(), Dtype::complex32},
      {aoti_torch_dtype_complex64(), Dtype::complex64},
      {aoti_torch_dtype_complex128(), Dtype::complex128},
      {aoti_torch_dtype_float8_e4m3fn(), Dtype::float8_e4m3fn},
      {aoti_torch_dtype_float8_e4m3fnuz(), Dtype::float8_e4m3fnuz},
      {aoti_torch_dtype_float8_e5m2(), Dtype::float8_e5m2},
      {aoti_torch_dtype_float8_e5m2fnuz(), Dtype::float8_e5m2fnuz},
  });
  std::int32_t code = 0;
  check(aoti_torch_get_dtype(tensor, &code), "give a tensor's dtype");
  for (const auto& [its_code, dtype] : known) {
    if (its_code == code) return dtype;
  }
  // The ABI has no function for the others. Their codes are those of ScalarType, which PyTorch's
  // files hold and which therefore stay. A packed dtype must not pass for bits that may be moved.
  const auto size = static_cast<std::int64_t>(aoti_torch_dtype_element_size(code));
  const std::optional<Dtype> named = dtype_of_scalar_type(
      torch::headeronly::toString(static_cast<torch::headeronly::ScalarType>(code)));
  return named && info(*named).size == size ? *named : opaque_torch_dtype(size);
}

enum class LazyBit : std::uint8_t { conj, neg };

/// Whether a tensor, whose storage must not be empty, has this bit set.
inline bool has_lazy_bit(AtenTensorHandle tensor, LazyBit bit) {
  constexpr const char* failed_to = "give a tensor's conj and neg bits";
#if defined(TORCH_VERSION_2_16_0) && TORCH_FEATURE_VERSION >= TORCH_VERSION_2_16_0
  bool is_set = false;
  check((bit == LazyBit::conj ? torch_is_conj : torch_is_neg)(tensor, &is_set), failed_to);
  return is_set;
#else
  // The operators is_conj and is_neg are of no use here: below autograd, the dispatcher hands them
  // a resolved copy, and they return false. But resolve_conj and resolve_neg always see the bit,
  // and make a copy only if it is set. For a view of no elements, that copy has an empty storage.
  constexpr std::int64_t size = 0;
  constexpr std::int64_t stride = 1;
  AtenTensorHandle no_elements = nullptr;
  check(aoti_torch__reinterpret_tensor(tensor, 1, &size, &stride, 0, &no_elements), failed_to);
  auto stack = reinterpret_cast<StableIValue>(no_elements);  // The dispatcher takes it over.
  const char* const resolve = bit == LazyBit::conj ? "aten::resolve_conj" : "aten::resolve_neg";
  check(aoti_torch_call_dispatcher(resolve, "", &stack), failed_to);
  const OwnedHandle resolved(reinterpret_cast<AtenTensorHandle>(stack));
  return strided_property(aoti_torch_get_storage_size, resolved.get()) == 0;
#endif
}

/// A function of the stable ABI that only a PyTorch for CUDA has. It is looked up, so that one
/// extension loads beside any build of PyTorch, and needs neither USE_CUDA nor libtorch_cuda.
template <class... Parameters>
auto cuda_function(const char* name) {
  void* const library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw Error(concat("this PyTorch has no ", name, ", as one for CUDA has"));
  return reinterpret_cast<AOTITorchError (*)(Parameters...)>(function);
}

inline Stream current_stream_of(std::int32_t device) {
  static const auto get = cuda_function<std::int32_t, void**>("aoti_torch_get_current_cuda_stream");
  void* stream = nullptr;
  check(get(device, &stream), "give its current stream");
  return static_cast<Stream>(stream);
}

/// Makes a stream and its device PyTorch's current ones, for as long as the result lives.
inline auto on_stream(Stream stream, std::int32_t device) {
  static const auto enter =
      cuda_function<void*, std::int32_t, void**>("aoti_torch_create_cuda_stream_guard");
  static const auto leave = cuda_function<void*>("aoti_torch_delete_cuda_stream_guard");
  void* guard = nullptr;
  check(enter(stream, device, &guard), "change its current stream");
  return std::unique_ptr<void, AOTITorchError (*)(void*)>(guard, leave);
}

/// Holds a tensor of bytes for each block of GPU memory that it has handed out.
class TensorAllocator final : public Allocator {
 public:
  void* allocate(std::int64_t bytes, Device device, Stream stream) override {
    if (device == Device::host()) return default_allocator().allocate(bytes, device, stream);
    // The caching allocator ties a block to the stream that is current when it is taken.
    const auto guard = on_stream(stream, device.index);
    constexpr std::int64_t stride = 1;
    AtenTensorHandle made = nullptr;
    if (aoti_torch_empty_strided(1, &bytes, &stride, aoti_torch_dtype_uint8(),
                                 aoti_torch_device_type_cuda(), device.index,
                                 &made) != AOTI_TORCH_SUCCESS) {
      throw Error(concat("PyTorch failed to allocate ", bytes_text(bytes), " on ", device));
    }
    OwnedHandle tensor(made);
    void* const data = strided_property(aoti_torch_get_data_ptr, made);
    if (data != nullptr) tensors_->emplace(data, std::move(tensor));
    return data;
  }

  void deallocate(void* data, std::int64_t bytes, Device device, Stream stream) noexcept override {
    if (device == Device::host())
      return default_allocator().deallocate(data, bytes, device, stream);
    // The tensor is freed at the end of the function, when the lock is no longer held.
    [[maybe_unused]] const auto entry = tensors_->extract(data);
  }

  bool is_capture_safe() const override { return true; }

 private:
  ProcessState<std::unordered_map<void*, OwnedHandle>> tensors_;
};

}  // namespace strideguard::detail::shim
