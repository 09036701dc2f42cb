#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <strideguard/view.hpp>

namespace strideguard {

/// The arrangement in memory that a kernel assumes.
struct Layout {
  enum class Kind : std::uint8_t {
    contiguous,     ///< Dense, last axis fastest.
    column_major,   ///< Dense, first axis fastest.
    channels_last,  ///< Dense, axis 1 fastest and the rest row-major: NLC, NHWC or NDHWC.
    unit_stride,    ///< Stride 1 on `axis`; the other strides are free.
    dense_from,     ///< Contiguous from `axis` on; the outer strides are free.
    rows,           ///< Stride 1 on the last axis, and leading axes that collapse to one pitch.
    same_order,     ///< Dense, with its axes in the order of the other tensors so marked.
    strided,        ///< Anything.
  };

  Kind kind = Kind::contiguous;
  int axis = -1;
  std::int64_t pitch_align = 1;  ///< Bytes that divide every stride but the unit one.

  bool uses_axis() const { return kind == Kind::unit_stride || kind == Kind::dense_from; }
};

std::string_view to_string(Layout::Kind kind);

/// Why a view does not have a layout.
enum class LayoutCause : std::uint8_t {
  broadcast,
  reversed,
  transposed,
  stepped,
  padded_rows,
  overlapping,
  channels_last,  ///< A transpose that is PyTorch's memory format of that name.
};

std::string_view to_string(LayoutCause cause);

namespace detail {

/// A layout, with what it takes from the rest of a call.
struct Arrangement : Layout {
  Arrangement(const Layout& layout) : Layout(layout) {}

  /// The dense tensor whose order `same_order` follows, from the last axis back. With none, the
  /// order is row-major.
  const View* model = nullptr;
};

struct LayoutFault {
  LayoutCause cause;
  int axis;
  int other_axis = 0;  ///< For `transposed`: the axis that is faster, and should not be.
};

/// Whether a view has the axes that a layout speaks of. What follows assumes that it does.
bool has_axes_for(const View& view, const Layout& layout);

/// Without gaps or repeats, in some order of its axes.
bool is_dense(const View& view);

/// How a view breaks a layout, `pitch_align` apart.
std::optional<LayoutFault> find_layout_fault(const View& view, const Arrangement& layout);

/// "Axis 1 is reversed, as [::-1] leaves it"
std::string origin_text(const View& view, LayoutFault fault);

/// An axis whose stride breaks `pitch_align`.
std::optional<int> find_misaligned_pitch(const View& view, const Arrangement& layout);

/// Whether a layout lets this axis have any stride, so that the kernel must be told it.
bool is_free_axis(const View& view, const Arrangement& layout, int axis);

/// The strides of a fresh copy in this layout: dense, or with padded rows where it allows them.
/// `least`, if given, has a stride for each axis that padding is to reach.
Dims staging_strides(const View& view, const Arrangement& layout, const Dims& least = {});

/// Whether the stride of this axis ever takes part in an address.
inline bool stride_matters(const View& view, int axis) {
  return !view.empty() && view.shape()[axis] > 1;
}

inline bool is_leading_axis_of_rows(const View& view, const Layout& layout, int axis) {
  return layout.kind == Layout::Kind::rows && axis < view.rank() - 1;
}

/// Whether a kernel that walks `rows` would step by this axis's stride, though it has size 1.
bool stands_for_outer_rows(const View& view, const Layout& layout, int axis);

/// The stride to hand a kernel: the view's own where it matters, else one that fits the layout.
/// Nothing if that overflows.
std::optional<std::int64_t> stride_for_kernel(const View& view, const Arrangement& layout,
                                              int axis);

}  // namespace detail
}  // namespace strideguard
