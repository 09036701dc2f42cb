#pragma once

// What torch.hpp and torch_stable.hpp share. It needs no header of PyTorch.

#include <cstdint>
#include <optional>

#include <strideguard/detail/text.hpp>
#include <strideguard/dtype_of.hpp>
#include <strideguard/error.hpp>
#include <strideguard/view.hpp>

// PyTorch's element types, whose headers differ between its versions and between its two ABIs.
// NOLINTBEGIN(readability-identifier-naming)
namespace c10 {
struct BFloat16;
struct Float8_e4m3fn;
struct Float8_e4m3fnuz;
struct Float8_e5m2;
struct Float8_e5m2fnuz;
struct Float8_e8m0fnu;
struct Half;
template <class T>
struct complex;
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

inline constexpr const char* undefined_tensor = "the tensor is undefined";
inline constexpr const char* tensor_without_strides =
    "the tensor is sparse, nested or a wrapper, and has no strided storage";

/// What stands for a dtype of PyTorch that strideguard does not know.
inline Dtype opaque_torch_dtype(std::int64_t element_size) {
  if (const std::optional<Dtype> dtype = opaque_dtype(element_size)) return *dtype;
  throw InvalidArgument(concat("no dtype has elements of ", element_size, " bytes"));
}

/// The view with a tensor's lazy bits. Opaque elements have no conjugate, so a view of them cannot
/// carry the conj bit. Such a tensor is an error, since a kernel would read the wrong values.
inline View with_lazy_bits(View view, bool is_conj, bool is_neg) {
  if (is_conj) view = view.conjugated();
  if (is_conj && !view.is_conj()) {
    throw InvalidArgument(
        "the tensor has its conj bit set, and a dtype that strideguard does not know; call "
        "resolve_conj() on it first");
  }
  if (is_neg) view = view.negated();
  return view;
}

}  // namespace detail
}  // namespace strideguard
