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

class Declaration {
 public:
  explicit Declaration(Parameter parameter) : parameter_(std::move(parameter)) {}
  operator Parameter() const { return parameter_; }

 protected:
  Parameter parameter_;
};

}  // namespace detail

/// A tensor; contiguous unless it says otherwise. Parameter explains each setting.
class TensorDeclaration : public detail::Declaration {
 public:
  using Declaration::Declaration;

  TensorDeclaration& dtype(DtypeSet dtypes) { return set(parameter_.dtypes, dtypes); }
  TensorDeclaration& dtype_variable(std::string name) {
    return set(parameter_.dtype_variable, std::move(name));
  }
  template <class... Extents>
  TensorDeclaration& shape(Extents... extents) {
    return set(parameter_.shape, std::vector<Extent>{Extent(std::move(extents))...});
  }

  TensorDeclaration& column_major() {
    return set(parameter_.layout.kind, Layout::Kind::column_major);
  }
  TensorDeclaration& unit_stride(int axis = -1) {
    parameter_.layout.axis = axis;
    return set(parameter_.layout.kind, Layout::Kind::unit_stride);
  }
  TensorDeclaration& strided() { return set(parameter_.layout.kind, Layout::Kind::strided); }
  TensorDeclaration& align(std::int64_t bytes) { return set(parameter_.align, bytes); }
  TensorDeclaration& pitch_align(std::int64_t bytes) {
    return set(parameter_.layout.pitch_align, bytes);
  }

  TensorDeclaration& optional() { return set(parameter_.optional, true); }
  TensorDeclaration& overwrites() { return set(parameter_.overwrites, true); }
  TensorDeclaration& shared() { return set(parameter_.shared, true); }
  TensorDeclaration& policy(Policy policy) { return set(parameter_.policy, policy); }

 private:
  template <class Field, class Value>
  TensorDeclaration& set(Field& field, Value value) {
    field = std::move(value);
    return *this;
  }
};

class ScalarDeclaration : public detail::Declaration {
 public:
  using Declaration::Declaration;
};

/// A stride or size, which the launcher fills in.
class DerivedDeclaration : public detail::Declaration {
 public:
  DerivedDeclaration(Role role, std::vector<std::string> of, int axis)
      : Declaration({.role = role, .of = std::move(of), .axis = axis}) {}

  DerivedDeclaration& scale(std::int64_t factor) {
    parameter_.scale = factor;
    return *this;
  }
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

}  // namespace strideguard
