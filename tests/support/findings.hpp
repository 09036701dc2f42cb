#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include <strideguard/detail/text.hpp>
#include <strideguard/finding.hpp>

namespace strideguard::testing {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::ThrowsMessage;

/// "layout x", "shape y", ...
inline std::vector<std::string> summary(const std::vector<Finding>& findings) {
  std::vector<std::string> lines;
  lines.reserve(findings.size());
  for (const Finding& finding : findings) {
    lines.push_back(detail::concat(finding.rule, finding.name.empty() ? "" : " ", finding.name));
  }
  return lines;
}

/// The findings of the Refusal that `work` throws; none if it goes through.
template <class Work>
std::vector<Finding> findings_of(const Work& work) try {
  work();
  return {};
} catch (const Refusal& refusal) {
  return refusal.findings();
}

template <class Work>
std::vector<std::string> refused(const Work& work) {
  return summary(findings_of(work));
}

/// All that a refusal says, without line breaks.
template <class Work>
std::string refusal_text(const Work& work) {
  std::string text;
  for (const Finding& finding : findings_of(work)) {
    text += detail::concat(finding.message, " Fix: ", finding.fix, ". ");
  }
  return text;
}

}  // namespace strideguard::testing
