#pragma once

#include <cstdint>
#include <string_view>

#include <strideguard/view.hpp>

namespace strideguard {

/// The arrangement in memory that a kernel assumes.
struct Layout {
  enum class Kind : std::uint8_t {
    contiguous,    ///< Dense, last axis fastest.
    column_major,  ///< Dense, first axis fastest.
    unit_stride,   ///< Stride 1 on `axis`; the other strides are free.
    strided,       ///< Anything.
  };

  Kind kind = Kind::contiguous;
  int axis = -1;
  std::int64_t pitch_align = 1;  ///< Bytes that divide every stride but the unit one.
};

/// Why a view does not have a layout.
enum class LayoutCause : std::uint8_t {
  broadcast,
  reversed,
  transposed,
  stepped,
  padded_rows,
  overlapping,
};

std::string_view to_string(LayoutCause cause);

namespace detail {

struct LayoutFault {
  LayoutCause cause;
  int axis;
  int other_axis =
      0;  ///< For `transposed`: the axis that is faster than `axis`, and should not be.
};

/// How a view breaks a layout, `pitch_align` apart. The layout's axis must exist.
std::optional<LayoutFault> find_layout_fault(const View& view, const Layout& layout);

/// An axis whose stride breaks `pitch_align`.
std::optional<int> find_misaligned_pitch(const View& view, const Layout& layout);

/// The strides of a fresh copy in this layout: dense, or with padded rows where it allows them.
Dims staging_strides(const View& view, const Layout& layout);

/// Whether the stride of this axis ever takes part in an address.
inline bool stride_matters(const View& view, int axis) {
  return !view.empty() && view.shape()[axis] > 1;
}

/// The stride to hand a kernel: the view's own where it matters, else one that fits the layout.
/// Nothing if that overflows.
std::optional<std::int64_t> stride_for_kernel(const View& view, const Layout& layout, int axis);

}  // namespace detail
}  // namespace strideguard
