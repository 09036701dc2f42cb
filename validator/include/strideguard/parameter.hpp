#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <strideguard/detail/size_expression.hpp>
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

/// One entry of a declared shape: a number, a name that arguments share, an expression such as
/// "n + 1" or ">= n", or an ellipsis for any number of axes. Tensors share the axes of "..." and of
/// a named one such as "batch...", and not those of "_...".
struct Extent {
  template <std::integral Integer>
  Extent(Integer size) : text(std::to_string(size)) {}
  Extent(std::string written) : text(std::move(written)) {}
  Extent(const char* written) : text(written) {}

  bool is_ellipsis() const { return text.ends_with("..."); }

  std::string text;
  detail::SizeExpression expression;  ///< Set by Contract.
};

/// What a kernel needs of one parameter, as plain data. declare.hpp has the short way to write it.
struct Parameter {
  std::string name{};
  Role role = Role::undeclared;
  bool list = false;  ///< Stands for any number of parameters: see Contract::with_lists_of().
  std::optional<Policy> policy{};

  // The dtype of a tensor, or the one that a scalar will become.
  DtypeSet dtypes{};                   ///< Empty: any.
  std::string dtype_variable{};        ///< Arguments with the same variable have the same dtype.
  std::vector<std::string> promote{};  ///< It has the result_type() of these arguments.

  // Tensors.
  std::optional<std::vector<Extent>> shape{};
  std::vector<std::string> same_shape{};  ///< The tensors whose shape it has.
  bool broadcast = false;                 ///< An axis of size 1 matches any entry of the shape.
  Layout layout{};
  std::int64_t align = 1;    ///< Bytes that divide the address, besides the element's size.
  int index_bits = 64;       ///< Of the signed offsets that the kernel computes.
  bool peer_memory = false;  ///< It may be on another GPU.
  bool host_memory = false;  ///< It may be in host memory, which the caller has pinned.
  std::vector<std::string> may_alias{};  ///< The arguments that may be this very view.
  bool optional = false;                 ///< May be absent.
  bool overwrites = false;               ///< The kernel stores every element and reads none first.
  bool shared = false;    ///< Other work uses it at the same time, so it is never staged.
  bool convert = false;   ///< A repair may change its dtype.
  bool inferred = false;  ///< Read from a signature, which cannot say `may_alias`.

  // Strides and sizes.
  std::vector<std::string> of{};
  int axis = 0;
  /// A size that is the product of the sizes before `axis`, which may be `every_axis`.
  bool is_count = false;
  static constexpr int every_axis = INT32_MAX;
  std::int64_t scale = 1;  ///< Multiplies the value: the element's size gives a stride in bytes.

  /// The C++ type of a parameter that is a number, which its value must fit.
  std::optional<Dtype> value_type{};

  // Set by Contract.
  std::vector<std::size_t> sources{};        ///< The positions of `of`, or of `promote`.
  std::vector<std::size_t> aliases{};        ///< The positions of `may_alias`.
  std::vector<std::size_t> shape_sources{};  ///< The positions of `same_shape`.
  int listed_axes = 0;                       ///< The entries of the shape, without "...".
  bool open_shape = false;                   ///< The shape holds "...".
  int before_ellipsis = 0;                   ///< The entries before that.
  int ellipsis_slot = -1;                    ///< Of that, unless it is not shared.
  int slot = -1;                             ///< Of a scalar or size that a shape names.
  int dtype_slot = -1;                       ///< Of the dtype variable.

  bool is_tensor() const { return role == Role::in || is_written(); }
  bool is_written() const { return role == Role::out || role == Role::inout; }
  bool is_derived() const { return role == Role::stride || role == Role::size; }
};

}  // namespace strideguard
