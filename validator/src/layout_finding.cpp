#include <strideguard/detail/text.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

std::string requirement(const View& view, const Layout& layout) {
  if (layout.kind == Layout::Kind::unit_stride) {
    return concat("stride 1 on axis ", require_axis(layout.axis, view));
  }
  return concat(layout.kind == Layout::Kind::contiguous ? "contiguous" : "column-major",
                " strides ", strides_text(staging_strides(view, layout)));
}

std::string explanation(const View& view, LayoutFault fault, std::string_view verb, bool dense) {
  const std::int64_t stride = view.strides()[fault.axis];
  const std::int64_t span = view.byte_range().size();
  switch (fault.cause) {
    case LayoutCause::broadcast:
      return concat("Axis ", fault.axis,
                    " is broadcast, as expand() or the gradient of a sum leaves it: the kernel "
                    "would ",
                    verb, " ",
                    dense && span < view.bytes()
                        ? concat(view.bytes(), " bytes where the view has ", span)
                        : "the memory that follows the repeated element");
    case LayoutCause::reversed:
      return concat("Axis ", fault.axis, " is reversed, as [::-1] leaves it: the kernel would ",
                    verb, " forwards from its far end");
    case LayoutCause::transposed:
      return concat("Axes ", std::min(fault.axis, fault.other_axis), " and ",
                    std::max(fault.axis, fault.other_axis),
                    " are transposed, as t(), permute() or empty_like() of such a tensor leaves "
                    "them: the kernel would ",
                    verb, " the elements in the wrong order");
    case LayoutCause::stepped:
      return concat("Axis ", fault.axis, " is stepped, as [::", stride,
                    "] or one column of a matrix leaves it: the kernel would ", verb,
                    " the elements that the step skips");
    case LayoutCause::padded_rows:
      return concat("Axis ", fault.axis, " has padded rows, ", stride,
                    " elements apart, as a slice or split of a wider tensor leaves them: the "
                    "kernel would ",
                    verb, " the gaps between them");
    case LayoutCause::overlapping:
      return concat("Axis ", fault.axis,
                    " is overlapping, as the windows of unfold() are: the kernel would ", verb,
                    " them as if they lay end to end");
  }
  return {};
}

std::string fix(const View& view, const Parameter& parameter) {
  const std::string_view noun = parameter.is_written() ? "tensor" : "copy";
  if (parameter.layout.kind == Layout::Kind::unit_stride) {
    return concat("pass a ", noun, " with ", requirement(view, parameter.layout));
  }
  const bool row_major = parameter.layout.kind == Layout::Kind::contiguous;
  return concat("pass a ", row_major ? "contiguous " : "column-major ", noun);
}

}  // namespace

Finding layout_finding(const View& view, const Parameter& parameter, LayoutFault fault) {
  const bool dense = parameter.layout.kind != Layout::Kind::unit_stride;
  const std::string_view verb = parameter.is_written() ? "write" : "read";
  return {.rule = Rule::layout,
          .message = concat("the kernel needs ", requirement(view, parameter.layout), ". ",
                            explanation(view, fault, verb, dense), "."),
          .fix = fix(view, parameter),
          .cause = fault.cause,
          .repairable = true};
}

}  // namespace strideguard::detail
