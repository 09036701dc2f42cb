#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <strideguard/validate.hpp>

// The values of stride and size parameters.

namespace strideguard::detail {

struct Derived {
  enum class Status : std::uint8_t {
    binding,       ///< The kernel is right with this value only.
    free,          ///< No address depends on it: a size-1 axis, an empty or an absent tensor.
    no_such_axis,  ///< In the tensor at `source`.
    overflow,      ///< It does not fit 64 bits.
  };

  Status status = Status::free;
  std::int64_t value = 0;
  std::size_t source = 0;              ///< The tensor that the value comes from.
  std::optional<std::size_t> dissent;  ///< A tensor that needs another value.

  bool has_value() const { return status == Status::binding || status == Status::free; }
  /// Whether the caller supplied a value, and the wrong one.
  bool contradicts(const Argument& argument) const {
    return status == Status::binding && argument.kind == Argument::Kind::integer &&
           (argument.beyond_int64 || argument.integer != value);
  }
};

/// What the tensors of a call make of the stride or size parameter at a position.
Derived derive(const Call& call, std::size_t position);

/// derive().value in the usual case, and at a fraction of its cost: one tensor, one axis longer
/// than 1, no scale. Null in any other.
inline const std::int64_t* plainly_derived(const Call& call, const Parameter& parameter) {
  if (parameter.sources.size() != 1 || parameter.scale != 1) return nullptr;
  const View* view = call.arguments[parameter.sources.front()].view;
  if (view == nullptr || view->data() == nullptr) return nullptr;
  const std::optional<int> axis = find_axis(parameter.axis, view->rank());
  if (!axis || !stride_matters(*view, *axis)) return nullptr;
  return (parameter.role == Role::size ? view->shape() : view->strides()).begin() + *axis;
}

/// Whether an argument, if it is an integer, keeps its value as the parameter's type.
inline bool fits(const Argument& argument, const Parameter& parameter) {
  if (!parameter.integer_type) return true;
  const DtypeInfo& type = info(*parameter.integer_type);
  if (argument.beyond_int64) return type.dtype == Dtype::uint64;
  const bool is_signed = type.kind == DtypeKind::signed_integer;
  if (type.size == 8) return is_signed || argument.integer >= 0;
  const std::int64_t limit = std::int64_t{1} << (8 * type.size - (is_signed ? 1 : 0));
  return argument.integer < limit && argument.integer >= (is_signed ? -limit : 0);
}

}  // namespace strideguard::detail
