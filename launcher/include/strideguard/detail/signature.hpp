#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>
#include <span>
#include <type_traits>

#include <strideguard/detail/fast_check.hpp>
#include <strideguard/dtype_of.hpp>

// Folds a kernel's C++ signature into plain data.

namespace strideguard::detail {

template <class P>
using Pointee = std::remove_cv_t<std::remove_pointer_t<P>>;

/// A parameter type that, with no declaration, is taken for a tensor.
template <class P>
inline constexpr bool is_tensor_pointer =
    std::is_pointer_v<P> && (Element<Pointee<P>> || std::is_void_v<Pointee<P>>);

template <class P>
inline constexpr bool is_integer = std::is_integral_v<P> && !std::is_same_v<P, bool>;

/// One floating-point number, as float and __half are and float2 is not.
template <class P>
inline constexpr bool is_real = [] {
  if constexpr (Element<P>) {
    return info(*dtype_of<P>).kind == DtypeKind::floating && info(*dtype_of<P>).size == sizeof(P);
  }
  return false;
}();

template <class T>
inline constexpr bool is_complete = std::is_object_v<T> && requires { alignof(T); };

template <class P>
struct MemberOf {
  using Type = P;
};
template <class Member>
struct MemberOf<std::span<const Member>> {
  using Type = Member;
};

/// The type of a span's members, or of anything else its own.
template <class P>
using Member = typename MemberOf<P>::Type;

template <class P>
inline constexpr bool is_span = !std::is_same_v<Member<P>, P>;

/// The dtypes of a tensor for a pointer to this one. C++ has no floats of 8 or 16 bits of its own,
/// so kernels take those as unsigned integers.
inline DtypeSet dtypes_behind(Dtype dtype) {
  DtypeSet dtypes = dtype;
  for (const DtypeInfo& row : dtype_table) {
    if ((dtype == Dtype::uint8 || dtype == Dtype::uint16) && row.kind == DtypeKind::floating &&
        row.size == info(dtype).size)
      dtypes.insert(row.dtype);
  }
  return dtypes;
}

/// What a parameter's type alone says.
template <class P>
Parameter parameter_of_type() {
  Parameter parameter;
  if constexpr (is_tensor_pointer<P>) {
    parameter.role = std::is_const_v<std::remove_pointer_t<P>> ? Role::in : Role::inout;
    parameter.inferred = true;
    if constexpr (Element<Pointee<P>>) {
      constexpr Dtype dtype = *dtype_of<Pointee<P>>;
      parameter.dtypes = dtypes_behind(dtype);
    }
  } else if constexpr (is_integer<P> || is_real<P>) {
    parameter.value_type = dtype_of<P>;
  } else if constexpr (is_span<P>) {
    parameter = parameter_of_type<Member<P>>();
    parameter.list = true;
  }
  if constexpr (std::is_pointer_v<P> && is_complete<Pointee<P>>) {
    parameter.align = alignof(Pointee<P>);
  }
  return parameter;
}

/// It holds no names and brings its own memory, so not even the first launch allocates.
template <class... Ps>
class Signature {
 public:
  static const Signature& get() {
    // Never destroyed: static destructors may still launch.
    alignas(Signature) static std::array<std::byte, sizeof(Signature)> place;
    static const Signature& signature = *new (place.data()) Signature;
    return signature;
  }

  std::span<const Parameter> parameters() const { return parameters_; }
  const FastCheck& fast_check() const { return fast_check_; }

 private:
  std::array<Parameter, sizeof...(Ps)> parameters_{parameter_of_type<Ps>()...};
  std::array<std::byte, FastCheck::bytes_for_signature(sizeof...(Ps))> bytes_{};
  std::pmr::monotonic_buffer_resource memory_{bytes_.data(), bytes_.size()};
  FastCheck fast_check_{parameters_, &memory_};
};

}  // namespace strideguard::detail
