#include <strideguard/detail/text.hpp>

#include "rules.hpp"

namespace strideguard::detail {
namespace {

std::string pattern_text(const std::vector<Extent>& pattern) {
  std::string text;
  for (const Extent& extent : pattern) {
    text += concat(text.empty() ? "" : ", ", extent.size ? concat(*extent.size) : extent.name);
  }
  return concat("[", text, "]");
}

}  // namespace

inline bool ShapeRule::bind(int slot, std::int64_t size, std::size_t position) {
  const std::uint64_t bit = std::uint64_t{1} << slot;
  if ((bound_ & bit) != 0) return bindings_[slot].size == size;
  bindings_[slot] = {size, position};
  bound_ |= bit;
  return true;
}

void ShapeRule::check_tensor(std::size_t position, const View& view, Findings& findings) {
  const Parameter& parameter = call_.parameters[position];
  const std::vector<Extent>& pattern = *parameter.shape;
  const int listed = static_cast<int>(pattern.size()) - (parameter.open_shape ? 1 : 0);
  const int unlisted = view.rank() - listed;
  if (parameter.open_shape ? unlisted < 0 : unlisted != 0)
    return report(position, nullptr, 0, findings);

  const std::int64_t* const sizes = view.shape().begin();
  int axis = 0;
  for (const Extent& extent : pattern) {
    if (extent.slot < 0 && !extent.size) {  // "..."
      axis += unlisted;
      continue;
    }
    if (extent.slot >= 0 ? !bind(extent.slot, sizes[axis], position)
                         : sizes[axis] != *extent.size) {
      report(position, &extent, axis, findings);
    }
    ++axis;
  }
}

void ShapeRule::report(std::size_t position, const Extent* extent, int axis,
                       Findings& findings) const {
  const View& view = *call_.tensor(position);
  std::string message =
      concat("the kernel needs shape ", pattern_text(*call_.parameters[position].shape));
  if (extent != nullptr && extent->slot >= 0) {
    const Binding& first = bindings_[extent->slot];
    message +=
        concat(", where ", extent->name, " is ", first.size, " in ", call_.name(first.position));
  }
  message += extent == nullptr ? concat(", and this has rank ", view.rank(), ".")
                               : concat(", and axis ", axis, " has size ", view.shape()[axis], ".");
  findings.push_back(call_.about(
      position, {.rule = Rule::shape, .message = message, .fix = "pass a tensor of that shape"}));
}

void ShapeRule::check_scalar(std::size_t position, Findings& findings) {
  const int slot = call_.parameters[position].slot;
  if (bind(slot, call_.arguments[position].integer, position)) return;
  const Binding& first = bindings_[slot];
  findings.push_back(
      call_.about(position, {.rule = Rule::shape,
                             .message = concat("it is ", first.size, " in the shape of ",
                                               call_.name(first.position), "."),
                             .fix = concat("pass ", first.size)}));
}

}  // namespace strideguard::detail
