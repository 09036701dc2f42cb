#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include <strideguard/parameter.hpp>

// Declaring parameters: in("x").shape("rows", "cols").unit_stride().align(16).
// Each kind has a type of its own, so that a kernel's arguments are matched at compile time.

namespace strideguard {
namespace detail {

/// What tensors and scalars can both say. Parameter explains each setting.
template <class Self>
class Declaration {
 public:
  operator Parameter() const { return parameter_; }

  Self& dtype(DtypeSet dtypes) { return set(parameter_.dtypes, dtypes); }
  Self& dtype_variable(std::string name) { return set(parameter_.dtype_variable, std::move(name)); }
  template <class... Names>
  Self& promote(Names... operands) {
    return set(parameter_.promote, std::vector<std::string>{std::string(std::move(operands))...});
  }
  Self& policy(Policy policy) { return set(parameter_.policy, policy); }

 private:
  friend Self;

  explicit Declaration(Parameter parameter) : parameter_(std::move(parameter)) {}

  template <class Field, class Value>
  Self& set(Field& field, Value value) {
    field = std::move(value);
    return static_cast<Self&>(*this);
  }

  Parameter parameter_;
};

}  // namespace detail

/// A tensor; contiguous unless it says otherwise.
class TensorDeclaration : public detail::Declaration<TensorDeclaration> {
 public:
  explicit TensorDeclaration(Parameter parameter) : Declaration(std::move(parameter)) {}

  template <class... Extents>
  TensorDeclaration& shape(Extents... extents) {
    return set(parameter_.shape, std::vector<Extent>{Extent(std::move(extents))...});
  }
  TensorDeclaration& same_shape(std::string tensor) {
    return set(parameter_.same_shape, std::vector{std::move(tensor)});
  }
  TensorDeclaration& broadcast() { return set(parameter_.broadcast, true); }

  TensorDeclaration& column_major() { return layout(Layout::Kind::column_major); }
  TensorDeclaration& channels_last() { return layout(Layout::Kind::channels_last); }
  TensorDeclaration& unit_stride(int axis = -1) { return layout(Layout::Kind::unit_stride, axis); }
  TensorDeclaration& dense_from(int axis) { return layout(Layout::Kind::dense_from, axis); }
  TensorDeclaration& rows() { return layout(Layout::Kind::rows); }
  TensorDeclaration& same_order() { return layout(Layout::Kind::same_order); }
  TensorDeclaration& strided() { return layout(Layout::Kind::strided); }
  TensorDeclaration& align(std::int64_t bytes) { return set(parameter_.align, bytes); }
  TensorDeclaration& pitch_align(std::int64_t bytes) {
    return set(parameter_.layout.pitch_align, bytes);
  }
  TensorDeclaration& index_bits(int bits) { return set(parameter_.index_bits, bits); }

  TensorDeclaration& peer_memory() { return set(parameter_.peer_memory, true); }
  TensorDeclaration& host_memory() { return set(parameter_.host_memory, true); }
  template <class... Names>
  TensorDeclaration& may_alias(Names... tensors) {
    return set(parameter_.may_alias, std::vector<std::string>{std::string(std::move(tensors))...});
  }

  TensorDeclaration& optional() { return set(parameter_.optional, true); }
  TensorDeclaration& overwrites() { return set(parameter_.overwrites, true); }
  TensorDeclaration& shared() { return set(parameter_.shared, true); }
  TensorDeclaration& convert() { return set(parameter_.convert, true); }

 private:
  TensorDeclaration& layout(Layout::Kind kind, int axis = -1) {
    parameter_.layout.axis = axis;
    return set(parameter_.layout.kind, kind);
  }
};

/// Its dtype is the one that the kernel will convert it to.
class ScalarDeclaration : public detail::Declaration<ScalarDeclaration> {
 public:
  explicit ScalarDeclaration(Parameter parameter) : Declaration(std::move(parameter)) {}
};

/// A stride or size, which the launcher fills in.
class DerivedDeclaration {
 public:
  DerivedDeclaration(Role role, std::vector<std::string> of, int axis, bool is_count = false)
      : parameter_{.role = role, .of = std::move(of), .axis = axis, .is_count = is_count} {}
  operator Parameter() const { return parameter_; }

  DerivedDeclaration& scale(std::int64_t factor) {
    parameter_.scale = factor;
    return *this;
  }

 private:
  Parameter parameter_;
};

inline TensorDeclaration in(std::string name) {
  return TensorDeclaration({.name = std::move(name), .role = Role::in});
}
inline TensorDeclaration out(std::string name) {
  return TensorDeclaration({.name = std::move(name), .role = Role::out});
}
inline TensorDeclaration inout(std::string name) {
  return TensorDeclaration({.name = std::move(name), .role = Role::inout});
}

/// A value that is not a stride. If a shape uses its name, the two must be equal.
inline ScalarDeclaration scalar(std::string name) {
  return ScalarDeclaration({.name = std::move(name), .role = Role::scalar});
}

inline DerivedDeclaration stride_of(std::string tensor, int axis) {
  return {Role::stride, {std::move(tensor)}, axis};
}
/// One stride that the kernel uses for several tensors, which must agree on it.
inline DerivedDeclaration stride_of(std::initializer_list<std::string> tensors, int axis) {
  return {Role::stride, tensors, axis};
}
inline DerivedDeclaration size_of(std::string tensor, int axis) {
  return {Role::size, {std::move(tensor)}, axis};
}
inline DerivedDeclaration size_of(std::initializer_list<std::string> tensors, int axis) {
  return {Role::size, tensors, axis};
}

/// The number of a tensor's elements, or with an axis, the product of the sizes before that axis.
/// So count_of("x", -1) is the number of its rows.
inline DerivedDeclaration count_of(std::string tensor, int axis = Parameter::every_axis) {
  return {Role::size, {std::move(tensor)}, axis, true};
}
inline DerivedDeclaration count_of(std::initializer_list<std::string> tensors,
                                   int axis = Parameter::every_axis) {
  return {Role::size, tensors, axis, true};
}

}  // namespace strideguard
