#include "gate.hpp"

#include <algorithm>

#include <strideguard/detail/text.hpp>

namespace strideguard::audit {
namespace {

/// The members of an enum that ends with `last`, by name. A space, a dash and an underscore are
/// alike.
template <class Enum>
std::vector<Enum> members_named(const std::vector<std::string>& names, Enum last,
                                const char* option) {
  const auto plain = [](char c) { return c == ' ' || c == '_' ? '-' : c; };
  std::vector<std::string> known;
  for (int i = 0; i <= static_cast<int>(last); ++i)
    known.emplace_back(to_string(static_cast<Enum>(i)));
  std::vector<Enum> members;
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(known, [&](const std::string& each) {
      return std::ranges::equal(each, name, {}, plain, plain);
    });
    if (found == known.end()) {
      throw InvalidArgument(detail::concat(option, " takes ", detail::list_text(known, " or "),
                                           ", not ", detail::excerpt(name)));
    }
    members.push_back(static_cast<Enum>(found - known.begin()));
  }
  return members;
}

}  // namespace

Gate::Gate(const std::vector<std::string>& rules, const std::vector<std::string>& causes)
    : rules_(members_named(rules, Rule::values, "--fail-on")),
      causes_(members_named(causes, LayoutCause::channels_last, "--allow")) {}

bool Gate::fails_on(Rule rule) const { return std::ranges::count(rules_, rule) > 0; }

void Gate::apply(FileReport& report) const {
  for (TensorReport& tensor : report.tensors) {
    for (Finding& finding : tensor.findings) {
      // The search for overlap has set its own severities, since tied weights never fail a run.
      if (finding.rule != Rule::aliasing && fails_on(finding.rule))
        finding.severity = Severity::error;
      if (finding.rule == Rule::layout && finding.cause &&
          std::ranges::count(causes_, *finding.cause) > 0) {
        finding.severity = Severity::note;
      }
    }
  }
}

}  // namespace strideguard::audit
