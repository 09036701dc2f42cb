#include <array>
#include <charconv>

#include <strideguard/detail/text.hpp>
#include <strideguard/ir/judge.hpp>
#include <strideguard/layout.hpp>

// Words a ruling as a finding, so that a verdict is reported like a breach of a declared contract.
// Nothing is analysed here: the rule chooses the fix, and the view's strides name the cause.
//
// For example, a `wrong` ruling on a view with strides (1, 0) becomes a `layout` error. Its message
// gives the witness, adds that axis 1 is broadcast, and suggests a contiguous copy.

namespace strideguard::ir {
namespace {

using detail::concat;

std::string hex_text(std::uintptr_t address) {
  std::array<char, 16> digits{};
  return concat("0x", std::string(digits.data(),
                                  std::to_chars(digits.begin(), digits.end(), address, 16).ptr));
}

std::string_view usual_fix(const Ruling& ruling, const View* view) {
  if (!ruling.is_error()) return "declare a contract to have it checked";
  if (ruling.is_of_loaded_index && ruling.rule == Rule::out_of_bounds)
    return "keep that index out of its tensor, or have the kernel skip it";
  switch (ruling.rule) {
    case Rule::null:
      return "pass a tensor";
    case Rule::index_overflow:
      return "compute the offset in 64 bits";
    case Rule::alignment:
      return "pass an aligned copy, or use narrower accesses";
    case Rule::aliasing:
      return "use an atomic operation, or give each block elements of its own";
    default:
      break;
  }
  return view->is_contiguous()
             ? "check the grid, the masks, and the sizes and strides that are passed"
             : "pass a contiguous copy, or hand the kernel this tensor's strides";
}

std::string fix_for(const Ruling& ruling, const View* view) {
  if (ruling.advice.empty()) return std::string(usual_fix(ruling, view));
  return ruling.is_error() ? concat(usual_fix(ruling, view), ", or ", ruling.advice)
                           : ruling.advice;
}

}  // namespace

std::string_view to_string(Formal::Kind kind) {
  constexpr std::array names{"a tensor", "an integer", "a number", "a struct"};
  return names[static_cast<std::size_t>(kind)];
}

Finding to_finding(const Ruling& ruling, const Launch& launch, std::string name,
                   Addresses addresses) {
  const Argument& argument = launch.arguments[ruling.argument];
  const View* view = argument.view;
  std::string address;
  if (ruling.witness && view != nullptr && addresses == Addresses::real)
    address = concat(" The address is ", hex_text(view->address() + ruling.witness->offset), ".");
  Finding finding{.rule = ruling.rule,
                  .severity = ruling.is_error() ? Severity::error : Severity::note,
                  .message = concat(ruling.verdict, ruling.line.empty() ? "" : " at ", ruling.line,
                                    ": ", ruling.reason, ".", address),
                  .fix = fix_for(ruling, view),
                  .argument = ruling.argument,
                  .name = std::move(name),
                  .subject = to_string(argument)};
  if (ruling.is_error() && view != nullptr) {
    const auto fault = detail::find_layout_fault(*view, Layout{});
    if (fault && ruling.rule == Rule::layout) {
      finding.cause = fault->cause;
      finding.message += concat(" ", detail::origin_text(*view, *fault), ".");
    }
    finding.repairable = finding.cause || ruling.rule == Rule::alignment;
  }
  return finding;
}

}  // namespace strideguard::ir
