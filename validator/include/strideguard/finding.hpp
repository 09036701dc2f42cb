#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <strideguard/error.hpp>
#include <strideguard/layout.hpp>

namespace strideguard {

enum class Rule : std::uint8_t {
  dtype,
  shape,
  layout,
  alignment,
  index_overflow,
  self_overlap,
  aliasing,
  out_of_bounds,
  null,
  device,
  read_only,
  lazy_flag,
  scalar_range,
  launch_config,
  values,
};

enum class Severity : std::uint8_t { error, note };

/// What a kernel's code says of a launch, from the best to the worst.
enum class Verdict : std::uint8_t { safe, undecided, suspect, wrong };

std::string_view to_string(Verdict verdict);
std::string_view to_string(Rule rule);
std::string_view to_string(Severity severity);

/// One way in which a launch breaks its contract.
struct Finding {
  Rule rule{};
  Severity severity = Severity::error;
  std::string message{};  ///< What is wrong, in sentences.
  std::string fix{};      ///< What to do about it, without a full stop.
  /// The parameter's position; nothing for a finding about the launch as a whole.
  std::optional<std::size_t> argument{};
  std::string name{};     ///< The argument's name.
  std::string subject{};  ///< What was passed: "float32 [2048, 8], strides (1, 0)".
  std::optional<LayoutCause> cause{};
  bool repairable = false;  ///< A copy of the argument would remove it.
};

/// Findings for a terminal: grouped by argument, indented, wrapped, control characters escaped.
/// There is no newline after the last line.
std::string render(std::span<const Finding> findings);

/// A launch, copy or reduction that was not started, so that no tensor has been touched; or the
/// write-back of a converted tensor whose results do not fit it.
class Refusal : public Error {
 public:
  /// what() is the headline, then the rendered findings.
  Refusal(std::string_view headline, std::vector<Finding> findings);

  const std::vector<Finding>& findings() const { return *findings_; }

 private:
  std::shared_ptr<const std::vector<Finding>> findings_;  // Shared, so that a copy cannot throw.
};

}  // namespace strideguard
