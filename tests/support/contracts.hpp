#pragma once

#include <string>
#include <vector>

#include <strideguard/validate.hpp>

#include "support/findings.hpp"

namespace strideguard::testing {

/// The findings of a call, without its notes.
inline std::vector<Finding> errors(const std::vector<Parameter>& parameters,
                                   const std::vector<Argument>& arguments,
                                   Device device = Device::host()) {
  std::vector<Finding> findings = validate(Contract("kernel", parameters), arguments, device);
  std::erase_if(findings,
                [](const Finding& finding) { return finding.severity == Severity::note; });
  return findings;
}

inline std::vector<std::string> hold(const std::vector<Parameter>& parameters,
                                     const std::vector<Argument>& arguments,
                                     Device device = Device::host()) {
  return summary(errors(parameters, arguments, device));
}

inline Parameter typed(Parameter parameter, Dtype value_type) {
  parameter.value_type = value_type;
  return parameter;
}

}  // namespace strideguard::testing
