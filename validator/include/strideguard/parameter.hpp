#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <strideguard/dtype.hpp>
#include <strideguard/layout.hpp>
#include <strideguard/policy.hpp>

namespace strideguard {

enum class Role : std::uint8_t {
  in,
  out,
  inout,
  scalar,      ///< Declared to be no stride, so that no copy can make it stale.
  stride,      ///< Filled in from the tensor that the kernel really gets.
  size,        ///< Likewise.
  undeclared,  ///< Not a tensor, and nothing more is known.
};

/// One entry of a declared shape: a number, a name that arguments share, or "..." for any axes.
struct Extent {
  template <std::integral Integer>
  Extent(Integer fixed_size) : size(static_cast<std::int64_t>(fixed_size)) {}
  Extent(std::string symbol) : name(std::move(symbol)) {}
  Extent(const char* symbol) : name(symbol) {}

  bool is_ellipsis() const { return name == std::string_view("..."); }

  std::optional<std::int64_t> size;
  std::string name;
  int slot = -1;  ///< Set by Contract: equal names get equal slots.
};

/// What a kernel needs of one parameter, as plain data. declare.hpp has the short way to write it.
struct Parameter {
  std::string name{};
  Role role = Role::undeclared;

  // Tensors.
  DtypeSet dtypes{};             ///< Empty: any.
  std::string dtype_variable{};  ///< Tensors with the same variable have the same dtype.
  std::optional<std::vector<Extent>> shape{};
  Layout layout{};
  std::int64_t align = 1;   ///< Bytes that divide the address, besides the element's size.
  bool optional = false;    ///< May be absent.
  bool overwrites = false;  ///< The kernel stores every element and reads none first.
  bool shared = false;      ///< Other work uses it at the same time, so it is never staged.
  std::optional<Policy> policy{};

  // Strides and sizes.
  std::vector<std::string> of{};
  int axis = 0;
  std::int64_t scale = 1;  ///< Multiplies the value: the element's size gives a stride in bytes.

  /// The type of an integer parameter, which its value must fit.
  std::optional<Dtype> integer_type{};

  // Set by Contract.
  std::vector<std::size_t> sources{};  ///< The positions of `of`.
  int listed_axes = 0;                 ///< The entries of the shape, without "...".
  bool open_shape = false;             ///< The shape holds "...".
  int slot = -1;                       ///< Of a scalar that a shape names.

  bool is_tensor() const { return role == Role::in || is_written(); }
  bool is_written() const { return role == Role::out || role == Role::inout; }
  bool is_derived() const { return role == Role::stride || role == Role::size; }
};

}  // namespace strideguard
