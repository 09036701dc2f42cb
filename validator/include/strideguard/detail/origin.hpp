#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <strideguard/argument.hpp>

// An argument's origin says how the caller came by it. The value alone cannot say whether an
// integer is a stride. If x has a stride of 2, these launches have the same numbers, and only the
// first is right:
//   every_nth(x, out, x.stride(0))
//   every_nth(x, out, 2)              where 2 is a pooling step

namespace strideguard::detail {

struct Origin {
  enum class Kind : std::uint8_t {
    unknown,
    /// It does not depend on any tensor's layout, as a literal or a size does not.
    no_stride,
    /// `scale` times the stride of an axis of tensors[0].
    stride,
    /// The same, of a tensor that is no argument. `tensors`, if any, have its shape.
    foreign_stride,
    /// Picked from the strides of `tensors`, or of any if none, as `max(x.stride())` is. Its axis
    /// is not known.
    some_stride,
    /// Worked out in another way from the layouts of `tensors`, or of any if none.
    layout,
  };

  Kind kind = Kind::unknown;
  std::vector<std::size_t> tensors{};  ///< Positions among the arguments.
  int axis = 0;                        ///< A negative axis counts from the last.
  std::int64_t scale = 1;
  /// For a foreign stride with no tensor of its shape: its value if its tensor were contiguous.
  std::int64_t if_contiguous = 0;

  bool operator==(const Origin&) const = default;

  bool is_stride() const { return kind == Kind::stride || kind == Kind::foreign_stride; }
  /// Whether it comes from a layout in a way that does not tell its value for another layout.
  bool is_derived() const { return kind == Kind::some_stride || kind == Kind::layout; }
  /// Whether it is derived, and may be so from the layout of the tensor at a position.
  bool depends_on_layout_of(std::size_t position) const;
};

/// The origin of the argument at a position, or `unknown` if the arguments do not bear it out. A
/// wrapper between the caller and the kernel may have changed them.
Origin confirmed(Origin origin, std::span<const Argument> arguments, std::size_t position);

/// The value that the integer at a position would have if every tensor were contiguous. The origin
/// must be confirmed. An integer that is no stride keeps its value.
std::int64_t contiguous_value(const Origin& origin, std::span<const Argument> arguments,
                              std::size_t position);

/// Whether it is the stride of an axis of size 1 in a contiguous tensor, and is not the stride that
/// a new tensor of that shape has. The origin must be confirmed.
bool is_odd_unit_stride(const Origin& origin, std::span<const Argument> arguments);

}  // namespace strideguard::detail
