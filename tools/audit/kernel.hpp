#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <strideguard/contract.hpp>

#include "audit.hpp"
#include "kernel_arguments.hpp"

// Judging dumped tensors against a kernel's code.

namespace strideguard::audit {

/// As they were typed.
struct KernelOptions {
  std::optional<std::string> path;
  std::optional<std::string> grid;
  std::optional<std::string> block;
  std::optional<std::string> arguments;

  /// Whether a dump has to tell the launch.
  bool is_partial() const { return !path || !grid; }
  /// With what a dump of a refused launch has recorded, in place of what was not typed.
  KernelOptions completed_by(const Dump& dump) const;
};

/// Throws Error.
Contract inferred_contract(const KernelOptions& options);

class KernelCheck {
 public:
  /// Throws Error.
  explicit KernelCheck(const KernelOptions& options);

  std::size_t tensor_count() const;
  /// Adds verdicts and findings to the reports of one launch's files, and returns the worst. Throws
  /// Error.
  Verdict judge(std::span<AuditedFile* const> files);

 private:
  ir::Summary summary_;
  ir::Launch launch_;
  std::vector<Word> words_;  ///< For each of the summary's parameters.
};

}  // namespace strideguard::audit
