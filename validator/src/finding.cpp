#include <array>

#include <strideguard/detail/text.hpp>
#include <strideguard/finding.hpp>

namespace strideguard {
namespace {

using detail::concat;
using detail::printable;
using detail::wrapped;

void append_line(std::string& text, std::string_view line) {
  text += concat(text.empty() ? "" : "\n", line);
}

std::string heading(const Finding& finding) {
  const bool both = !finding.name.empty() && !finding.subject.empty();
  return printable(concat(finding.name, both ? "  " : "", finding.subject));
}

}  // namespace

std::string_view to_string(Rule rule) {
  constexpr auto names = std::to_array<std::string_view>(
      {"dtype", "shape", "layout", "alignment", "index_overflow", "self_overlap", "aliasing",
       "out_of_bounds", "null", "device", "read_only", "lazy_flag", "scalar_range", "launch_config",
       "values"});
  return names[static_cast<std::size_t>(rule)];
}

std::string_view to_string(Verdict verdict) {
  constexpr std::array names{"safe", "undecided", "suspect", "wrong"};
  return names[static_cast<std::size_t>(verdict)];
}

std::string_view to_string(Severity severity) {
  return severity == Severity::error ? "error" : "note";
}

std::string render(std::span<const Finding> findings) {
  std::string text;
  std::string last_title;
  for (const Finding& finding : findings) {
    const std::string title = heading(finding);
    if (!title.empty() && title != last_title) append_line(text, concat("  ", title));
    last_title = title;
    const std::string_view indent = title.empty() ? "  " : "    ";
    const std::string_view mark = finding.severity == Severity::note ? " (note): " : ": ";
    append_line(text, wrapped(indent, printable(concat(finding.rule, mark, finding.message))));
    if (!finding.fix.empty()) {
      append_line(text, wrapped(indent, printable(concat("Fix: ", finding.fix, "."))));
    }
  }
  return text;
}

Refusal::Refusal(std::string_view headline, std::vector<Finding> findings)
    : Error(concat(printable(headline), "\n", render(findings))),
      findings_(std::make_shared<const std::vector<Finding>>(std::move(findings))) {}

}  // namespace strideguard
