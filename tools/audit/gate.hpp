#pragma once

#include <string>
#include <vector>

#include <strideguard/report.hpp>

namespace strideguard::audit {

/// Which findings fail a run, as --fail-on and --allow change that.
class Gate {
 public:
  /// Throws InvalidArgument for a name that is no rule, or no cause of a layout finding.
  Gate(const std::vector<std::string>& rules, const std::vector<std::string>& causes);

  bool fails_on(Rule rule) const;
  /// Makes errors of the notes that fail the run, and notes of the errors that are allowed.
  void apply(FileReport& report) const;

 private:
  std::vector<Rule> rules_;
  std::vector<LayoutCause> causes_;
};

}  // namespace strideguard::audit
