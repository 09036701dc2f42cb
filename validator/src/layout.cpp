#include <algorithm>
#include <array>
#include <cstdlib>

#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>
#include <strideguard/layout.hpp>

#include "checked.hpp"

namespace strideguard {

std::string_view to_string(LayoutCause cause) {
  constexpr std::array<std::string_view, 6> names{"broadcast", "reversed",    "transposed",
                                                  "stepped",   "padded rows", "overlapping"};
  return names[static_cast<std::size_t>(cause)];
}

namespace detail {
namespace {

using Kind = Layout::Kind;

/// The axis that a layout puts in a place, counted from the fastest.
int axis_at(int place, const Layout& layout, int rank) {
  if (layout.kind == Kind::column_major) return place;
  if (layout.kind != Kind::unit_stride) return rank - 1 - place;
  const int unit = find_axis(layout.axis, rank).value_or(rank - 1);
  if (place == 0) return unit;
  return rank - place > unit ? rank - place : rank - place - 1;
}

/// The stride of the axis that follows one of this size and stride, rounded up to `pitch_align`.
Checked next_stride(std::int64_t size, Checked stride, std::int64_t pitch_align, const View& view) {
  const std::int64_t multiple = std::max<std::int64_t>(pitch_align / view.element_size(), 1);
  const Checked padded =
      checked_add(checked_multiply(stride, std::max<std::int64_t>(size, 1)), multiple - 1);
  return padded ? Checked(*padded & -multiple) : padded;
}

std::optional<LayoutFault> fault_in_sign(std::int64_t stride, int axis) {
  if (stride > 0) return std::nullopt;
  return LayoutFault{stride == 0 ? LayoutCause::broadcast : LayoutCause::reversed, axis};
}

std::optional<LayoutFault> unit_stride_fault(const View& view, int unit) {
  const std::int64_t stride = view.strides()[unit];
  if (!stride_matters(view, unit) || stride == 1) return std::nullopt;
  if (const auto fault = fault_in_sign(stride, unit)) return fault;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (stride_matters(view, axis) && view.strides()[axis] != 0 &&
        std::abs(view.strides()[axis]) < stride) {
      return LayoutFault{LayoutCause::transposed, unit, axis};
    }
  }
  return LayoutFault{LayoutCause::stepped, unit};
}

// A view can have several faults. Gaps are looked for last, since the others all look like gaps.
std::optional<LayoutFault> dense_fault(const View& view, const Layout& layout) {
  const Dims& strides = view.strides();
  std::optional<LayoutFault> order;
  std::optional<LayoutFault> gap;
  std::optional<int> faster;
  for (int place = 0; place < view.rank(); ++place) {
    const int axis = axis_at(place, layout, view.rank());
    if (!stride_matters(view, axis)) continue;
    if (const auto fault = fault_in_sign(strides[axis], axis)) return fault;
    if (!order && faster && strides[axis] < strides[*faster]) {
      order = {LayoutCause::transposed, *faster, axis};
    }
    const std::int64_t dense = faster ? strides[*faster] * view.shape()[*faster] : 1;
    if (!gap && strides[axis] != dense) {
      gap = {!faster                 ? LayoutCause::stepped
             : strides[axis] > dense ? LayoutCause::padded_rows
                                     : LayoutCause::overlapping,
             axis};
    }
    faster = axis;
  }
  return order ? order : gap;
}

}  // namespace

std::optional<LayoutFault> find_layout_fault(const View& view, const Layout& layout) {
  if (layout.kind == Kind::strided || view.count() <= 1) return std::nullopt;
  if (layout.kind == Kind::contiguous && view.is_contiguous()) return std::nullopt;
  if (layout.kind != Kind::unit_stride) return dense_fault(view, layout);
  return unit_stride_fault(view, axis_at(0, layout, view.rank()));
}

std::optional<int> find_misaligned_pitch(const View& view, const Layout& layout) {
  if (layout.pitch_align <= view.element_size()) return std::nullopt;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = view.strides()[axis];
    const bool is_unit =
        layout.kind == Kind::strided ? stride == 1 : axis == axis_at(0, layout, view.rank());
    if (!is_unit && stride_matters(view, axis) &&
        stride * view.element_size() % layout.pitch_align != 0) {
      return axis;
    }
  }
  return std::nullopt;
}

Dims staging_strides(const View& view, const Layout& layout) {
  const bool may_pad = layout.kind == Kind::unit_stride || layout.kind == Kind::strided;
  Dims strides = view.shape();
  Checked stride = 1;
  for (int place = 0; place < view.rank(); ++place) {
    if (!stride) throw InvalidArgument(concat(view, ": a padded copy overflows 64 bits"));
    const int axis = axis_at(place, layout, view.rank());
    strides[axis] = *stride;
    stride = next_stride(view.shape()[axis], stride, may_pad ? layout.pitch_align : 1, view);
  }
  return strides;
}

std::optional<std::int64_t> stride_for_kernel(const View& view, const Layout& layout, int axis) {
  if (stride_matters(view, axis)) return view.strides()[axis];
  Checked stride = 1;
  for (int place = 0;; ++place) {
    const int faster = axis_at(place, layout, view.rank());
    if (faster == axis) return stride;
    if (stride_matters(view, faster)) stride = view.strides()[faster];
    stride = next_stride(view.shape()[faster], stride, layout.pitch_align, view);
  }
}

}  // namespace detail
}  // namespace strideguard
