#include <algorithm>
#include <array>
#include <cstdlib>

#include <strideguard/detail/text.hpp>
#include <strideguard/error.hpp>
#include <strideguard/layout.hpp>

#include "checked.hpp"

namespace strideguard {

std::string_view to_string(Layout::Kind kind) {
  constexpr auto names =
      std::to_array<std::string_view>({"contiguous", "column_major", "channels_last", "unit_stride",
                                       "dense_from", "rows", "same_order", "strided"});
  return names[static_cast<std::size_t>(kind)];
}

std::string_view to_string(LayoutCause cause) {
  constexpr std::array<std::string_view, 7> names{"broadcast",    "reversed",    "transposed",
                                                  "stepped",      "padded rows", "overlapping",
                                                  "channels-last"};
  return names[static_cast<std::size_t>(cause)];
}

namespace detail {
namespace {

using Kind = Layout::Kind;

/// An axis of `view`, or -1, from the axis of `model` that is as far from the last.
int counterpart(int axis, const View& model, const View& view) {
  return std::max(axis + view.rank() - model.rank(), -1);
}

/// Sorts those of `axes` that `orders` by `stride`, and leaves the others in their places.
template <class Orders, class Stride>
void sort_some(Dims& axes, const Orders& orders, const Stride& stride) {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    for (std::size_t j = i + 1; j < axes.size() && orders(axes[i]); ++j) {
      if (orders(axes[j]) && stride(axes[j]) < stride(axes[i])) std::swap(axes[i], axes[j]);
    }
  }
}

Dims row_major_order(const View& view) {
  Dims axes;
  for (int axis = view.rank(); axis-- > 0;) axes.push_back(axis);
  return axes;
}

Dims own_order(const View& view) {
  Dims axes = row_major_order(view);
  sort_some(
      axes, [&](std::int64_t axis) { return view.shape()[axis] > 1; },
      [&](std::int64_t axis) { return view.strides()[axis]; });
  return axes;
}

/// The axes in the order that a layout gives them, fastest first.
Dims axis_order(const View& view, const Arrangement& layout) {
  Dims axes = row_major_order(view);
  const auto put_first = [&](int axis) {
    for (int place = view.rank() - 1 - axis; place > 0; --place) {
      std::swap(axes[place], axes[place - 1]);
    }
  };
  if (layout.kind == Kind::column_major) {
    for (int axis = 0; axis < view.rank(); ++axis) axes[axis] = axis;
  } else if (layout.kind == Kind::channels_last && view.rank() > 1) {
    put_first(1);
  } else if (layout.kind == Kind::unit_stride) {
    put_first(find_axis(layout.axis, view.rank()).value_or(view.rank() - 1));
  } else if (const View* model = layout.model) {
    const auto in_model = [&](std::int64_t axis) {
      return counterpart(static_cast<int>(axis), view, *model);
    };
    sort_some(
        axes,
        [&](std::int64_t axis) {
          return in_model(axis) >= 0 && model->shape()[in_model(axis)] > 1;
        },
        [&](std::int64_t axis) { return model->strides()[in_model(axis)]; });
  }
  return axes;
}

/// Whether a layout leaves the stride free at this place in its order.
bool is_free_place(int place, const View& view, const Layout& layout) {
  switch (layout.kind) {
    case Kind::strided:
      return true;
    case Kind::unit_stride:
      return place > 0;
    case Kind::rows:
      return place == 1;
    case Kind::dense_from:
      return place >= view.rank() - find_axis(layout.axis, view.rank()).value_or(0);
    default:
      return false;
  }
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

/// For the fastest axis, whose stride is not 1.
LayoutFault unit_stride_fault(const View& view, int unit) {
  const std::int64_t stride = view.strides()[unit];
  if (const auto fault = fault_in_sign(stride, unit)) return *fault;
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (stride_matters(view, axis) && view.strides()[axis] != 0 &&
        std::abs(view.strides()[axis]) < stride) {
      return {LayoutCause::transposed, unit, axis};
    }
  }
  return {LayoutCause::stepped, unit};
}

// A view can have several faults. Gaps are looked for last, since the others all look like gaps.
std::optional<LayoutFault> dense_fault(const View& view, const Dims& order, const Layout& layout) {
  const Dims& strides = view.strides();
  std::optional<LayoutFault> disorder;
  std::optional<LayoutFault> gap;
  std::optional<int> faster;
  for (int place = 0; place < view.rank() && !is_free_place(place, view, layout); ++place) {
    const auto axis = static_cast<int>(order[place]);
    if (!stride_matters(view, axis)) continue;
    if (const auto fault = fault_in_sign(strides[axis], axis)) return fault;
    if (!disorder && faster && strides[axis] < strides[*faster]) {
      disorder = {LayoutCause::transposed, *faster, axis};
    }
    if (!gap && !faster && strides[axis] != 1) gap = unit_stride_fault(view, axis);
    if (!gap && faster && strides[axis] != strides[*faster] * view.shape()[*faster]) {
      const bool apart = strides[axis] > strides[*faster] * view.shape()[*faster];
      gap = {apart ? LayoutCause::padded_rows : LayoutCause::overlapping, axis};
    }
    faster = axis;
  }
  return disorder ? disorder : gap;
}

/// The first leading axis that does not carry on where the next one ends.
std::optional<LayoutFault> collapse_fault(const View& view) {
  const Dims& strides = view.strides();
  std::optional<int> faster;
  for (int axis = view.rank() - 2; axis >= 0; --axis) {
    if (!stride_matters(view, axis)) continue;
    if (faster && strides[axis] != strides[*faster] * view.shape()[*faster]) {
      if (const auto fault = fault_in_sign(strides[axis], axis)) return fault;
      if (const auto fault = fault_in_sign(strides[*faster], *faster)) return fault;
      if (strides[axis] < strides[*faster]) return {{LayoutCause::transposed, *faster, axis}};
      const bool apart = strides[axis] > strides[*faster] * view.shape()[*faster];
      return {{apart ? LayoutCause::padded_rows : LayoutCause::overlapping, axis}};
    }
    faster = axis;
  }
  return std::nullopt;
}

/// Only axes that are longer than 1 in both tensors have an order to agree on.
std::optional<LayoutFault> order_fault(const View& view, const View& model) {
  std::optional<int> faster;
  for (const std::int64_t in_model : own_order(model)) {
    const int axis = counterpart(static_cast<int>(in_model), model, view);
    if (axis < 0 || model.shape()[in_model] == 1 || !stride_matters(view, axis)) continue;
    if (faster && view.strides()[axis] < view.strides()[*faster]) {
      return {{LayoutCause::transposed, *faster, axis}};
    }
    faster = axis;
  }
  return std::nullopt;
}

}  // namespace

bool has_axes_for(const View& view, const Layout& layout) {
  if (layout.kind == Kind::channels_last) return view.rank() >= 3;
  return !layout.uses_axis() || view.rank() == 0 || find_axis(layout.axis, view.rank());
}

bool is_dense(const View& view) {
  return view.is_contiguous() || !dense_fault(view, own_order(view), {});
}

namespace {

std::optional<LayoutFault> first_layout_fault(const View& view, const Arrangement& layout) {
  if (layout.kind == Kind::strided || view.count() <= 1) return std::nullopt;
  if (layout.kind == Kind::contiguous && view.is_contiguous()) return std::nullopt;
  if (layout.kind == Kind::same_order) {
    if (const auto fault = dense_fault(view, own_order(view), layout)) return fault;
    return layout.model != nullptr ? order_fault(view, *layout.model) : std::nullopt;
  }
  const auto fault = dense_fault(view, axis_order(view, layout), layout);
  return !fault && layout.kind == Kind::rows ? collapse_fault(view) : fault;
}

}  // namespace

std::optional<LayoutFault> find_layout_fault(const View& view, const Arrangement& layout) {
  std::optional<LayoutFault> fault = first_layout_fault(view, layout);
  if (fault && fault->cause == LayoutCause::transposed && (view.rank() == 4 || view.rank() == 5) &&
      !view.is_contiguous() && !first_layout_fault(view, Layout{Kind::channels_last})) {
    fault->cause = LayoutCause::channels_last;
  }
  return fault;
}

std::optional<int> find_misaligned_pitch(const View& view, const Arrangement& layout) {
  if (layout.pitch_align <= view.element_size() || view.rank() == 0) return std::nullopt;
  const bool any_order = layout.kind == Kind::strided || layout.kind == Kind::same_order;
  const std::int64_t unit = axis_order(view, layout)[0];
  for (int axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = view.strides()[axis];
    if (!(any_order ? stride == 1 : axis == unit) && stride_matters(view, axis) &&
        stride * view.element_size() % layout.pitch_align != 0) {
      return axis;
    }
  }
  return std::nullopt;
}

bool is_free_axis(const View& view, const Arrangement& layout, int axis) {
  if (is_leading_axis_of_rows(view, layout, axis)) return true;
  const Dims order = axis_order(view, layout);
  return is_free_place(static_cast<int>(std::ranges::find(order, axis) - order.begin()), view,
                       layout);
}

Dims staging_strides(const View& view, const Arrangement& layout, const Dims& least) {
  const Dims order = axis_order(view, layout);
  Dims strides = view.shape();
  Checked stride = 1;
  for (int place = 0; place < view.rank(); ++place) {
    if (!stride) throw InvalidArgument(concat(view, ": a padded copy overflows 64 bits"));
    if (!least.empty() && is_free_place(place, view, layout))
      stride = std::max(*stride, least[order[place]]);
    strides[order[place]] = *stride;
    const bool may_pad = is_free_place(place + 1, view, layout);
    stride =
        next_stride(view.shape()[order[place]], stride, may_pad ? layout.pitch_align : 1, view);
  }
  return strides;
}

bool stands_for_outer_rows(const View& view, const Layout& layout, int axis) {
  if (!is_leading_axis_of_rows(view, layout, axis) || view.empty()) return false;
  const auto is_long = [](std::int64_t size) { return size > 1; };
  const std::int64_t* sizes = view.shape().begin();
  return std::any_of(sizes, sizes + axis, is_long) &&
         std::none_of(sizes + axis, sizes + view.rank() - 1, is_long);
}

std::optional<std::int64_t> stride_for_kernel(const View& view, const Arrangement& layout,
                                              int axis) {
  if (stands_for_outer_rows(view, layout, axis)) {
    while (!stride_matters(view, axis)) --axis;
  }
  if (stride_matters(view, axis)) return view.strides()[axis];
  Checked stride = 1;
  for (const std::int64_t place : axis_order(view, layout)) {
    const auto faster = static_cast<int>(place);
    if (faster == axis) break;
    if (stride_matters(view, faster)) stride = view.strides()[faster];
    stride = next_stride(view.shape()[faster], stride, layout.pitch_align, view);
  }
  return stride;
}

}  // namespace detail
}  // namespace strideguard
