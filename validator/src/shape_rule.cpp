#include <algorithm>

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

const ShapeRule::Binding* ShapeRule::bind(int slot, std::int64_t size, std::size_t position) {
  const std::uint64_t bit = std::uint64_t{1} << slot;
  if ((bound_ & bit) == 0) bindings_[slot] = {size, position};
  bound_ |= bit;
  return bindings_[slot].size == size ? nullptr : &bindings_[slot];
}

void ShapeRule::check_tensor(std::size_t position, const View& view, Findings& findings) {
  const std::vector<Extent>& pattern = *call_.parameters[position].shape;
  const auto report = [&](const std::string& detail) {
    findings.push_back(call_.about(
        position, {.rule = Rule::shape,
                   .message = concat("the kernel needs shape ", pattern_text(pattern), detail, "."),
                   .fix = "pass a tensor of that shape"}));
  };

  const bool open = std::ranges::any_of(pattern, &Extent::is_ellipsis);
  const int listed = static_cast<int>(pattern.size()) - (open ? 1 : 0);
  if (open ? view.rank() < listed : view.rank() != listed) {
    report(concat(", and this has rank ", view.rank()));
    return;
  }

  int axis = 0;
  for (const Extent& extent : pattern) {
    if (extent.is_ellipsis()) {
      axis += view.rank() - listed;
      continue;
    }
    const std::int64_t size = view.shape()[axis];
    if (extent.size) {
      if (size != *extent.size) report(concat(", and axis ", axis, " has size ", size));
    } else if (const Binding* first = bind(extent.slot, size, position)) {
      report(concat(", where ", extent.name, " is ", first->size, " in ",
                    call_.name(first->position), ", and axis ", axis, " has size ", size));
    }
    ++axis;
  }
}

void ShapeRule::check_scalar(std::size_t position, Findings& findings) {
  const Binding* first =
      bind(call_.parameters[position].slot, call_.arguments[position].integer, position);
  if (first == nullptr) return;
  findings.push_back(
      call_.about(position, {.rule = Rule::shape,
                             .message = concat("it is ", first->size, " in the shape of ",
                                               call_.name(first->position), "."),
                             .fix = concat("pass ", first->size)}));
}

}  // namespace strideguard::detail
