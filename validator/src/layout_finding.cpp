#include <strideguard/detail/make_finding.hpp>
#include <strideguard/detail/text.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

using Kind = Layout::Kind;

/// The word for a layout that fixes every stride; empty for any other.
std::string_view adjective(const Layout& layout) {
  if (layout.kind == Kind::contiguous) return "contiguous";
  if (layout.kind == Kind::column_major) return "column-major";
  return layout.kind == Kind::channels_last ? "channels-last" : "";
}

std::string requirement(const View& view, const Arrangement& layout) {
  if (layout.kind == Kind::unit_stride) {
    return concat("stride 1 on axis ", require_axis(layout.axis, view));
  }
  if (layout.kind == Kind::dense_from) {
    return concat("contiguous strides from axis ", require_axis(layout.axis, view), " on");
  }
  if (layout.kind == Kind::rows) return "rows of stride 1 that are all one pitch apart";
  const std::string strides = strides_text(staging_strides(view, layout));
  if (layout.kind != Kind::same_order) return concat(adjective(layout), " strides ", strides);
  return concat("dense strides in the order of the other tensors, such as ", strides);
}

std::string consequence(const View& view, LayoutCause cause, bool dense) {
  const std::int64_t span = view.byte_range().size();
  switch (cause) {
    case LayoutCause::broadcast:
      return dense && span < view.bytes() ? concat(view.bytes(), " bytes where the view has ", span)
                                          : "the memory that follows the repeated element";
    case LayoutCause::reversed:
      return "forwards from its far end";
    case LayoutCause::transposed:
    case LayoutCause::channels_last:
      return "the elements in the wrong order";
    case LayoutCause::stepped:
      return "the elements that the step skips";
    case LayoutCause::padded_rows:
      return "the gaps between them";
    case LayoutCause::overlapping:
      return "them as if they lay end to end";
  }
  return {};
}

}  // namespace

std::string origin_text(const View& view, LayoutFault fault) {
  const std::int64_t stride = view.strides()[fault.axis];
  switch (fault.cause) {
    case LayoutCause::broadcast:
      return concat("Axis ", fault.axis,
                    " is broadcast, as expand() or the gradient of a sum leaves it");
    case LayoutCause::reversed:
      return concat("Axis ", fault.axis, " is reversed, as [::-1] leaves it");
    case LayoutCause::transposed:
      return concat(
          "Axes ", std::min(fault.axis, fault.other_axis), " and ",
          std::max(fault.axis, fault.other_axis),
          " are transposed, as t(), permute() or empty_like() of such a tensor leaves them");
    case LayoutCause::channels_last:
      return "It is channels-last, as memory_format=torch.channels_last or a permuted image leaves "
             "it";
    case LayoutCause::stepped:
      return concat("Axis ", fault.axis, " is stepped, as [::", stride,
                    "] or one column of a matrix leaves it");
    case LayoutCause::padded_rows:
      return concat("Axis ", fault.axis, " has padded rows, ", stride,
                    " elements apart, as a slice or split of a wider tensor leaves them");
    case LayoutCause::overlapping:
      return concat("Axis ", fault.axis, " is overlapping, as the windows of unfold() are");
  }
  return {};
}

Finding layout_finding(const View& view, const Arrangement& layout, bool written,
                       LayoutFault fault) {
  const std::string needed = requirement(view, layout);
  const std::string_view noun = written ? "tensor" : "copy";
  const bool fixed = !adjective(layout).empty();
  const bool dense = fixed || layout.kind == Kind::same_order;
  Finding finding = make_error(
      Rule::layout,
      concat("the kernel needs ", needed, ". ", origin_text(view, fault), ": the kernel would ",
             written ? "write " : "read ", consequence(view, fault.cause, dense), "."),
      fixed ? concat("pass a ", adjective(layout), " ", noun)
            : concat("pass a ", noun, " with ", needed));
  finding.cause = fault.cause;
  finding.repairable = true;
  return finding;
}

}  // namespace strideguard::detail
