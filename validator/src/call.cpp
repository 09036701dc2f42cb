#include <algorithm>

#include <strideguard/detail/text.hpp>
#include <strideguard/overlap.hpp>
#include <strideguard/validate.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

int axes_that_matter(const View& view) {
  return view.empty() ? 0 : view.rank() - static_cast<int>(std::ranges::count(view.shape(), 1));
}

}  // namespace

bool may_be_identical(std::span<const Parameter> parameters, std::size_t a, std::size_t b) {
  return parameters[a].inferred || parameters[b].inferred ||
         std::ranges::count(parameters[a].aliases, b) > 0 ||
         std::ranges::count(parameters[b].aliases, a) > 0;
}

bool Call::in_place(std::size_t a, std::size_t b) const {
  const auto same_flat_walk = [](const View& x, const View& y) {
    return x.is_contiguous() && y.is_contiguous() && x.count() == y.count() &&
           x.data() == y.data() && x.dtype() == y.dtype() && x.device() == y.device();
  };
  if (tensor(a) == nullptr || tensor(b) == nullptr) return false;
  // To a signature, which knows no shapes, a tensor and its flattened view are one.
  const bool flat = parameters[a].inferred && parameters[b].inferred;
  return (parameters[a].is_written() || parameters[b].is_written()) &&
         may_be_identical(parameters, a, b) &&
         (same_elements(*tensor(a), *tensor(b)) ||
          (flat && same_flat_walk(*tensor(a), *tensor(b))));
}

Arrangement Call::layout(std::size_t position) const {
  Arrangement arrangement(parameters[position].layout);
  if (arrangement.kind != Layout::Kind::same_order) return arrangement;
  // The first dense one sets the order, unless a later one shows more of it, or cannot be copied.
  std::pair<int, bool> best{0, true};
  for (std::size_t other = 0; other < size(); ++other) {
    const View* view = tensor(other);
    if (view == nullptr || parameters[other].layout.kind != Layout::Kind::same_order) continue;
    const std::pair merit(axes_that_matter(*view), parameters[other].shared);
    if (merit <= best || !is_dense(*view)) continue;
    best = merit;
    arrangement.model = view;
  }
  return arrangement;
}

std::string Call::name(std::size_t position) const {
  const std::string& declared = parameters[position].name;
  const View* view = arguments[position].view;
  if (view == nullptr || view->name().empty() || view->name() == declared) {
    return declared.empty() ? concat("argument ", position) : declared;
  }
  return declared.empty() ? view->name() : concat(declared, " (", view->name(), ")");
}

Finding Call::about(std::size_t position, Finding finding) const {
  finding.argument = position;
  finding.name = name(position);
  finding.subject = to_string(arguments[position]);
  return finding;
}

bool tells_stride(const Call& call, std::size_t stride, std::size_t position, int axis) {
  const Parameter& parameter = call.parameters[stride];
  if (parameter.role != Role::stride || std::ranges::count(parameter.sources, position) == 0) {
    return false;
  }
  const View& view = *call.tensor(position);
  const Layout& layout = call.parameters[position].layout;
  const std::optional<int> declared = find_axis(parameter.axis, view.rank());
  return declared && (declared == axis || (is_leading_axis_of_rows(view, layout, axis) &&
                                           is_leading_axis_of_rows(view, layout, *declared)));
}

bool takes_stride(const Call& call, std::size_t position, int axis) {
  for (std::size_t stride = 0; stride < call.size(); ++stride) {
    if (tells_stride(call, stride, position, axis)) return true;
  }
  return false;
}

bool takes_zero_stride(const Call& call, std::size_t position, int axis) {
  const View& view = *call.tensor(position);
  // One pitch cannot be 0 along some leading axes and step along others.
  if (is_leading_axis_of_rows(view, call.parameters[position].layout, axis) &&
      view.count() > view.shape()[view.rank() - 1]) {
    return false;
  }
  return takes_stride(call, position, axis);
}

}  // namespace strideguard::detail

std::string strideguard::to_string(const Argument& argument) {
  using detail::concat;
  if (argument.kind == Argument::Kind::tensor) return to_string(*argument.view);
  if (argument.kind == Argument::Kind::real) return detail::real_text(argument.real());
  if (argument.kind != Argument::Kind::integer) return {};
  return argument.beyond_int64 ? concat(static_cast<std::uint64_t>(argument.integer))
                               : concat(argument.integer);
}
