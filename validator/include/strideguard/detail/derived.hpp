#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <strideguard/detail/conversion.hpp>
#include <strideguard/validate.hpp>

// The values of stride and size parameters.

namespace strideguard::detail {

struct Derived {
  enum class Status : std::uint8_t {
    binding,  ///< The tensor's own, and the kernel is right with this value only.
    /// Not the tensor's own, so the caller cannot be wrong about it: 0 for a broadcast axis, or the
    /// pitch of rows where the axis has size 1.
    implied,
    free,          ///< No address depends on it: a size-1 axis, an empty or an absent tensor.
    no_such_axis,  ///< In the tensor at `source`.
    overflow,      ///< It does not fit 64 bits.
  };

  Status status = Status::free;
  std::int64_t value = 0;
  std::size_t source = 0;              ///< The tensor that the value comes from.
  std::optional<std::size_t> dissent;  ///< A tensor that needs another value.

  bool has_value() const { return status != Status::no_such_axis && status != Status::overflow; }
  bool fits(const Parameter& parameter) const {
    return has_value() && (!parameter.value_type || detail::fits(value, *parameter.value_type));
  }
  /// Whether the caller supplied a value, and the wrong one.
  bool contradicts(const Argument& argument) const {
    return status == Status::binding && argument.kind == Argument::Kind::integer &&
           (argument.beyond_int64 || argument.integer != value);
  }
};

/// What the tensors of a call make of the stride or size parameter at a position.
Derived derive(const Call& call, std::size_t position);

/// The elements that must divide a stride parameter, to meet the `pitch_align` of all its tensors.
std::int64_t pitch_multiple(const Call& call, const Parameter& stride);

}  // namespace strideguard::detail
